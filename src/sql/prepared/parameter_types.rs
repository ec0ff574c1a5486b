//! The types of parameters, from what stands around them.
//!
//! DataFusion knows those that are compared. A client that sends bytes must know the others too.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit};
use datafusion::common::DFSchema;
use datafusion::logical_expr::dml::{MergeIntoAction, MergeIntoOp};
use datafusion::logical_expr::expr::{AggregateFunction, Case, ScalarFunction};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, WriteOp,
};
use itertools::Itertools;

use crate::plans::{has_node, has_part, input_schema};
use crate::sql::corrections::EQUALS_ANY;
use crate::sql::parser::position_of;

/// What the parameter of a function is taken for: the first that it accepts.
const GUESSES: [DataType; 3] = [DataType::Utf8, DataType::Float64, DataType::Int64];

/// Functions whose arguments all have one type.
const ALIKE: [&str; 6] = ["coalesce", "greatest", "least", "make_array", "nullif", "nvl"];

pub fn infer(plan: &LogicalPlan, types: &mut [Option<DataType>]) {
    let mut found = Found(types);
    has_node(plan, |node| {
        found.in_node(node);
        let schema = input_schema(node).unwrap_or_else(|_| DFSchema::empty().into());
        for expr in node.expressions() {
            has_part(&expr, |part| {
                found.in_expr(part, &schema);
                false
            });
        }
        false
    });
}

/// What is found first stays, and outer parts are seen first.
struct Found<'a>(&'a mut [Option<DataType>]);

impl Found<'_> {
    fn note(&mut self, expr: &Expr, data_type: Option<DataType>) {
        match expr {
            Expr::Alias(alias) => self.note(&alias.expr, data_type),
            Expr::Placeholder(marker)
                if let Ok(Some(at)) = position_of(&marker.id)
                    && let Some(unknown @ None) = self.0.get_mut(at) =>
            {
                *unknown = data_type.filter(|found| !found.is_null());
            }
            _ => {}
        }
    }

    fn in_node(&mut self, node: &LogicalPlan) {
        match node {
            LogicalPlan::Filter(filter) => self.note(&filter.predicate, Some(DataType::Boolean)),
            LogicalPlan::Limit(limit) => {
                let bounds = limit.skip.iter().chain(&limit.fetch);
                bounds.for_each(|bound| self.note(bound, Some(DataType::Int64)));
            }
            LogicalPlan::Values(rows) => {
                for (cell, field) in
                    rows.values.iter().flat_map(|r| r.iter().zip(rows.schema.fields()))
                {
                    self.note(cell, Some(field.data_type().clone()));
                }
            }
            LogicalPlan::Dml(write) => {
                let target = write.target.schema();
                let type_of =
                    |name: &str| Some(target.field_with_name(name).ok()?.data_type().clone());
                for value in write.input.expressions() {
                    let stored = type_of(&value.qualified_name().1);
                    self.note(selected(&write.input, &value).unwrap_or(&value), stored);
                }
                if let WriteOp::MergeInto(merge) = &write.op {
                    self.in_merge(merge, &type_of);
                }
            }
            _ => {}
        }
    }

    fn in_merge(&mut self, merge: &MergeIntoOp, type_of: &dyn Fn(&str) -> Option<DataType>) {
        for clause in &merge.clauses {
            match &clause.action {
                MergeIntoAction::Update(set) => {
                    set.iter().for_each(|(column, value)| self.note(value, type_of(column)));
                }
                MergeIntoAction::Insert { columns, values } => {
                    let pairs = columns.iter().zip(values);
                    pairs.for_each(|(column, value)| self.note(value, type_of(column)));
                }
                MergeIntoAction::Delete => {}
            }
        }
    }

    fn in_expr(&mut self, expr: &Expr, schema: &DFSchema) {
        let type_of = |expr: &Expr| match expr {
            Expr::Placeholder(_) => None,
            other => other.get_type(schema).ok().filter(|own| !own.is_null()),
        };
        match expr {
            Expr::Placeholder(marker) => {
                self.note(expr, marker.field.as_ref().map(|field| field.data_type().clone()));
            }
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                self.note(expr, Some(field.data_type().clone()));
            }
            Expr::Not(operand) => self.note(operand, Some(DataType::Boolean)),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                self.note(left, type_of(right).map(|other| beside(*op, other)));
                self.note(right, type_of(left).map(|other| beside(*op, other)));
            }
            Expr::Case(Case { expr: operand, when_then_expr, else_expr }) => {
                let tested = operand.as_deref().map_or(Some(DataType::Boolean), type_of);
                when_then_expr.iter().for_each(|(when, _)| self.note(when, tested.clone()));
                let results = when_then_expr.iter().map(|(_, then)| then).chain(else_expr);
                let common = results.clone().find_map(|result| type_of(result));
                results.for_each(|result| self.note(result, common.clone()));
            }
            Expr::ScalarFunction(ScalarFunction { func, args }) => match (func.name(), &args[..]) {
                (EQUALS_ANY | "array_has", [array, item]) => {
                    self.note(array, type_of(item).map(|item| DataType::new_list(item, true)));
                    if let Some(DataType::List(items)) = type_of(array) {
                        self.note(item, Some(items.data_type().clone()));
                    }
                }
                (name, _) if ALIKE.contains(&name) => {
                    let common = args.iter().find_map(type_of);
                    args.iter().for_each(|argument| self.note(argument, common.clone()));
                }
                _ => self
                    .in_call(args, type_of, |fields| fields_with_udf(fields, func.as_ref()).ok()),
            },
            Expr::AggregateFunction(AggregateFunction { func, params }) => {
                self.in_call(&params.args, type_of, |f| fields_with_udf(f, func.as_ref()).ok());
            }
            _ => {}
        }
    }

    /// `coerce` gives the types that a function makes of its arguments, if it takes them.
    fn in_call(
        &mut self,
        arguments: &[Expr],
        type_of: impl Fn(&Expr) -> Option<DataType>,
        coerce: impl Fn(&[FieldRef]) -> Option<Vec<FieldRef>>,
    ) {
        if !arguments.iter().any(|argument| matches!(argument, Expr::Placeholder(_))) {
            return;
        }
        let with = |guess: DataType| {
            let field = |own| Field::new("", type_of(own).unwrap_or(guess.clone()), true).into();
            coerce(&arguments.iter().map(field).collect_vec())
        };
        let Some(fields) = GUESSES.into_iter().find_map(with) else { return };
        for (argument, field) in arguments.iter().zip(fields) {
            self.note(argument, Some(field.data_type().clone()));
        }
    }
}

/// What an `INSERT … SELECT` has selected for a column, of which `rows` has this `value`.
fn selected<'a>(rows: &'a LogicalPlan, value: &Expr) -> Option<&'a Expr> {
    let [LogicalPlan::Projection(query)] = rows.inputs()[..] else { return None };
    let column = match value.clone().unalias() {
        Expr::Cast(cast) => *cast.expr,
        other => other,
    };
    query.expr.get(query.schema.maybe_index_of_column(column.try_as_col()?)?)
}

/// The type of an operand whose other one has the type `other`.
fn beside(operator: Operator, other: DataType) -> DataType {
    match (operator, other) {
        (Operator::Plus, DataType::Date32) => DataType::Int64,
        (Operator::Plus, DataType::Timestamp(..)) => DataType::Interval(IntervalUnit::MonthDayNano),
        (Operator::Multiply | Operator::Divide, DataType::Interval(_)) => DataType::Float64,
        (Operator::StringConcat, other) if !other.is_nested() => DataType::Utf8,
        (_, other) => other,
    }
}
