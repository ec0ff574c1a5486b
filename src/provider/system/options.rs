//! `t$options`: a row for each option that is set.

use futures::FutureExt;

use super::{Rows, SystemTable};
use crate::error::Result;
use crate::format::TypeKind;
use crate::provider::row;
use crate::table::Table;

pub static TABLE: SystemTable = SystemTable {
    name: "options",
    columns: &[("key", TypeKind::STRING), ("value", TypeKind::STRING)],
    rows: |table| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
    Ok(table.options().iter().map(|(key, value)| row![key, value]).collect())
}
