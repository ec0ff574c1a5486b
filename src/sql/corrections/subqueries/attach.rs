//! Joins subqueries to the rows that they are run for.

use std::sync::Arc;

use datafusion::common::{JoinType, Result, ScalarValue, internal_datafusion_err};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::{bool_or, first_value};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, ident, lit,
    scalar_subquery, when,
};

use super::plans::{filter, join, narrowed};
use super::references::{bound, references};
use super::unfold::{SingleRow, Unfolded, Unfolder};
use super::{ALIAS, Names};
use crate::plans::{
    aggregate, columns, fields_of, has_part, is_subquery, map_parts, project, replace,
    rows_with_fields,
};
use crate::sql::corrections::functions::{HIDDEN, ONLY_ROW};
use crate::sql::corrections::shared::is_random;

/// The rows of a query, with the columns that its subqueries have added so far.
pub struct Outer<'a> {
    pub rows: LogicalPlan,
    original: LogicalPlan,
    names: &'a Names,
    /// The scalar subqueries so far, with their values. `BETWEEN` and `IN` repeat their operand.
    known: Vec<(Arc<LogicalPlan>, Expr)>,
}

/// `EXISTS`, or `value <operator> ANY`, where the value may be a row of several. `IN` and `ALL` are
/// spellings of that.
struct Test {
    rows: Arc<LogicalPlan>,
    compared: Option<(Vec<Expr>, Operator)>,
    is_negated: bool,
}

impl Test {
    fn of(expr: &Expr) -> Option<Self> {
        let (subquery, compared, is_negated) = match expr {
            Expr::Not(inner) => {
                return Self::of(inner).map(|test| Self { is_negated: !test.is_negated, ..test });
            }
            Expr::Exists(Exists { subquery, negated }) => (subquery, None, *negated),
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                (subquery, Some((expr, Operator::Eq)), *negated)
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                match quantifier {
                    SetQuantifier::Any => (subquery, Some((expr, *op)), false),
                    SetQuantifier::All => (subquery, Some((expr, op.negate()?)), true),
                }
            }
            _ => return None,
        };
        let (mut rows, mut values) = (Arc::clone(&subquery.subquery), Vec::new());
        if let Some((value, _)) = compared {
            values = vec![Expr::clone(value)];
            if let Some((own, (input, theirs))) =
                fields_of(value).zip(rows_with_fields(&subquery.subquery))
            {
                let name =
                    |(n, field): (_, &Expr)| field.clone().alias(format!("{ALIAS}field_{n}"));
                let named = theirs.iter().enumerate().map(name);
                (rows, values) = (project(Arc::clone(input), named).ok()?.into(), own.to_vec());
            }
        }
        Some(Self { rows, compared: compared.map(|(_, operator)| (values, operator)), is_negated })
    }
}

impl<'a> Outer<'a> {
    pub fn new(rows: LogicalPlan, names: &'a Names) -> Self {
        Self { original: rows.clone(), rows, names, known: Vec::new() }
    }

