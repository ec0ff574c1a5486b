//! `RETURNING`. Its values are worked out beside the written rows, so one that fails writes nothing.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{
    DmlStatement, EmptyRelation, Expr, LogicalPlan, Projection, WriteOp,
};
use headwater_base::{Error, Result};
use headwater_core::table::Table;
use itertools::Itertools;

use super::insert_rows::without_spare_digits;
use crate::plans::{columns, numbered, project, provider_of};
use crate::provider::PaimonTable;
use crate::sql::corrections::with_final_types;

/// The write that a plan is, and what it returns of each row instead of their count.
pub fn split(plan: &LogicalPlan) -> Option<(&DmlStatement, &PaimonTable, Option<&[Expr]>)> {
    let (write, returning) = match plan {
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            (input.as_ref(), Some(&expr[..]))
        }
        other => (other, None),
    };
    let LogicalPlan::Dml(write) = write else { return None };
    let target: &PaimonTable = provider_of(&write.target)?;
    (target.clauses.returns_rows == returning.is_some()).then_some((write, target, returning))
}

/// The columns that come back, named by their positions.
pub fn schema(write: &DmlStatement, values: &[Expr], options: &ConfigOptions) -> Result<SchemaRef> {
    let mut schema =
        DFSchema::try_from_qualified_schema(write.table_name.clone(), &write.target.schema())?;
    if matches!(write.op, WriteOp::MergeInto(_))
        && write.output_schema.fields().len() > schema.fields().len()
    {
        schema =
            schema.join(with_final_types(LogicalPlan::clone(&write.input), options)?.schema())?;
    }
    let rows =
        LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: schema.into() });
    Ok(numbered(with_final_types(project(rows, values.to_vec())?, options)?.schema().as_arrow()))
}

/// `rows` is a projection that begins with the table's columns as they are written. This one ends
/// in `values`.
pub fn append(
    rows: LogicalPlan,
    table: &Table,
    write: &DmlStatement,
    values: &[Expr],
) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(Projection { mut expr, input, .. }) = rows else {
        return Err(Error::internal("a write's rows are no projection"));
    };
    let (width, own) = (expr.len(), Some(write.table_name.clone()));
    for (value, field) in expr.iter_mut().zip(&table.schema().fields) {
        let stored = without_spare_digits(std::mem::take(value).unalias(), field);
        *value = stored.alias_qualified(own.clone(), &field.name);
    }
    let of_source =
        write.output_schema.columns().into_iter().filter(|column| column.relation != own);
    let rows = Arc::new(project(input, expr.into_iter().chain(of_source.map(Expr::Column)))?);
    let named = |(position, value): (usize, &Expr)| {
        value.clone().unalias().alias(format!("__paimon_returned_{position}"))
    };
    let written = columns(&rows).into_iter().take(width);
    Ok(project(rows, written.chain(values.iter().enumerate().map(named)).collect_vec())?)
}
