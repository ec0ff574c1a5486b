//! Reads a `MERGE`'s source first, if it is small, to learn which part of the target it can reach.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, TableType, ident,
};
use datafusion::physical_plan::execute_stream;
use futures::{TryStreamExt, future};
use headwater_base::{Error, Result};
use headwater_core::merge::{batch_bytes, release_unused};
use headwater_core::operation::identity;
use headwater_core::read::with_canonical_nans;
use headwater_core::scan::{Cut, Predicate, ValueSet};
use headwater_core::table::Table;
use headwater_spec::{DataField, Datum, TypeKind};
use itertools::Itertools;

use super::insert_rows::{assigned_rows, without_spare_digits};
use super::merge::first_of_each;
use crate::plans::{columns, has_part, numbered};
use crate::provider::computed;
use crate::sql::corrections::{has_char, with_exact_parts, with_final_types, with_text_of};

const MAX_BYTES: usize = 128 << 20;
/// More keys than this are spread over every page anyway, so only their range is used.
const MAX_POINTS: usize = 4096;

/// The source, now in memory if it fits, and a predicate that every target row that it matches meets.
pub async fn read_ahead(
    state: &SessionState,
    table: &Table,
    target: &TableReference,
    on: &Expr,
    source: LogicalPlan,
) -> Result<(LogicalPlan, Predicate)> {
    let limit = table.compute().memory_limit().map_or(MAX_BYTES, |limit| MAX_BYTES.min(limit / 8));
    let reservation = table.reservation("MergeSource");
    let mut stream = execute_stream(state.create_physical_plan(&source).await?, state.task_ctx())?;
    let (schema, mut batches) = (numbered(&stream.schema()), Vec::new());
    while let Some(batch) = stream.try_next().await? {
        let batch = release_unused(&batch)?;
        if reservation.try_grow(batch_bytes(&batch)).is_err() || reservation.size() > limit {
            return Ok((source, Predicate::TRUE));
        }
        batches.push(RecordBatch::try_new(Arc::clone(&schema), batch.columns().to_vec())?);
    }

    let mut terms = Vec::new();
    let options = state.config_options();
    let typed = Arc::clone(with_final_types(source.clone(), options)?.schema());
    for (field, value) in equalities(table, target, on, &typed) {
        let value = with_exact_parts(value.clone(), &typed, options)?;
        if !is_compared_as_stored(field, &value.get_type(&typed)?)
            || field.kind().is_string() && has_char(&source)
        {
            continue;
        }
        let value =
            state.create_physical_expr(value.cast_to(&field.kind().to_arrow(), &typed)?, &typed)?;
        let values = batches.iter().map(|batch| {
            Datum::all(&with_canonical_nans(value.evaluate(batch)?.into_array(batch.num_rows())?))
        });
        // A value that the column cannot hold matches nothing, which the join will find too.
        let values = values.flatten_ok().try_collect();
        terms.extend(values.map(|values| Predicate::column(field.id, reach(values))));
    }
    let columns = with_text_of(&source, schema.fields().iter().map(|f| ident(f.name())).collect())?;
    let names = columns.into_iter().zip(source.schema().iter());
    let names =
        names.map(|(column, (table, field))| column.alias_qualified(table.cloned(), field.name()));
    let rows = computed(Arc::clone(&schema), TableType::Temporary, move |_| {
        // The rows stay charged to the memory pool for as long as they are kept.
        let _charged = &reservation;
        future::ok(batches.clone())
    });
    let rows = LogicalPlanBuilder::scan("merge_source", provider_as_source(rows), None)?;
    Ok((rows.project(names)?.build()?, Predicate::and(terms)))
}

/// The new rows of an `INSERT … ON CONFLICT` as the table would store them. Of a key that `has_repeats`, the
/// first is kept.
pub fn of_upsert(
    table: &Table,
    source: LogicalPlan,
    has_repeats: bool,
    options: &ConfigOptions,
) -> Result<LogicalPlan> {
    const PLACE: &str = "__paimon_place";
    let LogicalPlan::SubqueryAlias(source) = source else {
        return Err(Error::internal("the rows of an upsert have no name"));
    };
    let assigned = assigned_rows(table, Arc::unwrap_or_clone(source.input), options)?;
    let stored =
        |field: &DataField| without_spare_digits(ident(&field.name), field).alias(&field.name);
    let mut rows =
        LogicalPlanBuilder::from(assigned).project(table.schema().fields.iter().map(stored))?;
    if has_repeats {
        let key = identity(table.schema())?.iter().map(|field| ident(&field.name)).collect();
        let all = columns(rows.plan());
        rows = first_of_each(rows.window([row_number().alias(PLACE)])?, key, Some(ident(PLACE)))?
            .project(all)?;
    }
    Ok(rows.alias(source.alias)?.build()?)
}

/// Each `target.column = <expression over the source>` that `on` requires.
fn equalities<'a>(
    table: &'a Table,
    target: &TableReference,
    on: &'a Expr,
    source: &DFSchema,
) -> Vec<(&'a DataField, &'a Expr)> {
    let pair = |column: &Expr, value: &'a Expr| {
        let column =
            column.try_as_col().filter(|column| column.relation.as_ref() == Some(target))?;
        let field = table.schema().fields.iter().find(|field| field.name == column.name)?;
        let is_other = |part: &Expr| match part {
            Expr::Column(column) => !source.has_column(column),
            // It may be a cast to CHAR.
            Expr::Cast(_) => field.kind().is_string(),
            _ => !matches!(part, Expr::Literal(..) | Expr::BinaryExpr(_) | Expr::Negative(_)),
        };
        (!has_part(value, is_other)).then_some((field, value))
    };
    let pairs = split_conjunction(on).into_iter().filter_map(|term| match term {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            pair(left, right).or_else(|| pair(right, left))
        }
        _ => None,
    });
    pairs.collect()
}

/// Whether a value equals a column's only if the two are the same in the column's type.
fn is_compared_as_stored(column: &DataField, value: &DataType) -> bool {
    let own = column.kind();
    let is_alike = |other: TypeKind| {
        own.to_arrow() == other.to_arrow() || own.is_integer() && other.is_integer()
    };
    !own.is_nested()
        && !matches!(own, TypeKind::Char(_))
        && TypeKind::from_arrow(value).is_ok_and(is_alike)
}

fn reach(values: Vec<Datum>) -> ValueSet {
    let exact = ValueSet::equal_to(values);
    match exact.ranges() {
        [first, .., last] if exact.ranges().len() > MAX_POINTS => {
            let hull: std::ops::Range<Cut> = first.start.clone()..last.end.clone();
            ValueSet::new([hull], false)
        }
        _ => exact,
    }
}
