//! The SQL that a table keeps: its `CHECK` constraints, and the defaults that are not constants.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use headwater_base::Result;
use headwater_spec::DataField;

/// Plans a table's SQL, alike for every session. The engine itself knows none.
pub trait Expressions: Debug + Send + Sync {
    /// An expression that needs no row.
    fn parse(&self, sql: &str) -> Result<Expr>;

    /// The same, ready to give a column's values as of now.
    fn value_for(&self, sql: &str, column: &DataField) -> Result<Arc<dyn PhysicalExpr>>;

    /// A condition on rows of these columns.
    fn condition(&self, sql: &str, fields: &[DataField]) -> Result<Arc<dyn PhysicalExpr>>;
}
