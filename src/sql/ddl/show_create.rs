//! `SHOW CREATE TABLE`: a statement that makes an empty table like this one.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::TableReference;
use datafusion::common::utils::quote_identifier;
use headwater_base::quote::literal;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, DataType, TableSchema, TypeKind};
use itertools::Itertools;

use crate::provider::{CATALOG_NAME, Report, row};
use crate::sql::Session;

/// The columns are those that DataFusion gives for a view.
pub async fn run(session: &Session, name: TableReference) -> Result<RecordBatch> {
    let (database, table) = session.resolve(&name)?;
    let definition = match session.catalog.find_visible(&database, &table).await {
        Ok(Some(found)) => statement(&name, found.schema()),
        Ok(None) if !session.is_stored(&name).await? => {
            return Err(Error::no_such_table(format_args!("{database}.{table}")));
        }
        other => {
            let definition = session
                .context
                .table_provider(name)
                .await?
                .get_table_definition()
                .map(String::from);
            definition.ok_or_else(|| other.err().unwrap_or_else(|| Error::no_such_table(&table)))?
        }
    };
    let columns = ["table_catalog", "table_schema", "table_name", "definition"];
    let columns = columns.map(|name| (name, TypeKind::STRING));
    Report::new(&columns, vec![row![CATALOG_NAME, database, table, definition]]).to_batch()
}

fn statement(name: &TableReference, schema: &TableSchema) -> String {
    let names = |names: &[String]| names.iter().map(|name| identifier(name)).join(", ");
    let key =
        schema.has_primary_key().then(|| format!("PRIMARY KEY ({})", names(&schema.primary_keys)));
    let columns = schema.fields.iter().map(|field| column(field, schema.default_expression(field)));
    let checks =
        schema.checks().map(|(name, sql)| format!("CONSTRAINT {} CHECK ({sql})", identifier(name)));
    let elements = columns.chain(key).chain(checks).join(",\n  ");
    let name = name.to_vec().iter().map(|part| quote_identifier(part)).join(".");
    let mut text = format!("CREATE TABLE {name} (\n  {elements}\n)");
    if let Some(comment) = schema.comment.as_ref().filter(|comment| !comment.is_empty()) {
        text += &format!(" COMMENT {}", literal(comment));
    }
    if !schema.partition_keys.is_empty() {
        text += &format!(" PARTITIONED BY ({})", names(&schema.partition_keys));
    }
    // Java notes a table's own folder among its options.
    let options = schema.options.without_own();
    let options = options.iter().filter(|(key, _)| *key != "path");
    let options = options.map(|(key, value)| format!("{} = {}", literal(key), literal(value)));
    match options.collect_vec() {
        options if options.is_empty() => text,
        options => format!("{text} WITH (\n  {}\n)", options.join(",\n  ")),
    }
}

fn column(field: &DataField, default: Option<&str>) -> String {
    let default = default.map(String::from).or_else(|| field.default_text().map(literal));
    let default = default.map(|sql| format!(" DEFAULT {sql}"));
    let comment = field.description.as_ref().map(|text| format!(" COMMENT {}", literal(text)));
    let (name, data_type) = (identifier(&field.name), type_text(&field.data_type));
    format!("{name} {data_type}{}{}", default.unwrap_or_default(), comment.unwrap_or_default())
}

/// Unlike a type's `Display`, this has the comments of nested fields.
fn type_text(data_type: &DataType) -> String {
    let kind = match &data_type.kind {
        TypeKind::Array(element) => format!("ARRAY<{}>", type_text(element)),
        TypeKind::Multiset(element) => format!("MULTISET<{}>", type_text(element)),
        TypeKind::Map(key, value) => format!("MAP<{}, {}>", type_text(key), type_text(value)),
        TypeKind::Row(fields) => {
            format!("ROW<{}>", fields.iter().map(|field| column(field, None)).join(", "))
        }
        scalar => scalar.to_string(),
    };
    if data_type.nullable { kind } else { format!("{kind} NOT NULL") }
}

/// A column's name, in quotes if it would otherwise be folded or start a constraint.
pub fn identifier(name: &str) -> String {
    match name {
        "constraint" | "like" | "primary" => format!("\"{name}\""),
        _ => quote_identifier(name).into_owned(),
    }
}
