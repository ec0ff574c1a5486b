//! `MERGE INTO` as a query: a join, then the first clause that applies to each joined row.

use datafusion::common::{JoinType, TableReference};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::dml::{
    MergeIntoAction, MergeIntoClause, MergeIntoClauseKind, MergeIntoOp,
};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use headwater_base::Result;
use headwater_core::operation::{Action, Edits, identity};
use headwater_core::read::row_id_fields;
use headwater_core::realtime::TableView;
use headwater_core::scan::Predicate;
use headwater_spec::DataField;
use itertools::Itertools;

use super::edit_rows::{self, deleted, null, old};
use super::row_fields;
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
        inserts_once: false,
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

pub struct Merge<'a> {
    pub table: &'a TableView,
    pub reads: &'a Reads,
    /// What the statement calls the table.
    pub name: &'a TableReference,
    pub op: &'a MergeIntoOp,
    /// Every row of the table that the source matches meets it.
    pub reach: Predicate,
    /// Whether a row that has several partners keeps only one.
    pub changes_once: bool,
    /// Whether the values of deleted rows are wanted.
    pub keeps_deleted: bool,
}

impl Merge<'_> {
    pub fn query(&self, source: LogicalPlan) -> Result<LogicalPlan> {
        let Self { table, reads, op: MergeIntoOp { on, clauses }, .. } = *self;
        let (name, reach) = (self.name.clone(), self.reach.clone());
        let needs = |wanted| clauses.iter().any(|clause| sides(clause) == wanted);
        let (join, within) = match (needs((true, false)), needs((false, true))) {
            (false, false) => (JoinType::Inner, reach),
            (true, false) => (JoinType::Left, reach),
            (false, true) => (JoinType::Right, Predicate::TRUE),
            (true, true) => (JoinType::Full, Predicate::TRUE),
        };
        let target =
            with_column(edit_rows::target(table, reads, name, within)?, lit(true), IN_TARGET)?;
        let joined = with_column(source.into(), lit(true), IN_SOURCE)?.join_on(
            target.build()?,
            join,
            [on.clone()],
        )?;

        let applies = |clause: &MergeIntoClause| {
            let side = |name, present| {
                if present { ident(name).is_not_null() } else { ident(name).is_null() }
            };
            let (in_source, in_target) = sides(clause);
            let is_for_row = side(IN_SOURCE, in_source).and(side(IN_TARGET, in_target));
            clause.predicate.iter().cloned().fold(is_for_row, Expr::and)
        };
        let first_clause = case(None, clauses.iter().map(applies).zip((0_i32..).map(lit)));
        let mut rows =
            with_column(joined, first_clause, CLAUSE)?.filter(ident(CLAUSE).is_not_null())?;
        if self.changes_once {
            let row = if table.schema().has_primary_key() {
                identity(table.schema())?
            } else {
                row_id_fields().into()
            };
            rows = first_of_each(rows, row.iter().map(old).collect(), None)?;
        }
        let rows = rows.build()?;

        let by_clause = |values: Vec<Expr>| match values.iter().all_equal_value() {
            Ok(only) => only.clone(),
            Err(_) => case(Some(ident(CLAUSE)), (0_i32..).map(lit).zip(values)),
        };
        let column = |(position, field): (usize, &DataField)| {
            let values = clauses.iter().map(|clause| {
                let new = self.value(clause, position)?;
                let new = assigned(new, field);
                row_fields::check_value(&new, rows.schema())
                    .map_err(|error| table.context(error))?;
                Ok(new)
            });
            values.collect::<Result<_>>().map(by_clause)
        };
        let new = table.schema().fields.iter().enumerate().map(column).try_collect()?;
        let actions = by_clause(clauses.iter().map(|clause| lit(action(clause) as i8)).collect());
        edit_rows::project(table, &edits(self.op), rows, new, actions)
    }

    /// What a clause makes of the column at `position`.
    fn value(&self, clause: &MergeIntoClause, position: usize) -> Result<Expr> {
        let field = &self.table.schema().fields[position];
        match &clause.action {
            MergeIntoAction::Delete => deleted(self.table, field, self.keeps_deleted),
            MergeIntoAction::Update(assignments) => {
                let assigned = assignments.iter().find(|(name, _)| *name == field.name);
                Ok(assigned.map_or_else(|| old(field), |(_, value)| value.clone()))
            }
            MergeIntoAction::Insert { columns, values } => {
                let index = match columns.is_empty() {
                    true => Some(position),
                    false => columns.iter().position(|name| *name == field.name),
                };
                match index.and_then(|index| values.get(index)) {
                    Some(given) => Ok(given.clone()),
                    None => default_value(self.table, field)?.map_or_else(|| null(field), Ok),
                }
            }
        }
    }
}

/// One row for each value of `key`: the least by `order`, or else any.
pub fn first_of_each(
    rows: LogicalPlanBuilder,
    key: Vec<Expr>,
    order: Option<Expr>,
) -> Result<LogicalPlanBuilder> {
    const NUMBER: &str = "__paimon_number";
    let mut number = row_number().partition_by(key);
    if let Some(value) = order {
        number = number.order_by(vec![value.sort(true, false)]);
    }
    Ok(rows.window([number.build()?.alias(NUMBER)])?.filter(ident(NUMBER).eq(lit(1_u64)))?)
}

fn case(subject: Option<Expr>, branches: impl Iterator<Item = (Expr, Expr)>) -> Expr {
    let branches = branches.map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Expr::Case(Case::new(subject.map(Box::new), branches, None))
}

fn with_column(plan: LogicalPlanBuilder, value: Expr, name: &str) -> Result<LogicalPlanBuilder> {
    let all = [columns(plan.plan()), vec![value.alias(name)]].concat();
    Ok(plan.project(all)?)
}
