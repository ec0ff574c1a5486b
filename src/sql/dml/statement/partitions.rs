//! `PARTITION (day = …)`, in `INSERT`, `TRUNCATE` and `DROP PARTITION`.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use headwater_base::{Error, Result};
use headwater_core::scan::{Predicate, ValueSet};
use headwater_core::table::Table;
use headwater_core::write::check_column;
use headwater_spec::{DataField, Datum};
use itertools::Itertools;

use super::target::relation;
use super::{Planning, refuse};
use crate::provider::PartitionClause;
use crate::sql::corrections::assigned_constant;

/// A partition column with the value that a clause gives it.
pub type Fixed = (DataField, ScalarValue);

impl Planning<'_> {
    pub(super) async fn truncate(&self, mut truncate: ast::Truncate) -> Result<LogicalPlan> {
        let Some(terms) = truncate.partitions.take() else {
            return self.plan(ast::Statement::Truncate(truncate)).await;
        };
        refuse(truncate.table_names.len() != 1, "PARTITION of several tables")?;
        let mut target = self.target(relation(truncate.table_names.remove(0).name, None)).await?;
        let (table, text) = (target.table("PARTITION")?, terms.iter().join(", "));
        let as_row = |term: &ast::Expr| {
            if let ast::Expr::Tuple(row) = term { Some(row.clone()) } else { None }
        };
        let mut predicates = Vec::new();
        for terms in terms.iter().map(as_row).collect::<Option<_>>().unwrap_or(vec![terms]) {
            let (fixed, clause) = self.partition_clause(table, &terms)?;
            if fixed.len() < terms.len().max(1) {
                return Err(Error::invalid(
                    "give each column of PARTITION (…) a value, as in day = '2031-05-06'",
                ));
            }
            predicates.push(clause.predicate);
        }
        target.clauses.partitions =
            Some(PartitionClause { predicate: Predicate::or(predicates), text, is_whole: true });
        self.finish(target, WriteOp::Truncate, LogicalPlanBuilder::empty(false).build()?, None)
            .await
    }

    /// A column without a value takes each row's own.
    pub(super) fn partition_clause(
        &self,
        table: &Table,
        terms: &[ast::Expr],
    ) -> Result<(Vec<Fixed>, PartitionClause)> {
        let fixed = self.fixed_columns(table, terms).map_err(|error| table.context(error))?;
        let is_value = |(field, value): &Fixed| {
            let values = match Datum::at(&check_column(field, &value.to_array()?)?, 0)? {
                Datum::Null => ValueSet::new([], true),
                value => ValueSet::only(value),
            };
            Result::<_>::Ok(Predicate::column(field.id, values))
        };
        let predicate = Predicate::and(fixed.iter().map(is_value).collect::<Result<Vec<_>>>()?);
        let is_whole = fixed.len() == table.schema().partition_keys.len();
        Ok((fixed, PartitionClause { predicate, text: terms.iter().join(", "), is_whole }))
    }

    fn fixed_columns(&self, table: &Table, terms: &[ast::Expr]) -> Result<Vec<Fixed>> {
        let (fields, mut fixed) = (table.schema().partition_fields()?, Vec::<Fixed>::new());
        for term in terms {
            let (column, value) = match term {
                ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                    (&**left, Some(right))
                }
                other => (other, None),
            };
            let is_named = |field: &&DataField| matches!(column, ast::Expr::Identifier(name) if self.names().of(name) == field.name);
            let Some(field) = fields.iter().find(is_named) else {
                return Err(Error::invalid(match &table.schema().partition_keys[..] {
                    [] => "it has no partitions: leave PARTITION (…) out".to_owned(),
                    keys => format!("PARTITION takes {} = a value, not {term}", keys.join(" or ")),
                }));
            };
            if fixed.iter().any(|(earlier, _)| earlier == field) {
                return Err(Error::invalid(format!(
                    "PARTITION names '{}' twice: keep one",
                    field.name
                )));
            }
            if let Some(value) = value {
                let value = self
                    .partition_value(field, value)
                    .map_err(|error| error.in_column(&field.name))?;
                fixed.push((field.clone(), value));
            }
        }
        Ok(fixed)
    }

    fn partition_value(&self, field: &DataField, value: &ast::Expr) -> Result<ScalarValue> {
        let given = self.session.constant(value.clone())?;
        let stored = assigned_constant(
            &Expr::Literal(given.clone(), None),
            field,
            self.state.config_options(),
        );
        // Rounding would reach another partition than the one that is named.
        let is_rounded = |stored: &ScalarValue| {
            given.data_type().is_numeric()
                && stored.cast_to(&given.data_type()).is_ok_and(|back| back != given)
        };
        let stored = stored.transpose()?.filter(|stored| !is_rounded(stored));
        stored.ok_or_else(|| Error::invalid(format!("{value} is no {}", field.kind())))
    }
}
