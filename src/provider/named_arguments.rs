//! Lets our table functions take `name => value`, which DataFusion refuses for them.

use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};
use headwater_base::{Error, Result};

/// The name of each function, and those of its parameters.
#[derive(Debug)]
pub struct NamedArguments(pub Vec<(&'static str, Vec<&'static str>)>);

impl RelationPlanner for NamedArguments {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        if let TableFactor::Table { name, args: Some(ast::TableFunctionArgs { args, .. }), .. }
        | TableFactor::Function { name, args, .. } = &mut relation
            && let Some((function, parameters)) =
                self.0.iter().find(|(own, _)| name.to_string().eq_ignore_ascii_case(own))
        {
            *name = ast::Ident::new(*function).into();
            *args = positional(function, parameters, std::mem::take(args))?;
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

pub fn misuse(function: &str, parameters: &[&str], what: &str) -> Error {
    Error::invalid(format!("{function}: {what}: it takes {}", parameters.join(", ")))
}

/// The arguments in the order of the parameters, with NULL for those that are skipped.
fn positional(
    function: &str,
    parameters: &[&str],
    arguments: Vec<FunctionArg>,
) -> Result<Vec<FunctionArg>> {
    let mut places = Vec::new();
    for (position, argument) in arguments.into_iter().enumerate() {
        let (name, value) = match argument {
            FunctionArg::Unnamed(value) => (None, value),
            FunctionArg::Named { name, arg, .. } => (Some(name.value), arg),
            FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
        };
        let place = name.map_or(Ok(position), |name| {
            let place = parameters.iter().position(|own| own.eq_ignore_ascii_case(&name));
            place.ok_or_else(|| misuse(function, parameters, &format!("unknown argument '{name}'")))
        })?;
        places.resize(places.len().max(place + 1), None);
        if places[place].replace(value).is_some() {
            return Err(misuse(function, parameters, "an argument is given twice"));
        }
    }
    let null = || FunctionArgExpr::Expr(ast::Expr::value(ast::Value::Null));
    Ok(places.into_iter().map(|value| FunctionArg::Unnamed(value.unwrap_or_else(null))).collect())
}
