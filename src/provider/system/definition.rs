//! What each kind of system table has to say of itself.

use std::sync::Arc;

use futures::future::BoxFuture;
use headwater_base::Result;
use headwater_core::realtime::RealtimeFolder;
use headwater_core::table::Table;
use headwater_spec::{Datum, TypeKind};

type Rows = Vec<Vec<Datum>>;

/// One kind of system table.
#[derive(Debug)]
pub struct SystemTable {
    pub(super) name: &'static str,
    pub(super) columns: &'static [(&'static str, TypeKind)],
    pub(super) rows: fn(Table, Arc<RealtimeFolder>) -> BoxFuture<'static, Result<Rows>>,
}

/// Makes a [`SystemTable`] with a row for each item of `rows`, so that each column's name stands
/// beside its value. Both closures may await, and may fail with `?`.
macro_rules! system_table {
    (
        name: $name:literal,
        rows: |$table:ident, $realtime:pat_param| $items:expr,
        columns: |$item:pat_param| {
            $(let $local:ident = $local_value:expr;)*
            $($column:literal: $kind:path = $value:expr,)+
        }
    ) => {
        SystemTable {
            name: $name,
            columns: &[$(($column, $kind)),+],
            rows: |$table, $realtime| Box::pin(async move {
                let mut rows = Vec::new();
                for $item in $items {
                    $(let $local = $local_value;)*
                    rows.push($crate::provider::row![$($value),+]);
                }
                Ok(rows)
            }),
        }
    };
}
pub(super) use system_table;
