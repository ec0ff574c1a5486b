//! Refuses a `ROW` value with a field that its column lacks, or with too few that have no names.
//!
//! DataFusion casts rows by name, and would drop the value of a misspelt field in silence.

use datafusion::arrow::datatypes::DataType::{self, FixedSizeList, LargeList, List, Map, Struct};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan};
use headwater_base::{Error, Result};
use itertools::Itertools;

use crate::sql::corrections::goes_by_position;

/// `rows` ends in the projection that casts to the table's columns, or in one over `VALUES`.
pub fn check_rows(rows: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Projection(projection) = rows else { return Ok(()) };
    if let LogicalPlan::Values(values) = projection.input.as_ref() {
        let no_columns = DFSchema::empty();
        values.values.iter().flatten().try_for_each(|cell| check_value(cell, &no_columns))?;
    }
    projection.expr.iter().try_for_each(|expr| check_value(expr, projection.input.schema()))
}

pub fn check_value(value: &Expr, schema: &DFSchema) -> Result<()> {
    match value {
        Expr::Alias(alias) => check_value(&alias.expr, schema),
        Expr::Cast(Cast { expr, field }) if field.data_type().is_nested() => {
            check_types(&expr.get_type(schema)?, field.data_type())
        }
        _ => Ok(()),
    }
}

fn check_types(from: &DataType, to: &DataType) -> Result<()> {
    match (from, to) {
        (Struct(from), Struct(to)) if goes_by_position(from, to) => {
            if from.len() != to.len() {
                let known = to.iter().map(|field| field.name()).join(", ");
                return Err(Error::invalid(format!(
                    "a ROW has {} values: give one for each of its fields, {known}",
                    from.len()
                )));
            }
            let mut pairs = from.iter().zip(to.iter());
            pairs.try_for_each(|(from, to)| check_types(from.data_type(), to.data_type()))
        }
        (Struct(from), Struct(to)) => from.iter().try_for_each(|field| {
            let Some((_, target)) = to.find(field.name()) else {
                let known = to.iter().map(|field| field.name()).join(", ");
                return Err(Error::invalid(format!(
                    "a ROW has no field '{}': use named_struct(…) with its fields, {known}",
                    field.name()
                )));
            };
            check_types(field.data_type(), target.data_type())
        }),
        (List(from) | LargeList(from) | FixedSizeList(from, _), List(to)) => {
            check_types(from.data_type(), to.data_type())
        }
        // A map's key and value go by position, whatever their names.
        (Map(from, _), Map(to, _)) => match (from.data_type(), to.data_type()) {
            (Struct(from), Struct(to)) => {
                let mut pairs = from.iter().zip(to.iter());
                pairs.try_for_each(|(from, to)| check_types(from.data_type(), to.data_type()))
            }
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
