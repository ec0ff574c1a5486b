//! The parameters of `PREPARE` and `EXECUTE`.
//!
//! DataFusion gives a parameter the digits of whatever stands beside it, and casts its value to that
//! by Arrow's rules. Here a value takes the parameter's place as a literal would.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Cast, Execute, Expr, Prepare, Statement};

use crate::plans::{has_expression, map_expressions, map_nodes, map_parts};

/// `has_types` if a `PREPARE` declares its parameters.
pub fn with_exact_parameters(
    statement: Statement,
    has_types: bool,
    state: &SessionState,
) -> Result<Statement> {
    Ok(match statement {
        Statement::Prepare(Prepare { name, fields, input }) => {
            let declared = |id: &str| {
                let position = id.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?;
                fields.get(position).filter(|_| has_types).cloned()
            };
            let cast = |part| match &part {
                Expr::Placeholder(parameter) if let Some(field) = declared(&parameter.id) => {
                    Ok(Expr::Cast(Cast::new_from_field(part.into(), field)))
                }
                _ => Ok(part),
            };
            let is_parameter = |part: &Expr| matches!(part, Expr::Placeholder(_));
            let input = map_nodes(Arc::unwrap_or_clone(input), |node| {
                match has_expression(&node, is_parameter) {
                    true => map_expressions(node, |expr| map_parts(expr, cast)),
                    false => Ok(node),
                }
            })?;
            Statement::Prepare(Prepare { name, fields: Vec::new(), input: input.into() })
        }
        Statement::Execute(Execute { name, parameters }) => {
            let values = parameters.into_iter().map(|value| worked_out(value, state));
            Statement::Execute(Execute { name, parameters: values.collect::<Result<_>>()? })
        }
        other => other,
    })
}

fn worked_out(value: Expr, state: &SessionState) -> Result<Expr> {
    let value = super::simplified(state, value, DFSchema::empty())?;
    if value.as_literal().is_none() {
        // The simplifier leaves what fails, and keeps the reason to itself.
        let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
        state.create_physical_expr(value.clone(), &DFSchema::empty())?.evaluate(&no_rows)?;
    }
    Ok(value)
}
