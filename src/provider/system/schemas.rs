//! The system tables of a table's definition.

use headwater_base::{Error, Result};
use headwater_spec::TypeKind::{self, BigInt};
use serde::Serialize;

use super::definition::{SystemTable, system_table};
use crate::provider::Report;

/// A row for each schema that the table has had.
pub static SCHEMAS: SystemTable = system_table! {
    name: "schemas",
    rows: |table, _| table.schema_store().ids().await?,
    columns: |id| {
        let schema = table.schemas().get(id).await?;
        "schema_id": BigInt = id,
        "fields": TypeKind::STRING = json(&schema.fields)?,
        "partition_keys": TypeKind::STRING = json(&schema.partition_keys)?,
        "primary_keys": TypeKind::STRING = json(&schema.primary_keys)?,
        "options": TypeKind::STRING = json(&schema.options)?,
        "comment": TypeKind::STRING = schema.comment.as_ref(),
        "update_time": Report::TIME = schema.time_millis,
    }
};

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

/// A row for each option that is set.
pub static OPTIONS: SystemTable = system_table! {
    name: "options",
    rows: |table, _| table.options().iter(),
    columns: |(key, value)| {
        "key": TypeKind::STRING = key,
        "value": TypeKind::STRING = value,
    }
};
