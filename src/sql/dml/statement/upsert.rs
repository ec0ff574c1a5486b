//! `INSERT … ON CONFLICT`, as a `MERGE` of the new rows by the table's key.

use datafusion::common::Column;
use datafusion::logical_expr::dml::{MergeIntoClauseKind, MergeIntoOp};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, WriteOp, binary_expr, lit,
};
use datafusion::sql::sqlparser::ast::{self, ConflictTarget, OnConflictAction, TableFactor};
use headwater_base::{Error, Result};
use headwater_core::operation::identity;
use headwater_core::table::Table;
use headwater_spec::DataField;
use itertools::Itertools;

use super::assignments::Assignments;
use super::merge::{Action, Clause};
use super::target::{Returning, Target, alone, relation};
use super::{Planning, Slots};
use crate::provider::Repeats;
use crate::sql::corrections::for_own_expressions;

/// The name of the rows that were to be inserted.
const EXCLUDED: &str = "excluded";

impl Planning<'_> {
    /// `rows` has the table's columns.
    pub(super) async fn upsert(
        &self,
        mut target: Target,
        rows: LogicalPlan,
        conflict: ast::OnConflict,
        returning: Option<Returning>,
    ) -> Result<LogicalPlan> {
        let table = target.table("ON CONFLICT")?.clone();
        self.check_key(&table, conflict.conflict_target).map_err(|error| table.context(error))?;
        let source = LogicalPlanBuilder::from(rows).alias(EXCLUDED)?.build()?;
        let action = Action::Insert(Assignments::ByName);
        let mut clauses =
            vec![Clause { kind: MergeIntoClauseKind::NotMatched, condition: None, action }];
        let mut planned = Vec::new();
        match conflict.action {
            OnConflictAction::DoNothing => target.clauses.repeats = Repeats::LeftOut,
            OnConflictAction::DoUpdate(update) => {
                let mut slots = Slots::default();
                let set =
                    Assignments::of_set(update.assignments, &target, self.names(), &mut slots)?;
                let condition = update.selection.map(|condition| slots.add(condition));
                clauses.push(Clause {
                    kind: MergeIntoClauseKind::Matched,
                    condition,
                    action: Action::Update(set),
                });
                planned = self.fill_with_excluded(slots, &target).await?;
            }
        }
        let clauses = clauses
            .into_iter()
            .map(|c| c.planned(&target, &planned, source.schema()))
            .try_collect()?;
        let same = |field: &DataField| {
            let equals =
                if field.data_type.nullable { Operator::IsNotDistinctFrom } else { Operator::Eq };
            binary_expr(
                target.column(&field.name),
                equals,
                Column::new(Some(EXCLUDED), &field.name).into(),
            )
        };
        let on = conjunction(identity(table.schema())?.iter().map(same)).unwrap_or(lit(false));
        (target.clauses.is_upsert, target.clauses.statement) =
            (true, self.label.or(Some("INSERT")));
        self.finish(
            target,
            WriteOp::MergeInto(MergeIntoOp { on, clauses }.into()),
            source,
            returning,
        )
        .await
    }

    fn check_key(&self, table: &Table, named: Option<ConflictTarget>) -> Result<()> {
        let key = &table.schema().primary_keys;
        let is_key = match named {
            _ if key.is_empty() => {
                return Err(Error::invalid(
                    "ON CONFLICT needs a PRIMARY KEY, and it has none: use MERGE INTO",
                ));
            }
            Some(ConflictTarget::Columns(columns)) => columns
                .iter()
                .map(|name| self.names().of(name))
                .sorted()
                .eq(key.iter().cloned().sorted()),
            Some(ConflictTarget::OnConstraint(_)) => false,
            None => true,
        };
        let refusal =
            || format!("only its PRIMARY KEY is unique: write ON CONFLICT ({})", key.join(", "));
        if is_key { Ok(()) } else { Err(Error::invalid(refusal())) }
    }

    /// The table stands in for the new rows, which have its columns. A bare name is the old row's.
    async fn fill_with_excluded(&self, mut slots: Slots, target: &Target) -> Result<Vec<Expr>> {
        let TableFactor::Table { name, .. } = &target.relation.relation else {
            return Err(Error::internal("a target is no table"));
        };
        let (names, own) = (self.names(), target.qualifier.table());
        let is_column = |name: &ast::Ident| target.field(&names.of(name)).is_ok();
        let is_table = |name: &ast::Ident| [own, EXCLUDED].contains(&names.of(name).as_str());
        for_own_expressions(&mut slots.0, |expr| {
            let path = match expr {
                ast::Expr::Identifier(name) if is_column(name) => vec![name.clone()],
                ast::Expr::CompoundIdentifier(path)
                    if path.first().is_some_and(|n| is_column(n) && !is_table(n)) =>
                {
                    path.clone()
                }
                _ => return,
            };
            *expr = ast::Expr::CompoundIdentifier(
                [vec![ast::Ident::with_quote('"', own)], path].concat(),
            );
        });
        let excluded = alone(relation(name.clone(), Some(ast::Ident::new(EXCLUDED))));
        Ok(self.fill_with_source(slots, vec![excluded], target).await?.0)
    }
}
