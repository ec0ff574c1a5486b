//! The signatures of the change functions, and the binding of their arguments.

use std::fmt::Display;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};
use headwater_base::{Error, Result};
use headwater_core::changes::Start;
use headwater_core::table::Version;

use super::Detail;

pub static FUNCTIONS: [Function; 5] = [
    Function::new("changes_between", Detail::Net, &["table", "from", "to"], 3),
    Function::new("changes_since", Detail::Net, &["table", "from"], 2),
    Function::new("changes_since_checkpoint", Detail::Net, &["table", "name", "to", "advance"], 2),
    Function::new("changelog", Detail::EachCommit, &["table", "from", "to"], 2),
    Function::new("file_changes", Detail::Files, &["table", "from", "to"], 2),
];

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub detail: Detail,
    parameters: &'static [&'static str],
    /// How many of the parameters must be given.
    required: usize,
}

pub struct Call {
    pub table: String,
    pub start: Start,
    pub end: Option<Version>,
    pub advances: bool,
}

impl Function {
    const fn new(
        name: &'static str,
        detail: Detail,
        parameters: &'static [&'static str],
        required: usize,
    ) -> Self {
        Self { name, detail, parameters, required }
    }

    /// An argument that is NULL counts as left out.
    pub fn bind(&self, arguments: &[Expr]) -> Result<Call> {
        if arguments.len() > self.parameters.len() {
            return Err(self.misuse("too many arguments"));
        }
        let start = Start::Version(Version::Snapshot(0));
        let mut call = Call { table: String::new(), start, end: None, advances: false };
        for (position, parameter) in self.parameters.iter().enumerate() {
            let wrong = |wanted, given: &dyn Display| {
                self.misuse(&format!("'{parameter}' must be {wanted}, not {given}"))
            };
            let value = match arguments.get(position) {
                Some(Expr::Literal(value, _)) if !value.is_null() => value,
                Some(Expr::Literal(..)) | None if position >= self.required => continue,
                Some(Expr::Literal(..)) | None => {
                    return Err(self.misuse(&format!("'{parameter}' is missing")));
                }
                Some(other) => return Err(wrong("a constant", other)),
            };
            let wrong = |wanted| wrong(wanted, value);
            let text = || value.try_as_str().flatten().ok_or_else(|| wrong("a name in quotes"));
            let version = || version(value).ok_or_else(|| wrong("a snapshot id or a tag"));
            match (*parameter, value) {
                ("table", _) => call.table = text()?.to_owned(),
                ("name", _) => call.start = Start::Checkpoint(text()?.to_owned()),
                ("from", _) => call.start = Start::Version(version()?),
                ("to", _) => call.end = Some(version()?),
                (_, ScalarValue::Boolean(Some(advances))) => call.advances = *advances,
                _ => return Err(wrong("true or false")),
            }
        }
        Ok(call)
    }

    fn misuse(&self, what: &str) -> Error {
        Error::invalid(format!("{}: {what}: it takes {}", self.name, self.parameters.join(", ")))
    }

    /// The arguments in the order of the parameters, with NULL for those that are skipped.
    fn positional(&self, arguments: Vec<FunctionArg>) -> Result<Vec<FunctionArg>> {
        let mut places = Vec::new();
        for (position, argument) in arguments.into_iter().enumerate() {
            let (name, value) = match argument {
                FunctionArg::Unnamed(value) => (None, value),
                FunctionArg::Named { name, arg, .. } => (Some(name.value), arg),
                FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
            };
            let place = name.map_or(Ok(position), |name| {
                let place = self.parameters.iter().position(|p| p.eq_ignore_ascii_case(&name));
                place.ok_or_else(|| self.misuse(&format!("unknown argument '{name}'")))
            })?;
            places.resize(places.len().max(place + 1), None);
            if places[place].replace(value).is_some() {
                return Err(self.misuse("an argument is given twice"));
            }
        }
        let null = || FunctionArgExpr::Expr(ast::Expr::value(ast::Value::Null));
        let values = places.into_iter().map(|value| value.unwrap_or_else(null));
        Ok(values.map(FunctionArg::Unnamed).collect())
    }
}

fn version(value: &ScalarValue) -> Option<Version> {
    if let Some(tag) = value.try_as_str().flatten() {
        return Some(Version::Tag(tag.to_owned()));
    }
    match value.cast_to(&DataType::Int64) {
        Ok(ScalarValue::Int64(id)) if value.data_type().is_integer() => id.map(Version::Snapshot),
        _ => None,
    }
}

/// Lets the functions take `name => value`, which DataFusion refuses for table functions.
#[derive(Debug)]
pub struct NamedArguments;

impl RelationPlanner for NamedArguments {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        if let TableFactor::Table { name, args: Some(ast::TableFunctionArgs { args, .. }), .. }
        | TableFactor::Function { name, args, .. } = &mut relation
            && let Some(function) =
                FUNCTIONS.iter().find(|f| name.to_string().eq_ignore_ascii_case(f.name))
        {
            *name = ast::Ident::new(function.name).into();
            *args = function.positional(std::mem::take(args))?;
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}
