//! The statements that make or change a table to suit the input.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::{Change, Column, ValueType, find_name};
use crate::Options;

/// The `CREATE TABLE` for the columns of an [`Event::Create`](crate::Event::Create).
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
    /// The `ALTER TABLE` statements that make this change.
    pub fn statements(&self, table: &str) -> Vec<String> {
        let retype = |name: &str, to: &ValueType| {
            format!("ALTER TABLE {table} ALTER COLUMN {} TYPE {to}", quoted(name))
        };
        match self {
            Self::Add(column) => {
                vec![format!("ALTER TABLE {table} ADD COLUMN {}", definition(column))]
            }
            // Java cannot read a file of one `TIME` as another. By way of text the files are
            // rewritten, and it can read the table at every step.
            Self::Widen(Column { name, value_type, .. })
                if matches!(value_type.arrow, DataType::Time32(_)) =>
            {
                vec![retype(name, &ValueType::STRING), retype(name, value_type)]
            }
            Self::Widen(Column { name, value_type, .. }) => vec![retype(name, value_type)],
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
