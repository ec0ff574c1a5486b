//! `CALL`: the procedures, and the binding of their arguments.

mod checkpoints;
mod compact;
mod create_branch;
mod create_tag;
mod delete_branch;
mod delete_tag;
mod expire_partitions;
mod expire_snapshots;
mod fast_forward;
mod flush;
mod help;
mod maintain;
mod purge;
mod rebuild_index;
mod remove_orphan_files;
mod rescale;
mod restore;
mod rollback;
mod verify;

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType as ArrowType;
use futures::future::BoxFuture;
use headwater_base::{Error, Result, Subject};
use headwater_core::operation::Hold;
use headwater_core::table::Table;
use headwater_spec::options::OptionValue;
use itertools::Itertools;

pub use self::help::register_procedure_help;
use super::Session;
use super::parser::Call;
use crate::provider::Report;

const ALL: &[&Procedure] = &[
    &checkpoints::DROP,
    &checkpoints::SAVE,
    &compact::PROCEDURE,
    &create_branch::PROCEDURE,
    &create_tag::PROCEDURE,
    &delete_branch::PROCEDURE,
    &delete_tag::PROCEDURE,
    &expire_partitions::PROCEDURE,
    &expire_snapshots::PROCEDURE,
    &fast_forward::PROCEDURE,
    &flush::PROCEDURE,
    &maintain::PROCEDURE,
    &purge::PROCEDURE,
    &rebuild_index::PROCEDURE,
    &remove_orphan_files::PROCEDURE,
    &rescale::PROCEDURE,
    &restore::PROCEDURE,
    &rollback::PROCEDURE,
    &verify::PROCEDURE,
];

/// The procedures that need every row of a realtime table to be in a snapshot.
const FLUSH_FIRST: &[&str] = &[
    "create_branch",
    "create_tag",
    "expire_partitions",
    "fast_forward",
    "purge",
    "rescale",
    "restore",
    "rollback",
];

struct Procedure {
    name: &'static str,
    /// In the order of positional arguments, after `table`.
    parameters: &'static [&'static str],
    run: fn(Arguments) -> BoxFuture<'static, Result<Report>>,
}

/// The arguments of one call, as text. One that is NULL or empty counts as left out.
struct Arguments {
    session: Session,
    values: HashMap<&'static str, String>,
    /// The version in which nothing was unflushed, for a procedure that needs one.
    table: Option<Table>,
}

pub async fn run(session: &Session, call: Call) -> Result<Report> {
    let procedure =
        ALL.iter().find(|procedure| procedure.name == call.procedure).ok_or_else(|| {
            let known = ALL.iter().map(|procedure| procedure.name).sorted().join(", ");
            Error::not_found(
                Subject::Procedure,
                &call.procedure,
                format!("there is no procedure '{}': there are {known}", call.procedure),
            )
        })?;
    let called = async {
        let mut arguments = procedure.bind(session, call)?;
        let mut _hold = None;
        if FLUSH_FIRST.contains(&procedure.name) {
            let table = arguments.table().await?;
            _hold = Hold::for_statement(&table).await?;
            arguments.table = Some(_hold.as_ref().map_or(table, |hold| hold.flushed.table.clone()));
        }
        (procedure.run)(arguments).await
    };
    called.await.map_err(|error| error.context(procedure.name))
}

impl Procedure {
    fn bind(&self, session: &Session, call: Call) -> Result<Arguments> {
        let parameters =
            std::iter::once("table").chain(self.parameters.iter().copied()).collect_vec();
        let misuse =
            |what: String| Error::invalid(format!("{what}: it takes {}", parameters.join(", ")));
        let mut values = HashMap::new();
        for (position, (name, expr)) in call.arguments.into_iter().enumerate() {
            let parameter = match &name {
                Some(name) => parameters
                    .iter()
                    .find(|p| *p == name)
                    .ok_or_else(|| misuse(format!("unknown argument '{name}'")))?,
                None => {
                    parameters.get(position).ok_or_else(|| misuse("too many arguments".into()))?
                }
            };
            let value = session.constant(expr)?.cast_to(&ArrowType::Utf8)?;
            let text = value.try_as_str().flatten().unwrap_or_default().to_owned();
            if values.insert(*parameter, text).is_some() {
                return Err(misuse(format!("'{parameter}' is given twice")));
            }
        }
        values.retain(|_, text| !text.trim().is_empty());
        Ok(Arguments { session: session.clone(), values, table: None })
    }
}

impl Arguments {
    fn optional<T: OptionValue>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            T::parse(text).ok_or_else(|| {
                Error::invalid(format!("'{name}' cannot be '{text}': use {}", T::expected()))
            })
        };
        self.values.get(name).map(parse).transpose()
    }

    fn required<T: OptionValue>(&self, name: &str) -> Result<T> {
        self.optional(name)?
            .ok_or_else(|| Error::invalid(format!("the argument '{name}' is missing")))
    }

    /// The table that the first argument names or, for `db.*`, each table of that database.
    async fn table_names(&self) -> Result<Vec<String>> {
        let text = self.required::<String>("table")?;
        let Some(database) = text.strip_suffix(".*") else { return Ok(vec![text]) };
        let catalog = self.session.warehouse.catalog();
        catalog.require_database(database).await?;
        Ok(catalog.tables(database).await?.iter().map(|t| format!("{database}.{t}")).collect())
    }

    /// The latest version of the table that the first argument names.
    async fn table(&self) -> Result<Table> {
        match &self.table {
            Some(table) => Ok(table.clone()),
            None => self.session.table(&self.required::<String>("table")?).await,
        }
    }
}
