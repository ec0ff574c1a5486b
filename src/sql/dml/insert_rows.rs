//! Gives an `INSERT`'s rows the types of its table.
//!
//! DataFusion's own casts would cut numbers off, and a failure would name only a type or `column1`.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Values, lit};
use headwater_base::{Error, Result, Subject};
use headwater_core::table::Table;
use headwater_spec::DataField;
use itertools::Itertools;

use super::row_fields;
use crate::plans::columns;
use crate::sql::corrections::{ROUND_DOWN, assigned, assigned_constant};

pub fn assigned_rows(
    table: &Table,
    rows: LogicalPlan,
    options: &ConfigOptions,
) -> Result<LogicalPlan> {
    row_fields::check_rows(&rows).map_err(|error| table.context(error))?;
    let fields = &table.schema().fields;
    let (values, input) = match rows {
        LogicalPlan::Projection(last) if last.expr.len() == fields.len() => {
            (last.expr, Arc::unwrap_or_clone(last.input))
        }
        other => (columns(&other), other),
    };
    let values = values.into_iter().map(Expr::unalias).collect_vec();
    let input = match input {
        LogicalPlan::Values(cells) => {
            let target = |column| {
                fields.get(values.iter().position(|value| value.try_as_col() == Some(&column))?)
            };
            let targets = cells.schema.columns().into_iter().map(target).collect_vec();
            with_assigned_cells(cells, &targets, options).map_err(|error| table.context(error))?
        }
        other => other,
    };
    let column = |(value, field): (Expr, &DataField)| {
        let is_done = matches!((&value, &input), (Expr::Column(_), LogicalPlan::Values(_)));
        let constant = assigned_constant(&value, field, options).and_then(Result::ok);
        match constant {
            Some(constant) => Expr::Literal(constant, None),
            None if is_done => value,
            None => assigned(value, field),
        }
        .alias(&field.name)
    };
    let columns = values.into_iter().zip(fields).map(column).collect_vec();
    Ok(LogicalPlanBuilder::from(input).project(columns)?.build()?)
}

/// An assigned value as it will be read back. The writer drops those digits by itself.
pub fn without_spare_digits(value: Expr, field: &DataField) -> Expr {
    match field.kind().spare_digits() {
        0 => value,
        digits => ROUND_DOWN.call([value, lit(digits)]),
    }
}

/// The rows themselves if they are all literals, which need no planning.
pub fn literal_rows(rows: &LogicalPlan) -> Option<RecordBatch> {
    let LogicalPlan::Projection(projection) = rows else { return None };
    let LogicalPlan::Values(Values { schema, values }) = projection.input.as_ref() else {
        return None;
    };
    let column = |(expr, field): (&Expr, &FieldRef)| {
        let expr = expr.clone().unalias();
        let position = expr.try_as_col().and_then(|column| schema.maybe_index_of_column(column));
        let cell = |row: &Vec<Expr>| position.map_or(&expr, |at| &row[at]).as_literal().cloned();
        let cells: Vec<_> = values.iter().map(cell).collect::<Option<_>>()?;
        Some((field.name().clone(), ScalarValue::iter_to_array(cells).ok()?))
    };
    let columns = projection.expr.iter().zip(projection.schema.fields()).map(column);
    RecordBatch::try_from_iter(columns.collect::<Option<Vec<_>>>()?).ok()
}

/// `targets` has the table's column that each column of `VALUES` goes to.
fn with_assigned_cells(
    Values { schema, mut values }: Values,
    targets: &[Option<&DataField>],
    options: &ConfigOptions,
) -> Result<LogicalPlan> {
    for (number, row) in (1..).zip(&mut values) {
        for (cell, field) in row.iter_mut().zip(targets) {
            let Some(field) = field else { continue };
            let in_cell = |error| {
                let error =
                    Error::from(error).context(format!("column '{}' in row {number}", field.name));
                error.about(Subject::Column, &field.name).into_constraint()
            };
            *cell = match assigned_constant(cell, field, options).transpose().map_err(in_cell)? {
                Some(value) => Expr::Literal(value, None),
                None => assigned(std::mem::take(cell), field),
            };
        }
    }
    let nullable = schema.iter().map(|(table, field)| {
        (table.cloned(), Arc::new(field.as_ref().clone().with_nullable(true)))
    });
    let schema =
        Arc::new(DFSchema::new_with_metadata(nullable.collect(), schema.metadata().clone())?);
    Ok(LogicalPlan::Values(Values { schema, values }))
}
