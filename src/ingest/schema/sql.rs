//! The statements that make or change a table to suit the input.

use itertools::Itertools;

use super::{Change, Column, find_name};
use crate::ingest::Options;

/// The `CREATE TABLE` for the columns of an [`Event::Create`](crate::ingest::Event::Create).
pub fn create_table_sql(options: &Options, columns: &[Column]) -> String {
    let list = |names: &[String]| {
        let found = |name: &String| find_name(name, columns.iter().map(|column| &column.name));
        names.iter().filter_map(found).map(|index| quoted(&columns[index].name)).join(", ")
    };
    let mut items = columns.iter().map(definition).collect_vec();
    if !options.primary_key.is_empty() {
        items.push(format!("PRIMARY KEY ({})", list(&options.primary_key)));
    }
    let mut sql = format!("CREATE TABLE {} (\n  {}\n)", options.table, items.join(",\n  "));
    if !options.partition_by.is_empty() {
        sql += &format!(" PARTITIONED BY ({})", list(&options.partition_by));
    }
    if !options.table_option.is_empty() {
        let option =
            |(key, value): &(String, String)| format!("{} = {}", literal(key), literal(value));
        sql += &format!(" WITH ({})", options.table_option.iter().map(option).join(", "));
    }
    sql
}

impl Change {
    /// The `ALTER TABLE` that makes this change.
    pub fn sql(&self, table: &str) -> String {
        match self {
            Self::Add(column) => format!("ALTER TABLE {table} ADD COLUMN {}", definition(column)),
            Self::Widen(Column { name, value_type, .. }) => {
                format!("ALTER TABLE {table} ALTER COLUMN {} TYPE {value_type}", quoted(name))
            }
        }
    }
}

fn definition(column: &Column) -> String {
    let not_null = if column.nullable { "" } else { " NOT NULL" };
    format!("{} {}{not_null}", quoted(&column.name), column.value_type)
}

/// Every name is quoted, since a header may hold a keyword such as `order`.
pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
