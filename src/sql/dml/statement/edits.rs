//! `UPDATE` and `DELETE`. With `FROM` or `USING`, each is a `MERGE` of one clause.

use datafusion::common::DFSchema;
use datafusion::logical_expr::dml::{MergeIntoClauseKind, MergeIntoOp};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, WriteOp, lit,
};
use datafusion::sql::sqlparser::ast;
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::assignments::Assignments;
use super::merge::{Action, Clause};
use super::target::Target;
use super::{Planning, Slots, refuse};
use crate::plans::{has_part, is_subquery, project};
use crate::provider::Repeats;

/// What finds the rows, and what is given back of them.
struct Rows {
    others: Vec<ast::TableWithJoins>,
    condition: Option<ast::Expr>,
    returning: Option<Vec<ast::SelectItem>>,
}

impl Planning<'_> {
    pub(super) async fn update(&self, update: ast::Update) -> Result<LogicalPlan> {
        use ast::UpdateTableFromKind::{AfterSet, BeforeSet};
        if !update.table.joins.is_empty() {
            return Err(Error::unsupported("UPDATE with JOIN is not supported: use UPDATE … FROM"));
        }
        refuse(
            update.limit.is_some() || !update.order_by.is_empty(),
            "ORDER BY or LIMIT in UPDATE",
        )?;
        refuse(update.or.is_some() || update.output.is_some(), "OR or OUTPUT in UPDATE")?;
        let (target, mut slots) = (self.target(update.table.relation).await?, Slots::default());
        let set = Assignments::of_set(update.assignments, &target, self.names(), &mut slots)?;
        let others = update.from.map_or(Vec::new(), |(AfterSet(from) | BeforeSet(from))| from);
        if !others.is_empty() {
            let rows = Rows { others, condition: update.selection, returning: update.returning };
            return self.joined(target, "UPDATE", Action::Update(set), slots, rows).await;
        }

        let (planned, rows) =
            self.fill(slots, vec![target.relation.clone()], update.selection).await?;
        let new = set.values(&target, &planned, &DFSchema::empty())?;
        let column = |name: String| {
            let value = match new.iter().find(|(column, _)| *column == name) {
                Some((_, value)) => {
                    value.clone().cast_to(target.field(&name)?.data_type(), rows.schema())?
                }
                None => target.column(&name),
            };
            Result::<_>::Ok(value.alias(name))
        };
        let columns: Vec<_> = target.columns().into_iter().map(column).try_collect()?;
        let returning = target.returning(update.returning, &[]);
        self.finish(target, WriteOp::Update, project(rows, columns)?, returning).await
    }

    pub(super) async fn delete(&self, delete: ast::Delete) -> Result<LogicalPlan> {
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
            delete.from;
        let only = from.into_iter().exactly_one().ok();
        let Some(only) = only.filter(|only| only.joins.is_empty() && delete.tables.is_empty())
        else {
            return Err(Error::unsupported("DELETE takes one table: name the others after USING"));
        };
        refuse(
            !delete.order_by.is_empty() || delete.output.is_some(),
            "ORDER BY or OUTPUT in DELETE",
        )?;
        let (target, mut slots) = (self.target(only.relation).await?, Slots::default());
        if let Some(others) = delete.using {
            refuse(delete.limit.is_some(), "LIMIT in DELETE … USING")?;
            let rows = Rows { others, condition: delete.selection, returning: delete.returning };
            return self.joined(target, "DELETE", Action::Delete, slots, rows).await;
        }

        let limit = delete.limit.map(|limit| slots.add(limit));
        let (planned, mut rows) =
            self.fill(slots, vec![target.relation.clone()], delete.selection).await?;
        if let Some(slot) = limit {
            rows = LogicalPlanBuilder::from(rows)
                .limit_by_expr(None, Some(planned[slot].clone()))?
                .build()?;
        }
        let returning = target.returning(delete.returning, &[]);
        self.finish(target, WriteOp::Delete, rows, returning).await
    }

    /// As in PostgreSQL, a row that has several partners changes once, by any one of them.
    async fn joined(
        &self,
        mut target: Target,
        label: &'static str,
        action: Action,
        mut slots: Slots,
        Rows { others, condition, returning }: Rows,
    ) -> Result<LogicalPlan> {
        target.table("a write that joins")?;
        (target.clauses.statement, target.clauses.repeats) = (Some(label), Repeats::LeftOut);
        let (condition, returning) =
            (condition.map(|c| slots.add(c)), target.returning(returning, &others));
        let (planned, source) = self.fill_with_source(slots, others, &target).await?;
        let clause = Clause { kind: MergeIntoClauseKind::Matched, condition: None, action };
        let mut clause = clause.planned(&target, &planned, source.schema())?;

        let (mut of_source, mut of_join, mut last) = (Vec::new(), Vec::new(), Vec::new());
        for term in
            condition.into_iter().flat_map(|slot| split_conjunction_owned(planned[slot].clone()))
        {
            let is_in_source =
                |term: &Expr| term.column_refs().iter().all(|c| source.schema().has_column(c));
            match term {
                term if has_part(&term, is_subquery) || term.is_volatile() => last.push(term),
                // The source is read first, and may be a cross join without these.
                term if is_in_source(&term) => of_source.push(term),
                term => of_join.push(term),
            }
        }
        clause.predicate = conjunction(last);
        let source = conjunction(of_source)
            .into_iter()
            .try_fold(source.into(), LogicalPlanBuilder::filter)?;
        let merge =
            MergeIntoOp { on: conjunction(of_join).unwrap_or(lit(true)), clauses: vec![clause] };
        self.finish(target, WriteOp::MergeInto(merge.into()), source.build()?, returning).await
    }
}
