//! A view, as a catalog keeps it.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewSchema {
    /// A `SELECT`, in our SQL.
    pub query: String,
    /// The one that was current when the view was made, which the query's bare names are in.
    pub database: String,
    pub columns: Vec<ViewColumn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// The columns are fixed when a view is made, so that its `*` does not follow an `ALTER TABLE`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewColumn {
    pub name: String,
    /// The name of the table's column that it is, if the query gives one as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}
