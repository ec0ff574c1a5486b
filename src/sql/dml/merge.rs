//! `MERGE INTO` as a query: a join, then the first clause that applies to each joined row.

use datafusion::common::{JoinType, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::{
    MergeIntoAction, MergeIntoClause, MergeIntoClauseKind, MergeIntoOp,
};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use headwater_base::Result;
use headwater_core::operation::{Action, Edits};
use headwater_core::realtime::TableView;
use headwater_core::scan::Predicate;
use headwater_core::table::Table;
use headwater_spec::DataField;
use itertools::Itertools;

use super::edit_rows::{self, deleted, null, old};
use super::{merge_source, row_fields};
use crate::plans::columns;
use crate::provider::{Reads, default_value};
use crate::sql::corrections::assigned;

/// Columns that are NULL where an outer join found no partner on their side.
const IN_SOURCE: &str = "__paimon_in_source";
const IN_TARGET: &str = "__paimon_in_target";
const CLAUSE: &str = "__paimon_clause";

pub fn edits(merge: &MergeIntoOp) -> Edits {
    Edits {
        actions: merge.clauses.iter().map(action).unique_by(|action| *action as i8).collect(),
        may_repeat: true,
    }
}

fn action(clause: &MergeIntoClause) -> Action {
    match clause.action {
        MergeIntoAction::Insert { .. } => Action::Insert,
        MergeIntoAction::Update(_) => Action::Update,
        MergeIntoAction::Delete => Action::Delete,
    }
}

/// Whether the rows that a clause is for are in the source, and in the target.
fn sides(clause: &MergeIntoClause) -> (bool, bool) {
    match clause.kind {
        MergeIntoClauseKind::Matched => (true, true),
        MergeIntoClauseKind::NotMatched | MergeIntoClauseKind::NotMatchedByTarget => (true, false),
        MergeIntoClauseKind::NotMatchedBySource => (false, true),
    }
}

pub async fn query(
    state: &SessionState,
    table: &TableView,
    reads: &Reads,
    name: TableReference,
    merge: MergeIntoOp,
    source: LogicalPlan,
) -> Result<LogicalPlan> {
    let edits = edits(&merge);
    let MergeIntoOp { on, clauses } = merge;
    let needs = |wanted| clauses.iter().any(|clause| sides(clause) == wanted);
    let (source, reach) = merge_source::read_ahead(state, table, &name, &on, source).await?;
    let (join, within) = match (needs((true, false)), needs((false, true))) {
        (false, false) => (JoinType::Inner, reach),
        (true, false) => (JoinType::Left, reach),
        (false, true) => (JoinType::Right, Predicate::TRUE),
        (true, true) => (JoinType::Full, Predicate::TRUE),
    };
    let target = with_column(edit_rows::target(table, reads, name, within)?, lit(true), IN_TARGET)?;
    let joined =
        with_column(source.into(), lit(true), IN_SOURCE)?.join_on(target.build()?, join, [on])?;

    let applies = |clause: &MergeIntoClause| {
        let side =
            |name, present| if present { ident(name).is_not_null() } else { ident(name).is_null() };
        let (in_source, in_target) = sides(clause);
        let is_for_row = side(IN_SOURCE, in_source).and(side(IN_TARGET, in_target));
        clause.predicate.iter().cloned().fold(is_for_row, Expr::and)
    };
    let first_clause = case(None, clauses.iter().map(applies).zip((0_i32..).map(lit)));
    let rows =
        with_column(joined, first_clause, CLAUSE)?.filter(ident(CLAUSE).is_not_null())?.build()?;

    let by_clause = |values: Vec<Expr>| match values.iter().all_equal_value() {
        Ok(only) => only.clone(),
        Err(_) => case(Some(ident(CLAUSE)), (0_i32..).map(lit).zip(values)),
    };
    let column = |(position, field): (usize, &DataField)| {
        let values = clauses.iter().map(|clause| {
            let new = value(table, clause, position)?;
            let new = assigned(new, field);
            row_fields::check_value(&new, rows.schema()).map_err(|error| table.context(error))?;
            Ok(new)
        });
        values.collect::<Result<_>>().map(by_clause)
    };
    let new = table.schema().fields.iter().enumerate().map(column).try_collect()?;
    let actions = by_clause(clauses.iter().map(|clause| lit(action(clause) as i8)).collect());
    edit_rows::project(table, &edits, rows, new, actions)
}

/// What a clause makes of the column at `position`.
fn value(table: &Table, clause: &MergeIntoClause, position: usize) -> Result<Expr> {
    let field = &table.schema().fields[position];
    match &clause.action {
        MergeIntoAction::Delete => deleted(table, field),
        MergeIntoAction::Update(assignments) => {
            let assigned = assignments.iter().find(|(name, _)| *name == field.name);
            Ok(assigned.map_or_else(|| old(field), |(_, value)| value.clone()))
        }
        MergeIntoAction::Insert { columns, values } => {
            let index = match columns.is_empty() {
                true => Some(position),
                false => columns.iter().position(|name| *name == field.name),
            };
            let given = index.and_then(|index| values.get(index).cloned());
            given.or_else(|| default_value(field)).map_or_else(|| null(field), Ok)
        }
    }
}

fn case(subject: Option<Expr>, branches: impl Iterator<Item = (Expr, Expr)>) -> Expr {
    let branches = branches.map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Expr::Case(Case::new(subject.map(Box::new), branches, None))
}

fn with_column(plan: LogicalPlanBuilder, value: Expr, name: &str) -> Result<LogicalPlanBuilder> {
    let all = [columns(plan.plan()), vec![value.alias(name)]].concat();
    Ok(plan.project(all)?)
}