    fn unfolder(&self) -> Unfolder<'_> {
        Unfolder { outer: &self.original, names: self.names }
    }

    /// An expression, with columns of the rows in the place of its subqueries.
    pub fn with_values(&mut self, expr: Expr) -> Result<Expr> {
        map_parts(expr, |part| match (&part, Test::of(&part)) {
            (Expr::ScalarSubquery(subquery), _) => self.scalar(&subquery.subquery),
            (_, Some(test)) => self.test(test, false),
            _ => Ok(part),
        })
    }

    /// Drops rows for which `condition` is not true, and returns what is still to be asked of them.
    pub fn keep_where(&mut self, condition: Expr) -> Result<Option<Expr>> {
        let Some(mut test) = Test::of(&condition) else {
            return self.with_values(condition).map(Some);
        };
        for value in test.compared.iter_mut().flat_map(|(values, _)| values) {
            replace(value, |value| self.with_values(value))?;
        }
        Ok(Some(self.test(test, true)?).filter(|rest| *rest != lit(true)))
    }

    fn join(&mut self, Unfolded { rows, conditions, .. }: Unfolded, kind: JoinType) -> Result<()> {
        let conditions =
            conditions.into_iter().map(|condition| bound(condition, self.original.schema()));
        let conditions: Vec<_> = conditions.collect::<Result<_>>()?;
        self.rows = join(std::mem::take(&mut self.rows), rows, kind, conditions)?;
        Ok(())
    }

    /// Whether any row is found. Only rows with the `wanted` answer are kept, if there is one.
    fn any(&mut self, found: Unfolded, wanted: Option<bool>) -> Result<Expr> {
        if let Some(wanted) = wanted {
            self.join(found, if wanted { JoinType::LeftSemi } else { JoinType::LeftAnti })?;
            return Ok(lit(wanted));
        }
        // The mark has the name of the one input that it is about.
        let (schema, values) = (Arc::clone(found.rows.schema()), columns(&found.rows));
        let rows = self.names.renamed(found.rows, values)?;
        let renamed = columns(&rows);
        let rename = |part| match part {
            Expr::Column(column) if let Some(position) = schema.maybe_index_of_column(&column) => {
                Ok(renamed[position].clone())
            }
            other => Ok(other),
        };
        let conditions = found.conditions.into_iter().map(|condition| map_parts(condition, rename));
        let conditions = conditions.collect::<Result<_>>()?;
        self.join(Unfolded { rows, conditions, values: Vec::new() }, JoinType::LeftMark)?;
        let mut all = columns(&self.rows);
        let mark = all.pop().unwrap_or_default();
        // An optimizer that finds no use for the input's columns takes that name away.
        self.with_column(all, mark)
    }

    /// Gives the rows these columns and a new one, which is returned.
    fn with_column(&mut self, kept: Vec<Expr>, value: Expr) -> Result<Expr> {
        let name = self.names.next();
        self.rows =
            project(std::mem::take(&mut self.rows), kept.into_iter().chain([value.alias(&name)]))?;
        Ok(ident(name))
    }

    /// The value of a test. A filter needs to know only where it is true.
    fn test(&mut self, test: Test, is_filter: bool) -> Result<Expr> {
        let Test { rows, mut compared, is_negated } = test;
        for value in compared.iter_mut().flat_map(|(values, _)| values) {
            // A random value is drawn once for all its comparisons.
            if value.is_volatile() {
                replace(value, |value| self.with_column(columns(&self.rows), value))?;
            }
        }
        let (is_constant, wanted) =
            (references(&rows).is_empty(), is_filter.then_some(!is_negated));
        let single = if is_constant { None } else { self.unfolder().single_row(&rows)? };
        let outcome = match (single, compared) {
            (Some(row), compared) => {
                let (is_given, values) = self.single_row(row)?;
                let terms = compared.map(|(own, operator)| comparisons(&own, operator, &values));
                conjunction(is_given.into_iter().chain(terms.into_iter().flatten()))
                    .unwrap_or(lit(true))
            }
            (None, None) if is_constant => {
                let first = LogicalPlanBuilder::from(rows).limit(0, Some(1))?.build()?;
                self.once(first, count_all())?.gt(lit(0_i64))
            }
            (None, None) => self.any(self.unfolder().as_set(&rows)?, wanted)?,
            (None, Some((own, operator))) => {
                let found = self.unfolder().as_set(&rows)?;
                let mut matching = found.clone();
                matching.conditions.extend(comparisons(&own, operator, &found.values));
                let is_true = self.any(matching, wanted)?;
                match wanted {
                    Some(true) => is_true,
                    _ => match self.is_unknown(found, &own, operator, wanted)? {
                        Some(is_unknown) if is_filter => is_true.or(is_unknown),
                        Some(is_unknown) => {
                            is_true.or(is_unknown.and(lit(ScalarValue::Boolean(None))))
                        }
                        None => is_true,
                    },
                }
            }
        };
        Ok(match outcome {
            Expr::Literal(ScalarValue::Boolean(Some(known)), _) => lit(known != is_negated),
            _ if is_negated => !outcome,
            _ => outcome,
        })
    }

    /// Whether the comparison with some row is NULL, given that none is true. `None` if never.
    fn is_unknown(
        &mut self,
        mut found: Unfolded,
        own: &[Expr],
        operator: Operator,
        wanted: Option<bool>,
    ) -> Result<Option<Expr>> {
        let nulls = |value: &Expr, rows: &LogicalPlan| {
            Result::<_>::Ok(value.nullable(rows.schema())?.then(|| value.clone().is_null()))
        };
        let pair = |(own, value)| Ok([nulls(own, &self.rows)?, nulls(value, &found.rows)?]);
        let pairs = own.iter().zip(&found.values).map(pair).collect::<Result<Vec<_>>>()?;
        if pairs.iter().flatten().all(Option::is_none) {
            return Ok(None);
        }
        if let ([[own_null, _]], [value]) = (&pairs[..], &found.values[..])
            && found.conditions.is_empty()
            && !value.contains_outer()
            && references(&found.rows).is_empty()
        {
            // True if there is a NULL, and NULL if there is no row.
            let has_null = self.once(found.rows, bool_or(value.clone().is_null()))?;
            let is_itself =
                own_null.clone().map(|is_null| is_null.and(has_null.clone().is_not_null()));
            return Ok(Some(is_itself.into_iter().fold(has_null.is_true(), Expr::or)));
        }
        let any_null = pairs.iter().flatten().flatten().cloned().reduce(Expr::or);
        if own.len() > 1 {
            let terms = comparisons(own, operator, &found.values).into_iter().zip(pairs);
            let terms = terms.map(|(term, nulls)| nulls.into_iter().flatten().fold(term, Expr::or));
            found.conditions.extend(terms);
        }
        found.conditions.extend(any_null);
        self.any(found, wanted).map(Some)
    }

    /// An aggregate of rows that need no outer row.
    fn once(&self, rows: LogicalPlan, call: Expr) -> Result<Expr> {
        let call = call.unalias().alias(self.names.next());
        Ok(scalar_subquery(aggregate(rows, Vec::new(), vec![call])?.into()))
    }

    /// Whether there is a row, unless there always is, and its values.
    fn single_row(&mut self, row: SingleRow) -> Result<(Option<Expr>, Vec<Expr>)> {
        let SingleRow { found, is_given } = row;
        let outer = Arc::clone(self.original.schema());
        let values =
            found.values.iter().map(|value| bound(value.clone(), &outer)).collect::<Result<_>>()?;
        self.join(found, JoinType::Left)?;
        let is_given = conjunction(is_given).map(|condition| bound(condition.is_true(), &outer));
        Ok((is_given.transpose()?, values))
    }

    fn scalar(&mut self, rows: &Arc<LogicalPlan>) -> Result<Expr> {
        if references(rows).is_empty() {
            // DataFusion forgets that it is NULL if there is no row.
            return Ok(HIDDEN.call([scalar_subquery(Arc::clone(rows))]));
        }
        if let Some((_, value)) = self.known.iter().find(|(known, _)| known == rows) {
            return Ok(value.clone());
        }
        let row = match self.unfolder().single_row(rows)? {
            Some(row) => row,
            None => {
                let value = columns(rows).pop().unwrap_or_default();
                let calls = vec![first_value(value, Vec::new()), count_all()];
                let both = aggregate(Arc::clone(rows), Vec::new(), calls)?;
                let only = ONLY_ROW.call(columns(&both));
                let row = self.unfolder().single_row(&project(both, [only])?)?;
                row.ok_or_else(|| internal_datafusion_err!("an aggregate has no single row"))?
            }
        };
        let (is_given, mut values) = self.single_row(row)?;
        let mut value = values.pop().unwrap_or_default();
        if let Some(is_given) = is_given {
            value = when(is_given, value).end()?;
        }
        if !is_random(rows) {
            self.known.push((Arc::clone(rows), value.clone()));
        }
        Ok(value)
    }
}

fn comparisons(own: &[Expr], operator: Operator, theirs: &[Expr]) -> Vec<Expr> {
    own.iter().zip(theirs).map(|(a, b)| binary_expr(a.clone(), operator, b.clone())).collect()
}

pub fn filtered(input: Arc<LogicalPlan>, condition: Expr, names: &Names) -> Result<LogicalPlan> {
    let wanted = input.schema().columns();
    let (tests, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(condition)
        .into_iter()
        .partition(|term| has_part(term, is_subquery));
    // What ties these rows to a query around them stays on top, where it can be taken out.
    let (mut last, first): (Vec<_>, Vec<_>) =
        plain.into_iter().partition(|term| term.contains_outer() || term.is_volatile());
    let mut outer = Outer::new(filter(Arc::unwrap_or_clone(input), first)?, names);
    for test in tests {
        last.extend(outer.keep_where(test)?);
    }
    narrowed(filter(outer.rows, last)?, wanted)
}
