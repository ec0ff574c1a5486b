//! `MERGE INTO`, and the clauses that other statements are spelled in.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::dml::{
    MergeIntoAction, MergeIntoClause, MergeIntoClauseKind, MergeIntoOp,
};
use datafusion::logical_expr::{Expr, LogicalPlan, WriteOp};
use datafusion::sql::sqlparser::ast;
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::assignments::Assignments;
use super::target::{Returning, Target, alone};
use super::{Planning, Slots, refuse};

/// A `WHEN`, whose expressions are in slots.
pub struct Clause {
    pub kind: MergeIntoClauseKind,
    pub condition: Option<usize>,
    pub action: Action,
}

pub enum Action {
    Insert(Assignments),
    Update(Assignments),
    Delete,
}

impl Clause {
    pub fn planned(
        self,
        target: &Target,
        planned: &[Expr],
        source: &DFSchema,
    ) -> Result<MergeIntoClause> {
        let action = match self.action {
            Action::Insert(given) => {
                let (columns, values) = given.values(target, planned, source)?.into_iter().unzip();
                MergeIntoAction::Insert { columns, values }
            }
            Action::Update(set) => MergeIntoAction::Update(set.values(target, planned, source)?),
            Action::Delete => MergeIntoAction::Delete,
        };
        let predicate = self.condition.map(|slot| planned[slot].clone());
        Ok(MergeIntoClause { kind: self.kind, predicate, action })
    }
}

impl Planning<'_> {
    pub(super) async fn merge(&self, merge: ast::Merge) -> Result<LogicalPlan> {
        let (target, mut slots) = (self.target(merge.table.clone()).await?, Slots::default());
        if target.table("MERGE").is_err() {
            return self.plan(ast::Statement::Merge(merge)).await;
        }
        if merge.clauses.is_empty() {
            return Err(Error::invalid("MERGE needs at least one WHEN clause"));
        }
        let (source, on) = (alone(merge.source), slots.add(*merge.on));
        let returning = match merge.output {
            Some(ast::OutputClause::Returning { select_items, .. }) => {
                Some(Returning(select_items, vec![source.clone(), target.relation.clone()]))
            }
            other => refuse(other.is_some(), "OUTPUT").map(|()| None)?,
        };
        let clauses =
            merge.clauses.into_iter().map(|clause| self.clause(clause, &target, &mut slots));
        let clauses: Vec<_> = clauses.try_collect()?;
        let (planned, source) = self.fill_with_source(slots, vec![source], &target).await?;
        let clauses = clauses
            .into_iter()
            .map(|c| c.planned(&target, &planned, source.schema()))
            .try_collect()?;
        let merge = MergeIntoOp { on: planned[on].clone(), clauses };
        self.finish(target, WriteOp::MergeInto(merge.into()), source, returning).await
    }

    fn clause(
        &self,
        clause: ast::MergeClause,
        target: &Target,
        slots: &mut Slots,
    ) -> Result<Clause> {
        use ast::MergeClauseKind as Kind;
        let kind = match clause.clause_kind {
            Kind::Matched => MergeIntoClauseKind::Matched,
            Kind::NotMatched | Kind::NotMatchedByTarget => MergeIntoClauseKind::NotMatched,
            Kind::NotMatchedBySource => MergeIntoClauseKind::NotMatchedBySource,
        };
        let action = match clause.action {
            ast::MergeAction::Delete { .. } => Action::Delete,
            ast::MergeAction::Update(update) => {
                refuse(
                    update.update_predicate.is_some() || update.delete_predicate.is_some(),
                    "WHERE after THEN UPDATE",
                )?;
                Action::Update(Assignments::of_set(
                    update.assignments,
                    target,
                    self.names(),
                    slots,
                )?)
            }
            ast::MergeAction::Insert(insert) => {
                refuse(insert.insert_predicate.is_some(), "WHERE after THEN INSERT")?;
                Action::Insert(Assignments::of_pairs(
                    inserted(insert, target)?,
                    target,
                    self.names(),
                    slots,
                )?)
            }
        };
        Ok(Clause {
            kind,
            condition: clause.predicate.map(|condition| slots.add(condition)),
            action,
        })
    }

    /// The expressions over the rows of `source` and of the target, and the plan of the first.
    pub(super) async fn fill_with_source(
        &self,
        slots: Slots,
        mut source: Vec<ast::TableWithJoins>,
        target: &Target,
    ) -> Result<(Vec<Expr>, LogicalPlan)> {
        source.push(target.relation.clone());
        match self.fill(slots, source, None).await? {
            (planned, LogicalPlan::Join(both)) => Ok((planned, Arc::unwrap_or_clone(both.left))),
            _ => Err(Error::unsupported(
                "this source cannot be joined to the table: put it in a subquery",
            )),
        }
    }
}

fn inserted(
    insert: ast::MergeInsertExpr,
    target: &Target,
) -> Result<Vec<(ast::ObjectName, ast::Expr)>> {
    let row = match insert.kind {
        ast::MergeInsertKind::Values(values) => values.rows.into_iter().exactly_one().ok(),
        ast::MergeInsertKind::Row => None,
    };
    let row =
        row.ok_or_else(|| Error::invalid("THEN INSERT takes one row of VALUES, or *"))?.content;
    let mut columns = insert.columns;
    if columns.is_empty() {
        columns.extend(
            target.columns().into_iter().map(|name| ast::Ident::with_quote('"', name).into()),
        );
    }
    if columns.len() != row.len() {
        let (columns, values) = (columns.len(), row.len());
        return Err(Error::invalid(format!(
            "THEN INSERT has {columns} column(s) but {values} value(s)"
        )));
    }
    Ok(columns.into_iter().zip(row).collect())
}
