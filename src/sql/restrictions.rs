//! Keeps the SQL of a server's user from files, URLs and shared settings.
//!
//! Which tables they reach is the catalog's business. Their session has no function that reads a file.

use datafusion::logical_expr::{DdlStatement, LogicalPlan, ResetVariable, SetVariable, Statement};
use headwater_base::{Error, Result};
use headwater_core::warehouse::Warehouse;

use crate::plans::has_node;

/// Any other could take the memory or the stack that all sessions share.
const OWN_SETTINGS: [&str; 3] =
    ["datafusion.execution.time_zone", "datafusion.explain.", "datafusion.format."];

/// Refuses a user whatever names a file.
pub fn check_files(warehouse: &Warehouse) -> Result<()> {
    warehouse.resources.access.as_ref().map_or(Ok(()), |_| Err(no_files()))
}

pub fn check_statement(warehouse: &Warehouse, plan: &LogicalPlan) -> Result<()> {
    let mut refusal = None;
    if warehouse.resources.access.is_some() {
        has_node(plan, |node| {
            refusal = refusal.take().or_else(|| refusal_of(node));
            refusal.is_some()
        });
    }
    refusal.map_or(Ok(()), Err)
}

fn refusal_of(node: &LogicalPlan) -> Option<Error> {
    match node {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_)) => None,
        LogicalPlan::Copy(_) | LogicalPlan::Ddl(_) => Some(no_files()),
        LogicalPlan::Statement(
            Statement::SetVariable(SetVariable { variable, .. })
            | Statement::ResetVariable(ResetVariable { variable }),
        ) if !OWN_SETTINGS.iter().any(|own| variable.starts_with(own)) => {
            Some(Error::denied(format_args!("{variable} is the server's setting")))
        }
        LogicalPlan::TableScan(scan)
            if scan.table_name.schema() == Some("information_schema")
                && scan.table_name.table().eq_ignore_ascii_case("df_settings") =>
        {
            Some(Error::denied("those are the server's settings"))
        }
        _ => None,
    }
}

fn no_files() -> Error {
    Error::denied(
        "a client's SQL reaches only the warehouse's tables. Use COPY … FROM STDIN or TO STDOUT, \
         which is \\copy in psql",
    )
}
