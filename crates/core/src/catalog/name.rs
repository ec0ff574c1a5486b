//! The name of a table or of one of its branches.

use std::fmt::{self, Display};

use datafusion::common::TableReference;
use headwater_base::{Error, Result};

use crate::storage::check_name;

/// A name whose parts are all safe to use as folder names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
    /// `None` is the main branch.
    pub branch: Option<String>,
}

impl TableName {
    /// `name` is `t` or `t$branch_b`.
    pub fn new(database: &str, name: &str) -> Result<Self> {
        let (table, branch) = match name.split_once("$branch_") {
            Some((table, branch)) => (table, Some(branch)),
            None => (name, None),
        };
        if table.contains('$') || branch.is_some_and(|branch| branch.contains('$')) {
            return Err(Error::invalid(format!(
                "'{name}' cannot be used here: '$' marks a system table, which can only be queried"
            )));
        }
        check_name("database", database)?;
        check_name("table", table)?;
        branch.map(|branch| check_name("branch", branch)).transpose()?;
        Ok(Self {
            database: database.to_owned(),
            table: table.to_owned(),
            branch: branch.filter(|branch| *branch != "main").map(Into::into),
        })
    }

    /// The name of this table's branch `name`, which may be `main`.
    pub fn on_branch(&self, name: &str) -> Result<Self> {
        Self::new(&self.database, &format!("{}$branch_{name}", self.table))
    }

    pub fn reference(&self) -> TableReference {
        let branch = self.branch.as_ref().map(|branch| format!("$branch_{branch}"));
        let table = self.table.clone() + &branch.unwrap_or_default();
        TableReference::partial(self.database.as_str(), table)
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)?;
        self.branch.iter().try_for_each(|branch| write!(f, "$branch_{branch}"))
    }
}
