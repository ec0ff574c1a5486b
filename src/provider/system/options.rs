//! `t$options`: a row for each option that is set.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::table::Table;
use headwater_spec::TypeKind;

use super::SystemTable;
use super::definition::Rows;
use crate::provider::row;

pub static TABLE: SystemTable = SystemTable {
    name: "options",
    columns: &[("key", TypeKind::STRING), ("value", TypeKind::STRING)],
    rows: |table, _| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
    Ok(table.options().iter().map(|(key, value)| row![key, value]).collect())
}
