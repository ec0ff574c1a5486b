//! The statements that make or change a table to suit the input. Every name is quoted, since a
//! header may hold a keyword such as `order`.

use arrow::datatypes::DataType;
use headwater_base::quote::{literal, quoted};
use itertools::Itertools;

use super::{Column, Target, ValueType};
use crate::find_name;

pub fn create_table(table: &str, Target { options, columns, .. }: &Target) -> String {
    let list = |names: &[String]| {
        let found = |name: &String| find_name(name, columns.iter().map(|column| &column.name));
        names.iter().filter_map(found).map(|index| quoted(&columns[index].name)).join(", ")
    };
    let mut items = columns.iter().map(definition).collect_vec();
    if !options.primary_key.is_empty() {
        items.push(format!("PRIMARY KEY ({})", list(&options.primary_key)));
    }
    let mut sql = format!("CREATE TABLE {table} (\n  {}\n)", items.join(",\n  "));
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

/// What leads from `old` to `new`, which has the same columns first, some of them wider.
pub fn alter_table(table: &str, old: &[Column], new: &[Column]) -> Vec<String> {
    let mut changes = Vec::new();
    for (_, new) in old.iter().zip(new).filter(|(old, new)| old != new) {
        // Java cannot read a file of one `TIME` as another. By way of text the files are
        // rewritten, and it can read the table at every step.
        let text = matches!(new.value_type.arrow, DataType::Time32(_)).then_some(ValueType::STRING);
        let retype = |to| format!("ALTER COLUMN {} TYPE {to}", quoted(&new.name));
        changes.extend(text.iter().chain([&new.value_type]).map(retype));
    }
    changes.extend(new[old.len()..].iter().map(|new| format!("ADD COLUMN {}", definition(new))));
    changes.iter().map(|change| format!("ALTER TABLE {table} {change}")).collect()
}

fn definition(column: &Column) -> String {
    let not_null = if column.nullable { "" } else { " NOT NULL" };
    format!("{} {}{not_null}", quoted(&column.name), column.value_type)
}
