//! `read_csv`, `read_json` and `read_parquet`: files in a format that is named, with options.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, TableFactor,
};
use headwater_base::{Error, Result};
use headwater_core::storage::Storage;
use headwater_ingest::Format;
use itertools::Itertools;

use super::paths::files_at;
use crate::provider::block_on;

pub const FUNCTIONS: [(&str, Format); 4] = [
    ("read_csv", Format::CSV),
    ("read_csv_auto", Format::CSV),
    ("read_json", Format::JSON),
    ("read_parquet", Format::PARQUET),
];

/// DuckDB's and PostgreSQL's names for the options of an external table.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("delim", "delimiter"),
    ("header", "has_header"),
    ("null", "null_value"),
    ("nullstr", "null_value"),
    ("sep", "delimiter"),
    ("skip", "skip_lines"),
];

pub fn is_file_function(name: &ast::ObjectName) -> bool {
    FUNCTIONS.iter().any(|(own, _)| name.to_string().eq_ignore_ascii_case(own))
}

/// Its arguments are a path or a list of them, and then each option's name and value.
#[derive(Debug)]
pub struct ReadFiles {
    pub format: Format,
    pub storage: Arc<Storage>,
}

impl TableFunctionImpl for ReadFiles {
    fn call_with_args(&self, call: TableFunctionArgs) -> DataFusionResult<Arc<dyn TableProvider>> {
        let misuse = || Error::invalid("give a path in quotes, and then options as name => value");
        let values: Option<Vec<_>> = call.exprs().iter().map(Expr::as_literal).collect();
        let values = values.filter(|all| all.len() % 2 == 1).ok_or_else(misuse)?;
        let paths = match values[0] {
            ScalarValue::List(list) => {
                let all = ScalarValue::convert_array_to_scalar_vec(list.as_ref())?;
                all.into_iter().flatten().flatten().map(|path| text(&path)).try_collect()?
            }
            only => vec![text(only)?],
        };
        let mut options = HashMap::new();
        for (name, value) in values[1..].iter().tuples() {
            let name = text(name)?.to_lowercase();
            let own = OTHER_NAMES.iter().find(|(other, _)| *other == name);
            options.insert(format!("format.{}", own.map_or(&*name, |(_, own)| own)), text(value)?);
        }
        let state = call.session().as_any().downcast_ref::<SessionState>();
        let state =
            state.ok_or_else(|| Error::unsupported("it needs DataFusion's own SessionState"))?;
        let (state, storage, format) = (state.clone(), Arc::clone(&self.storage), self.format);
        Ok(block_on(async move { files_at(&state, &storage, &paths, format, &options).await })?)
    }
}

fn text(value: &ScalarValue) -> Result<String> {
    let text = value.cast_to(&DataType::Utf8)?.try_as_str().flatten().map(Into::into);
    text.ok_or_else(|| Error::invalid("a path or an option cannot be NULL"))
}

/// Spells `name => value` and DuckDB's `name = value` as two arguments.
#[derive(Debug)]
pub struct FileOptions;

impl RelationPlanner for FileOptions {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        if let TableFactor::Table { name, args: Some(ast::TableFunctionArgs { args, .. }), .. } =
            &mut relation
            && is_file_function(name)
        {
            *name = ast::Ident::new(name.to_string().to_lowercase()).into();
            let pair = |name: String, value| {
                vec![ast::Expr::value(ast::Value::SingleQuotedString(name)).into(), value]
            };
            let spelt = std::mem::take(args).into_iter().flat_map(|argument| match argument {
                FunctionArg::Named { name, arg, .. } => pair(name.value, arg),
                FunctionArg::ExprNamed { name, arg, .. } => pair(name.to_string(), arg),
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
                    left,
                    op: BinaryOperator::Eq,
                    right,
                })) => pair(left.to_string(), (*right).into()),
                FunctionArg::Unnamed(value) => vec![value],
            });
            *args = spelt.map(FunctionArg::Unnamed).collect();
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}
