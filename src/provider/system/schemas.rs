//! `t$schemas`: a row for each schema that the table has had.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt};
use serde::Serialize;

use super::SystemTable;
use super::definition::Rows;
use crate::provider::{Report, row};

pub static TABLE: SystemTable = SystemTable {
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
    rows: |table, _| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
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
