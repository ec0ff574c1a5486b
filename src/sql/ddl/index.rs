//! `CREATE INDEX` and `DROP INDEX`: edit the list of indexed columns, and then the payloads.

use datafusion::common::utils::quote_identifier;
use headwater_base::quote::literal;
use headwater_base::{Error, Result, Subject};
use headwater_core::maintenance::reindex;
use headwater_core::operation::alter_table;
use headwater_core::table::Table;
use headwater_spec::options::keys;
use headwater_spec::{BucketMode, DataField, IndexDefinition, SchemaChange};
use itertools::Itertools;

use crate::sql::Session;
use crate::sql::parser::IndexStatement;

pub async fn create(session: &Session, statement: IndexStatement) -> Result<()> {
    let (table, field, is_indexed) = find(session, &statement).await?;
    if is_indexed {
        let message = format!("'{}' already has an index", field.name);
        let exists = table.context(Error::already_exists(Subject::Index, field.name, message));
        return if statement.is_conditional { Ok(()) } else { Err(exists) };
    }
    if let Some(advice) = advice(&table, &statement)? {
        return Err(table.context(Error::invalid(advice)));
    }
    let change = SchemaChange::AddIndex(statement.column);
    let built = reindex(&alter(session, &table, change).await?, &[field]).await;
    built.map(drop).map_err(|e| e.context("the index is defined, but waits for CALL rebuild_index"))
}

pub async fn remove(session: &Session, statement: IndexStatement) -> Result<()> {
    let (table, field, is_indexed) = find(session, &statement).await?;
    if !is_indexed && !statement.is_conditional {
        let message = format!("there is no index on '{}'", field.name);
        return Err(table.context(Error::not_found(Subject::Index, &field.name, message)));
    }
    let change = SchemaChange::DropIndex(statement.column);
    reindex(&alter(session, &table, change).await?, &[]).await.map(drop)
}

/// The writers of a realtime table wait for the new schema, but not for the payloads.
async fn alter(session: &Session, table: &Table, change: SchemaChange) -> Result<Table> {
    alter_table(&session.warehouse().maintenance.flushed(table).await?, &[change]).await
}

/// The table, the column, and whether it has an index.
async fn find(session: &Session, statement: &IndexStatement) -> Result<(Table, DataField, bool)> {
    let (database, name) = session.resolve(&statement.table)?;
    let table = session.catalog.require(&database, &name).await?;
    table.check_writable()?;
    let schema = table.schema();
    let field = &schema.fields[schema.position(&statement.column).map_err(|e| table.context(e))?];
    Ok((table.clone(), field.clone(), schema.indexed_fields().contains(&field)))
}

/// The statements that give a key table what an index needs, if it lacks something.
fn advice(table: &Table, statement: &IndexStatement) -> Result<Option<String>> {
    let (schema, name) = (table.schema(), statement.table.to_quoted_string());
    let mut settings = Vec::new();
    if !schema.options.deletion_vectors()? {
        settings.push((keys::deletion_vectors, "true"));
    }
    if schema.options.deletion_vectors_merge_on_read()? {
        settings.push((keys::deletion_vectors_merge_on_read, "false"));
    }
    if schema.bucket_mode()? == BucketMode::Dynamic {
        settings.extend([(keys::bucket, "4"), (IndexDefinition::COLUMNS, &statement.column)]);
        return Ok(Some(format!(
            "an index needs fixed buckets, and this table's are dynamic. Make a copy, with about \
             one bucket for each gigabyte of a partition:\n  {};",
            copy_statement(table, &name, settings)
        )));
    }
    Ok((schema.has_primary_key() && !settings.is_empty()).then(|| {
        format!(
            "an index needs deletion vectors. Turn them on, which also compacts the table:\n  \
             ALTER TABLE {name} SET TBLPROPERTIES ({});\n  CREATE INDEX ON {name} ({});",
            properties(settings),
            quote_identifier(&statement.column),
        )
    }))
}

fn copy_statement(table: &Table, name: &str, settings: Vec<(&str, &str)>) -> String {
    let schema = table.schema();
    let list = |names: &[String]| names.iter().map(|name| quote_identifier(name)).join(", ");
    let mut options = schema.options.clone();
    settings.into_iter().for_each(|(key, value)| options.set(key, value));
    let options = options.iter().filter(|(key, _)| !key.starts_with("dynamic-bucket."));
    let partitioned = match &schema.partition_keys[..] {
        [] => String::new(),
        names => format!(" PARTITIONED BY ({})", list(names)),
    };
    format!(
        "CREATE TABLE {}.{} (PRIMARY KEY ({})){partitioned} WITH ({}) AS SELECT * FROM {name}",
        quote_identifier(&table.name().database),
        quote_identifier(&format!("{}_indexed", table.name().table)),
        list(&schema.primary_keys),
        properties(options),
    )
}

fn properties<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let property = |(key, value)| format!("{} = {}", literal(key), literal(value));
    pairs.into_iter().map(property).join(", ")
}
