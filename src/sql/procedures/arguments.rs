//! The arguments of a call, bound to its procedure's parameters.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::ScalarValue;
use headwater_base::{Error, Result, Subject};
use headwater_core::maintenance::{FlushedTable, MaintenanceService};
use headwater_core::table::Table;
use headwater_spec::options::OptionValue;

use crate::sql::Session;

/// What a procedure returns.
pub type Rows = Vec<Vec<headwater_spec::Datum>>;

/// The arguments of one call, as text. One that is NULL or empty counts as left out.
pub struct Arguments {
    pub session: Session,
    pub values: HashMap<&'static str, String>,
}

impl Arguments {
    /// Each value comes with its name, or else goes by its position.
    pub fn bind(
        session: &Session,
        parameters: &[&'static str],
        given: Vec<(Option<String>, ScalarValue)>,
    ) -> Result<Self> {
        let parameters = [&["table"], parameters].concat();
        let misuse =
            |what: String| Error::invalid(format!("{what}: it takes {}", parameters.join(", ")));
        let mut values = HashMap::new();
        for (position, (name, value)) in given.into_iter().enumerate() {
            let parameter = match &name {
                Some(name) => {
                    let known = parameters.iter().find(|p| *p == name);
                    known.ok_or_else(|| misuse(format!("unknown argument '{name}'")))?
                }
                None => {
                    parameters.get(position).ok_or_else(|| misuse("too many arguments".into()))?
                }
            };
            let value = value.cast_to(&ArrowType::Utf8)?;
            let text = value.try_as_str().flatten().unwrap_or_default().to_owned();
            if values.insert(*parameter, text).is_some() {
                return Err(misuse(format!("'{parameter}' is given twice")));
            }
        }
        values.retain(|_, text| !text.trim().is_empty());
        Ok(Self { session: session.clone(), values })
    }

    pub fn optional<T: OptionValue>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            T::parse(text).ok_or_else(|| {
                Error::invalid(format!("'{name}' cannot be '{text}': use {}", T::expected()))
            })
        };
        self.values.get(name).map(parse).transpose()
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.optional(name)
    }

    pub fn required<T: OptionValue>(&self, name: &str) -> Result<T> {
        self.optional(name)?
            .ok_or_else(|| Error::invalid(format!("the argument '{name}' is missing")))
    }

    /// The table that the first argument names or, for `db.*`, each table of that database.
    pub async fn table_names(&self) -> Result<Vec<String>> {
        let text = self.required::<String>("table")?;
        let Some(database) = text.strip_suffix(".*") else { return Ok(vec![text]) };
        let catalog = &self.session.warehouse().catalog;
        catalog.require_database(database).await?;
        let (tables, root) = (catalog.tables(database).await?, &self.session.warehouse().root);
        // The default database is there before anything is, which would hide a misspelt path.
        if tables.is_empty() && root.list().await?.folders.is_empty() {
            return Err(Error::not_found(
                Subject::Database,
                database,
                format!("there is no warehouse at {root}: check the path"),
            ));
        }
        Ok(tables.iter().map(|t| format!("{database}.{t}")).collect())
    }

    /// The latest version of the table that the first argument names, which its user may write.
    pub async fn table(&self) -> Result<Table> {
        let table = self.table_to_read().await?;
        table.check_access().map(|()| table)
    }

    pub async fn table_to_read(&self) -> Result<Table> {
        self.session.table(&self.required::<String>("table")?).await
    }

    /// The same, for a procedure that needs every row of a realtime table to be in a snapshot.
    pub async fn flushed_table(&self) -> Result<FlushedTable> {
        self.maintenance().flushed(&self.table().await?).await
    }

    pub fn maintenance(&self) -> &Arc<MaintenanceService> {
        &self.session.warehouse().maintenance
    }
}
