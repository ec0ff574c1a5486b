//! The system tables of a table's definition.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};
use serde::Serialize;

use super::definition::{Rows, SystemTable};
use crate::provider::{Report, row};

/// A row for each schema that the table has had.
pub static SCHEMAS: SystemTable = SystemTable {
    name: "schemas",
    columns: &[
        ("schema_id", BigInt),
        ("fields", TypeKind::STRING),
        ("partition_keys", TypeKind::STRING),
        ("primary_keys", TypeKind::STRING),
        ("options", TypeKind::STRING),
        ("comment", TypeKind::STRING),
        ("update_time", Report::TIME),
    ],
    rows: |table, _| schemas(table).boxed(),
};

async fn schemas(table: Table) -> Result<Rows> {
    let mut rows = Vec::new();
    for id in table.schema_store().ids().await? {
        let schema = table.schemas().get(id).await?;
        rows.push(row![
            id,
            json(&schema.fields)?,
            json(&schema.partition_keys)?,
            json(&schema.primary_keys)?,
            json(&schema.options)?,
            schema.comment.as_ref(),
            schema.time_millis,
        ]);
    }
    Ok(rows)
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

/// A row for each option that is set.
pub static OPTIONS: SystemTable = SystemTable {
    name: "options",
    columns: &[("key", TypeKind::STRING), ("value", TypeKind::STRING)],
    rows: |table, _| options(table).boxed(),
};

async fn options(table: Table) -> Result<Rows> {
    Ok(table.options().iter().map(|(key, value)| row![key, value]).collect())
}
