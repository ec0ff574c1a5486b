//! What a procedure is, and the binding of its arguments.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType as ArrowType;
use futures::future::BoxFuture;
use headwater_base::{Error, Result};
use headwater_core::maintenance::{FlushedTable, MaintenanceService};
use headwater_core::table::Table;
use headwater_spec::options::OptionValue;
use itertools::Itertools;

use crate::provider::Report;
use crate::sql::Session;
use crate::sql::parser::Call;

pub struct Procedure {
    pub name: &'static str,
    /// In the order of positional arguments, after `table`.
    pub parameters: &'static [&'static str],
    pub run: fn(Arguments) -> BoxFuture<'static, Result<Report>>,
}

/// The arguments of one call, as text. One that is NULL or empty counts as left out.
pub struct Arguments {
    pub session: Session,
    pub values: HashMap<&'static str, String>,
}

impl Procedure {
    pub(super) fn bind(&self, session: &Session, call: Call) -> Result<Arguments> {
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
        Ok(Arguments { session: session.clone(), values })
    }
}

impl Arguments {
    pub(super) fn optional<T: OptionValue>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            T::parse(text).ok_or_else(|| {
                Error::invalid(format!("'{name}' cannot be '{text}': use {}", T::expected()))
            })
        };
        self.values.get(name).map(parse).transpose()
    }

    pub(super) fn required<T: OptionValue>(&self, name: &str) -> Result<T> {
        self.optional(name)?
            .ok_or_else(|| Error::invalid(format!("the argument '{name}' is missing")))
    }

    /// The table that the first argument names or, for `db.*`, each table of that database.
    pub(super) async fn table_names(&self) -> Result<Vec<String>> {
        let text = self.required::<String>("table")?;
        let Some(database) = text.strip_suffix(".*") else { return Ok(vec![text]) };
        let catalog = &self.session.warehouse().catalog;
        catalog.require_database(database).await?;
        Ok(catalog.tables(database).await?.iter().map(|t| format!("{database}.{t}")).collect())
    }

    /// The latest version of the table that the first argument names.
    pub(super) async fn table(&self) -> Result<Table> {
        self.session.table(&self.required::<String>("table")?).await
    }

    /// The same, for a procedure that needs every row of a realtime table to be in a snapshot.
    pub(super) async fn flushed_table(&self) -> Result<FlushedTable> {
        self.maintenance().flushed(&self.table().await?).await
    }

    pub(super) fn maintenance(&self) -> &MaintenanceService {
        &self.session.warehouse().maintenance
    }
}
