//! Under an `INSERT`, reads a file's text as the type of the table's column.
//!
//! A cast of the guessed type would store `1.50` in a string as `1.5`, and take `45376` for a day.
//! So the scan gains a [checked](super::checked) copy of the column in the table's type, which is
//! handed up to the `INSERT`. The rest of the query still sees the column as it was guessed.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Column, Result};
use datafusion::datasource::listing::{ListingTable, ListingTableConfig};
use datafusion::datasource::{TableProvider, provider_as_source};
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableScan, Union, WriteOp,
};
use itertools::Itertools;

use super::{TextFormat, checked};
use crate::plans::{columns, map_inputs, map_writes, project, provider_of};
use crate::provider::PaimonTable;

/// It must run before any rule that rewrites an `INSERT` or its casts.
pub fn assign_file_types(plan: LogicalPlan) -> Result<LogicalPlan> {
    map_writes(plan, |mut write| {
        let Some(target) = provider_of::<PaimonTable>(&write.target) else { return Ok(write) };
        let (rows, name) = match write.input.as_ref() {
            LogicalPlan::SubqueryAlias(new) if target.clauses.is_upsert => {
                (&new.input, Some(new.alias.clone()))
            }
            _ if matches!(write.op, WriteOp::Insert(_)) => (&write.input, None),
            _ => return Ok(write),
        };
        if let LogicalPlan::Projection(rows) = rows.as_ref()
            && let Some(rows) = assigned(rows, &write.target.schema())?
        {
            write.input =
                name.into_iter().try_fold(rows.into(), LogicalPlanBuilder::alias)?.build()?.into();
        }
        Ok(write)
    })
}

/// `rows` gives the query the table's columns. `None` if no file's text needs another type.
fn assigned(rows: &Projection, table: &Schema) -> Result<Option<LogicalPlan>> {
    let (mut exprs, mut query) = (rows.expr.clone(), None);
    for (number, (expr, field)) in exprs.iter_mut().zip(table.fields()).enumerate() {
        let copy = Duplicate { name: format!("__for_column_{number}"), wanted: field.data_type() };
        if let Expr::Cast(cast) = expr.clone().unalias()
            && let Expr::Column(column) = cast.expr.as_ref()
            && let Some(with_copy) =
                copy.of_column(query.as_ref().unwrap_or(&*rows.input), column)?
        {
            *expr = checked::value(copy.column_in(&with_copy)?).alias(field.name());
            query = Some(with_copy);
        }
    }
    query.map(|query| project(query, exprs)).transpose()
}

/// A column to add to a plan's output.
struct Duplicate<'a> {
    name: String,
    wanted: &'a DataType,
}

impl Duplicate<'_> {
    fn column_in(&self, plan: &LogicalPlan) -> Result<Expr> {
        Ok(plan.schema().qualified_field_with_unqualified_name(&self.name)?.into())
    }

    fn of_column(&self, plan: &LogicalPlan, column: &Column) -> Result<Option<LogicalPlan>> {
        plan.schema().maybe_index_of_column(column).map_or(Ok(None), |index| self.of(plan, index))
    }

    /// The plan with a copy of its column at `index`, if that comes unchanged from text files.
    fn of(&self, plan: &LogicalPlan, index: usize) -> Result<Option<LogicalPlan>> {
        use LogicalPlan as P;
        match plan {
            P::TableScan(scan) => self.of_scan(scan, index),
            P::Projection(projection) => self.of_projection(projection, index),
            P::Union(union) => self.of_union(union, index),
            P::SubqueryAlias(alias) => with_input(plan, 0, self.of(&alias.input, index)?),
            P::Filter(_)
            | P::Sort(_)
            | P::Limit(_)
            | P::Window(_)
            | P::Join(_)
            | P::Distinct(Distinct::All(_)) => {
                let column = Column::from(plan.schema().qualified_field(index));
                let inputs = plan.inputs();
                match inputs.iter().position(|input| input.schema().has_column(&column)) {
                    Some(at) => with_input(plan, at, self.of_column(inputs[at], &column)?),
                    None => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }

    fn of_projection(&self, projection: &Projection, index: usize) -> Result<Option<LogicalPlan>> {
        let expr = projection.expr[index].clone().unalias_nested().data;
        let Expr::Column(column) = expr else { return Ok(None) };
        let Some(input) = self.of_column(&projection.input, &column)? else { return Ok(None) };
        self.after(projection.expr.clone(), input).map(Some)
    }

    fn of_union(&self, union: &Union, index: usize) -> Result<Option<LogicalPlan>> {
        let mut branches = Vec::new();
        for branch in &union.inputs {
            let Some(with_copy) = self.of(branch, index)? else { return Ok(None) };
            branches.push(Arc::new(self.after(columns(branch), with_copy)?));
        }
        Ok(Some(LogicalPlan::Union(Union::try_new_with_loose_types(branches)?)))
    }

    /// Projects `exprs`, and then the copy that `input` has.
    fn after(&self, mut exprs: Vec<Expr>, input: LogicalPlan) -> Result<LogicalPlan> {
        exprs.push(self.column_in(&input)?);
        project(input, exprs)
    }

    fn of_scan(&self, scan: &TableScan, index: usize) -> Result<Option<LogicalPlan>> {
        let is_whole = scan.projection.is_none() && scan.filters.is_empty() && scan.fetch.is_none();
        let table = provider_of::<ListingTable>(&scan.source).filter(|_| is_whole);
        let Some(table) = table else { return Ok(None) };
        let (schema, mut options) = (table.schema(), table.options().clone());
        let in_files = schema.fields().len() - options.table_partition_cols.len();
        let format = options.format.downcast_ref::<TextFormat>();
        // Declared types are no guess, and a partition's value is not in the files.
        let Some(format) = format.filter(|f| index < in_files && !f.files.lock().is_declared)
        else {
            return Ok(None);
        };

        options.format = Arc::new(format.with_copy_of(index));
        let copy = Field::new(&self.name, checked::data_type(self.wanted), true);
        let fields = schema.fields()[..in_files].iter().cloned().chain([copy.into()]);
        let config = ListingTableConfig::new_with_multi_paths(table.table_paths().clone())
            .with_listing_options(options)
            .with_schema(Arc::new(Schema::new(fields.collect_vec())));
        let source = provider_as_source(Arc::new(ListingTable::try_new(config)?));
        LogicalPlanBuilder::scan(scan.table_name.clone(), source, None)?.build().map(Some)
    }
}

/// `plan` with another input at the position `at`, if there is another.
fn with_input(
    plan: &LogicalPlan,
    at: usize,
    mut input: Option<LogicalPlan>,
) -> Result<Option<LogicalPlan>> {
    if input.is_none() {
        return Ok(None);
    }
    let mut positions = 0..;
    let replaced = map_inputs(plan.clone(), |old| {
        Ok(input.take_if(|_| positions.next() == Some(at)).unwrap_or(old))
    });
    replaced?.recompute_schema().map(Some)
}
