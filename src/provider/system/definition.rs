//! What each kind of system table has to say of itself.

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::Result;
use headwater_core::realtime::RealtimeFolder;
use headwater_core::table::Table;
use headwater_spec::{Datum, TypeKind};

pub type Rows = Vec<Vec<Datum>>;

/// One kind of system table.
#[derive(Debug)]
pub struct SystemTable {
    pub(super) name: &'static str,
    pub(super) columns: &'static [(&'static str, TypeKind)],
    pub(super) rows: fn(Table, Arc<RealtimeFolder>) -> BoxFuture<'static, Result<Rows>>,
}
