//! Reads a `MERGE`'s source first, if it is small, to learn which part of the target it can reach.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, TableType, ident,
};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use itertools::Itertools;

use crate::error::Result;
use crate::format::{DataField, Datum};
use crate::merge::{batch_bytes, release_unused};
use crate::read::with_canonical_nans;
use crate::scan::{Cut, Predicate, ValueSet};
use crate::table::Table;

const MAX_BYTES: usize = 128 << 20;
/// More keys than this are spread over every page anyway, so only their range is used.
const MAX_POINTS: usize = 4096;

/// The source, now in memory if it fits, and a predicate that every target row that it matches meets.
pub async fn hold(
    state: &SessionState,
    table: &Table,
    target: &TableReference,
    on: &Expr,
    source: LogicalPlan,
) -> Result<(LogicalPlan, Predicate)> {
    let limit =
        table.environment().memory_limit().map_or(MAX_BYTES, |limit| MAX_BYTES.min(limit / 8));
    let reservation = table.reservation("MergeSource");
    let mut stream = execute_stream(state.create_physical_plan(&source).await?, state.task_ctx())?;
    // Positional names, since a source that joins may have one name twice.
    let fields = stream
        .schema()
        .fields()
        .iter()
        .enumerate()
        .map(|(i, f)| f.as_ref().clone().with_name(i.to_string()))
        .collect::<Fields>();
    let (schema, mut batches) = (Arc::new(Schema::new(fields)), Vec::new());
    while let Some(batch) = stream.try_next().await? {
        let batch = release_unused(&batch)?;
        if reservation.try_grow(batch_bytes(&batch)).is_err() || reservation.size() > limit {
            return Ok((source, Predicate::TRUE));
        }
        batches.push(RecordBatch::try_new(Arc::clone(&schema), batch.columns().to_vec())?);
    }

    let mut terms = Vec::new();
    for (field, value) in equalities(table, target, on, source.schema()) {
        let value = state.create_physical_expr(
            value.cast_to(&field.kind().to_arrow(), source.schema())?,
            source.schema(),
        )?;
        let values = batches.iter().map(|batch| {
            Datum::all(&with_canonical_nans(value.evaluate(batch)?.into_array(batch.num_rows())?))
        });
        // A value that the column cannot hold matches nothing, which the join will find too.
        terms.extend(
            values
                .flatten_ok()
                .try_collect()
                .map(|values| Predicate::column(field.id, reach(values))),
        );
    }
    let names = source.schema().iter().enumerate().map(|(i, (qualifier, field))| {
        ident(i.to_string()).alias_qualified(qualifier.cloned(), field.name())
    });
    let held = provider_as_source(Arc::new(Held { schema, batches, _reservation: reservation }));
    Ok((
        LogicalPlanBuilder::scan("merge_source", held, None)?.project(names)?.build()?,
        Predicate::and(terms),
    ))
}

/// Whether a plan reads a source that is held in memory, and so is small enough to hash.
pub fn is_held(plan: &LogicalPlan) -> Result<bool> {
    let is_held = |node: &LogicalPlan| matches!(node, LogicalPlan::TableScan(scan) if source_as_provider(&scan.source).is_ok_and(|p| p.is::<Held>()));
    Ok(plan.exists(|node| Ok(is_held(node)))?)
}

/// Each `target.column = <expression over the source>` that `on` requires, where the two sides
/// are equal only if they are equal in the column's own type.
fn equalities<'a>(
    table: &'a Table,
    target: &TableReference,
    on: &Expr,
    source: &DFSchema,
) -> Vec<(&'a DataField, Expr)> {
    let pair = |mut column: &Expr, value: &Expr| {
        let compared_as = value.get_type(source).ok().filter(|_| !value.is_volatile())?;
        if let Expr::Cast(cast) = column {
            column = &cast.expr;
        }
        let column =
            column.try_as_col().filter(|column| column.relation.as_ref() == Some(target))?;
        let field = table.schema().fields.iter().find(|field| field.name == column.name)?;
        let other = crate::format::TypeKind::from_arrow(&compared_as).ok()?;
        let is_exact = field.kind().to_arrow() == compared_as
            || field.kind().is_integer() && other.is_integer()
            || field.kind().is_string() && other.is_string();
        let is_plain = !value
            .exists(|e| Ok(matches!(e, Expr::ScalarSubquery(_) | Expr::ScalarFunction(_))))
            .ok()?;
        (is_exact
            && is_plain
            && !field.kind().is_nested()
            && value.column_refs().iter().all(|c| source.has_column(c)))
        .then(|| (field, value.clone()))
    };
    let pairs = split_conjunction(on).into_iter().filter_map(|term| match term {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            let keeps_type = |side: &Expr, other: &Expr| match side {
                Expr::Cast(cast) => other.get_type(source).is_ok_and(|t| {
                    t == *cast.field.data_type() && (t.is_integer() || t.is_string())
                }),
                _ => true,
            };
            [(left, right), (right, left)]
                .into_iter()
                .filter(|(a, b)| keeps_type(a, b))
                .find_map(|(a, b)| pair(a, b))
        }
        _ => None,
    });
    pairs.collect()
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

/// A source's rows, charged to the memory pool.
#[derive(Debug)]
struct Held {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    _reservation: MemoryReservation,
}

#[async_trait]
impl TableProvider for Held {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(MemorySourceConfig::try_new_exec(
            std::slice::from_ref(&self.batches),
            self.schema(),
            projection.cloned(),
        )?)
    }
}
