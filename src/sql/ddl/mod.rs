//! Statements that create, change and drop databases, tables and views.

mod alter_table;
mod columns;
mod create_table;
mod from_datafusion;
mod index;
mod new_table;
mod query_types;
mod show_create;
mod views;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::TableReference;
use datafusion::logical_expr::TableType;
use headwater_base::{Error, Result};
use headwater_core::catalog::{DEFAULT_DATABASE, TableName};
use headwater_spec::TypeKind;

pub use self::from_datafusion::{create_external, create_from_memory};
pub use self::new_table::{create, create_empty};
pub use self::views::{open as open_view, query_of as query_of_view};
use super::Session;
use super::parser::Ddl;
use crate::provider::{Report, row};

/// Runs the statement, and returns its rows if it has any.
pub async fn run(session: &Session, statement: Ddl) -> Result<Option<RecordBatch>> {
    let catalog = &session.warehouse().catalog;
    commits_by_itself(&statement).into_iter().try_for_each(|name| session.make_way_for(name))?;
    match statement {
        Ddl::CreateView(view) => views::create(session, view).await?,
        Ddl::CommentOnView(name, text) => views::comment(session, &name, text).await?,
        Ddl::DropView { name, if_exists } => views::remove(session, &name, if_exists).await?,
        Ddl::CreateTable(table) => create_table::run(session, *table).await?,
        Ddl::AlterTable(statement) => alter_table::run(session, statement).await?,
        Ddl::CreateIndex(statement) => index::create(session, statement).await?,
        Ddl::DropIndex(statement) => index::remove(session, statement).await?,
        Ddl::RenameTable { name, if_exists, new_name } => {
            alter_table::rename(session, &name, &new_name, if_exists).await?;
        }
        Ddl::ShowCreate(name) => return show_create::run(session, name).await.map(Some),
        Ddl::DropTable { name, if_exists } => drop_table(session, &name, if_exists).await?,
        Ddl::CreateDatabase { name, if_not_exists } => {
            if !catalog.create_database(&name).await? && !if_not_exists {
                return Err(Error::database_exists(&name));
            }
        }
        Ddl::DropDatabase { name, if_exists: true, .. } if !catalog.has_database(&name).await? => {}
        Ddl::DropDatabase { name, cascade, .. } => drop_database(session, &name, cascade).await?,
        Ddl::Use(name) => {
            catalog.require_database(&name).await?;
            use_database(session, name);
        }
        Ddl::ShowDatabases => {
            let rows = catalog.databases().await?.into_iter().map(|name| row![name]).collect();
            return Report::new(&[("database_name", TypeKind::STRING)], rows).to_batch().map(Some);
        }
    }
    Ok(None)
}

/// The name of a statement that can be no part of a transaction, whatever table it is for.
fn commits_by_itself(statement: &Ddl) -> Option<&'static str> {
    Some(match statement {
        Ddl::CreateDatabase { .. } => "CREATE DATABASE",
        Ddl::DropDatabase { .. } => "DROP DATABASE",
        Ddl::AlterTable(_) | Ddl::RenameTable { .. } => "ALTER TABLE",
        Ddl::DropIndex(_) => "DROP INDEX",
        Ddl::CommentOnView(..) => "COMMENT ON",
        _ => return None,
    })
}

fn use_database(session: &Session, name: String) {
    session.context.state_ref().write().config_mut().options_mut().catalog.default_schema = name;
}

async fn drop_database(session: &Session, name: &str, cascade: bool) -> Result<()> {
    let catalog = &session.warehouse().catalog;
    catalog.require_database(name).await?;
    if cascade {
        for table in catalog.tables(name).await? {
            session.warehouse().drop_table(&TableName::new(name, &table)?).await?;
        }
    }
    catalog.drop_database(name, cascade).await?;
    session.catalog.forget(name);
    if session.resolve(&TableReference::bare(""))?.0 == name {
        use_database(session, DEFAULT_DATABASE.to_owned());
    }
    Ok(())
}

pub async fn drop_table(session: &Session, name: &TableReference, if_exists: bool) -> Result<()> {
    let (database, table) = session.resolve(name)?;
    let is_view = || Err(Error::invalid(format!("{name} is a view: use DROP VIEW")));
    session.make_way_for("DROP TABLE")?;
    if let Some(tables) = session.catalog.session_tables_with(&database, &table) {
        if tables.table_type(&table).await? == Some(TableType::View) {
            return is_view();
        }
        return session.drop_own_table(&database, &table).await;
    }
    let name = TableName::new(&database, &table)?;
    if name.branch.is_some() || table != name.table {
        return Err(Error::invalid(format!("{table} names a branch: use CALL delete_branch")));
    }
    match session.warehouse().drop_table(&name).await? {
        false if session.warehouse().catalog.view(&name).await?.is_some() => is_view(),
        false if !if_exists => Err(Error::no_such_table(&name)),
        _ => Ok(()),
    }
}
