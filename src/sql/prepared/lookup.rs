//! The shortcut of `SELECT columns FROM t WHERE key = $1`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, FetchType, LogicalPlan, Operator, SkipType};
use futures::{StreamExt, stream};
use headwater_base::{ErrorKind, Result};
use headwater_core::realtime::NextLook;
use headwater_core::scan::{Predicate, ScanFilter, ValueSet};
use headwater_spec::{DataField, Datum, TypeKind};
use itertools::Itertools;

use super::Executed;
use crate::plans::provider_of;
use crate::provider::PaimonTable;
use crate::sql::parser::position_of;
use crate::sql::{Parameter, corrections};

pub struct Lookup {
    table: PaimonTable,
    look: Arc<NextLook>,
    /// The columns that are read.
    fields: Vec<DataField>,
    /// Which of those each result is.
    results: Vec<usize>,
    schema: SchemaRef,
    /// The columns that must equal a value, the whole key among them.
    terms: Vec<(DataField, Operand)>,
}

enum Operand {
    Constant(ScalarValue),
    Parameter(usize),
}

impl Lookup {
    pub fn of(plan: LogicalPlan) -> Result<Option<Self>> {
        let Some((table, results, condition)) = parts_of(&plan) else { return Ok(None) };
        let (schema, stored) = (table.table().schema(), table.fields());
        let field = |column: &Column| stored.iter().find(|field| field.name == column.name);
        let results = results.iter().map(|result| field(result.clone().unalias().try_as_col()?));
        let terms = split_conjunction(condition).into_iter().map(|term| {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else {
                return None;
            };
            let (column, value) =
                if left.try_as_col().is_some() { (left, right) } else { (right, left) };
            let field = field(column.try_as_col()?)?;
            Some((field.clone(), Operand::of(value, field)?))
        });
        let (Some(results), Some(terms)) =
            (results.collect::<Option<Vec<_>>>(), terms.collect::<Option<Vec<_>>>())
        else {
            return Ok(None);
        };
        let compared = || terms.iter().map(|(field, _)| field);
        let fields = results.iter().copied().chain(compared()).unique_by(|field| field.id);
        let fields = fields.cloned().collect_vec();
        let is_plain = table.follows_latest()
            && schema.has_primary_key()
            && schema.primary_keys.iter().all(|key| compared().any(|field| field.name == *key))
            && schema.options.fallback_branch()?.is_none()
            && !fields.iter().any(|field| matches!(field.kind(), TypeKind::Char(_)));
        if !is_plain {
            return Ok(None);
        }
        let position = |result: &&DataField| fields.iter().position(|own| own.id == result.id);
        Ok(Some(Self {
            table: table.clone(),
            look: NextLook::of(table.table()),
            results: results.iter().filter_map(position).collect(),
            fields,
            terms,
            schema: Arc::clone(corrections::with_result_names(plan.clone())?.schema().inner()),
        }))
    }

    /// `None` if the statement has to be planned.
    pub async fn run(&self, values: &[Parameter]) -> Result<Option<Executed>> {
        let term = |(field, operand): &(DataField, Operand)| {
            let value = exactly_in(field, operand.value(values)?)?;
            Some(Predicate::column(field.id, ValueSet::only(value)))
        };
        let Some(terms) = self.terms.iter().map(term).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let filter = ScanFilter::new(Predicate::and(terms));
        let found = match self.table.look_up(&self.fields, &filter, &self.look).await {
            Ok(Some(found)) => found,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return Ok(None),
        };
        let result =
            |rows| Ok(filter.predicate.filter(&self.fields, rows)?.project(&self.results)?);
        let found = found.iter().map(result).collect_vec();
        Ok(Some(Executed::Rows(Arc::clone(&self.schema), stream::iter(found).boxed())))
    }
}

/// The table, the results and the condition of a query that has no more than those.
fn parts_of(plan: &LogicalPlan) -> Option<(&PaimonTable, &[Expr], &Expr)> {
    let query = match plan {
        // A key has one row.
        LogicalPlan::Limit(limit) => match (limit.get_skip_type(), limit.get_fetch_type()) {
            (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(None | Some(1..)))) => &limit.input,
            _ => return None,
        },
        other => other,
    };
    let LogicalPlan::Projection(results) = query else { return None };
    let LogicalPlan::Filter(filter) = results.input.as_ref() else { return None };
    let rows = match filter.input.as_ref() {
        LogicalPlan::SubqueryAlias(alias) => &alias.input,
        other => other,
    };
    let LogicalPlan::TableScan(scan) = rows else { return None };
    Some((provider_of(&scan.source)?, &results.expr, &filter.predicate))
}

impl Operand {
    fn of(value: &Expr, column: &DataField) -> Option<Self> {
        match value {
            Expr::Literal(constant, _) => Some(Self::Constant(constant.clone())),
            Expr::Placeholder(marker) => position_of(&marker.id).ok()?.map(Self::Parameter),
            Expr::Cast(cast) if corrections::keeps_values_of(cast, column) => {
                Self::of(&cast.expr, column)
            }
            _ => None,
        }
    }

    fn value<'a>(&'a self, values: &'a [Parameter]) -> Option<&'a ScalarValue> {
        match self {
            Self::Constant(constant) => Some(constant),
            Self::Parameter(at) if let Parameter::Value(value) = values.get(*at)? => Some(value),
            Self::Parameter(_) => None,
        }
    }
}

/// The one value of a column that equals this one, if that is plain to see.
fn exactly_in(column: &DataField, value: &ScalarValue) -> Option<Datum> {
    use DataType::{Binary, Boolean, Date32, Decimal128, Timestamp};
    let (from, to) = (value.data_type(), column.kind().to_arrow());
    let is_alike = match (&from, &to) {
        (Timestamp(_, ours), Timestamp(_, theirs)) => ours.is_some() == theirs.is_some(),
        (Binary, Binary) | (Boolean, Boolean) | (Date32, Date32) => true,
        (Decimal128(..), Decimal128(..)) => true,
        _ => from.is_integer() && to.is_integer() || from.is_string() && to.is_string(),
    };
    if !is_alike || value.is_null() {
        return None;
    }
    let stored = if from == to { value.clone() } else { value.cast_to(&to).ok()? };
    let is_whole = from == to || stored.cast_to(&from).ok()? == *value;
    Datum::at(&stored.to_array().ok()?, 0).ok().filter(|_| is_whole)
}
