//! Turns DataFusion's expressions into predicates.

use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::scalar::ScalarValue;
use headwater_spec::{DataField, Datum, TypeKind};

use super::value_set::Cut;
use super::{Predicate, ValueSet};

type Expr = Arc<dyn PhysicalExpr>;

/// The function that takes the spaces off the end of a `CHAR`.
pub const UNPADDED_NAME: &str = "unpadded";
/// With more spaces than this, the spellings of a `CHAR` are a range and not a list.
const MAX_LISTED_SPACES: usize = 64;

impl Predicate {
    /// A predicate that holds wherever `expr`, over a batch of `fields`, is true.
    pub fn from_expr(expr: &Expr, fields: &[DataField]) -> Self {
        Translator { fields }.rows_where(expr, true)
    }
}

struct Translator<'a> {
    fields: &'a [DataField],
}

impl Translator<'_> {
    /// Holds wherever `expr` is `outcome`. A NULL is neither, so NOT merely flips the outcome.
    fn rows_where(&self, expr: &Expr, outcome: bool) -> Predicate {
        self.translate(expr, outcome).unwrap_or(Predicate::TRUE)
    }

    fn translate(&self, expr: &Expr, outcome: bool) -> Option<Predicate> {
        if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            return self.binary(binary, outcome);
        }
        if let Some(not) = expr.downcast_ref::<NotExpr>() {
            return self.translate(not.arg(), !outcome);
        }
        if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            return self.is_null(test.arg(), outcome);
        }
        if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            return self.is_null(test.arg(), !outcome);
        }
        if let Some(list) = expr.downcast_ref::<InListExpr>() {
            return self.in_list(list, outcome != list.negated());
        }
        if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let matches = outcome != like.negated() && !like.case_insensitive();
            return self.starts_with(like.expr(), like.pattern(), b"%_\\").filter(|_| matches);
        }
        if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>()
            && let ("starts_with", [text, prefix], true) = (call.name(), call.args(), outcome)
        {
            return self.starts_with(text, prefix, b"");
        }
        if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            // A partitioned join's dynamic filter has a branch for each partition.
            let branches =
                case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr());
            return Some(Predicate::or(branches.map(|branch| self.rows_where(branch, outcome))));
        }
        if let Some(ScalarValue::Boolean(value)) = expr.downcast_ref().map(Literal::value) {
            return (*value != Some(outcome)).then_some(Predicate::FALSE);
        }
        let flag = self.column(expr).filter(|field| *field.kind() == TypeKind::Boolean)?;
        Some(Predicate::column(flag.id, ValueSet::equal_to([Datum::Int(outcome.into())])))
    }

    fn binary(&self, binary: &BinaryExpr, outcome: bool) -> Option<Predicate> {
        let (left, right, operator) = (binary.left(), binary.right(), *binary.op());
        if let Operator::And | Operator::Or = operator {
            let sides = [self.rows_where(left, outcome), self.rows_where(right, outcome)];
            let both = (operator == Operator::And) == outcome;
            return Some(if both { Predicate::and(sides) } else { Predicate::or(sides) });
        }
        let operator = if outcome { operator } else { operator.negate()? };
        if let Some((field, length)) = self.unpadded(left) {
            let value = literal(right, field)?;
            let values = match operator {
                Operator::Eq => with_any_padding(&value, length),
                Operator::Gt | Operator::GtEq => comparison(operator, value),
                _ => None,
            };
            return Some(Predicate::column(field.id, values?));
        }
        let (field, operator, value) = match self.operand(left) {
            Some(field) => (field, operator, right),
            None => (self.operand(right)?, operator.swap()?, left),
        };
        let values = match literal(value, field) {
            Some(value) if !value.as_float().is_some_and(f64::is_nan) => {
                comparison(operator, value)
            }
            _ => loose_comparison(operator, nearest(value, field)?),
        };
        Some(Predicate::column(field.id, values?))
    }

    fn is_null(&self, argument: &Expr, outcome: bool) -> Option<Predicate> {
        let values = if outcome { ValueSet::NULL } else { ValueSet::NULL.complement() };
        Some(Predicate::column(self.column(argument)?.id, values))
    }

    fn in_list(&self, list: &InListExpr, is_member: bool) -> Option<Predicate> {
        if let Some((field, length)) = self.unpadded(list.expr()).filter(|_| is_member) {
            let each =
                list.list().iter().map(|item| with_any_padding(&literal(item, field)?, length));
            let values = ValueSet::union(each.collect::<Option<Vec<_>>>()?);
            return Some(Predicate::column(field.id, values));
        }
        let field = self.operand(list.expr())?;
        let each = |value: fn(&Expr, &DataField) -> Option<Datum>| {
            list.list().iter().map(|item| value(item, field)).collect::<Option<Vec<_>>>()
        };
        let values = match (is_member, each(literal)) {
            (true, exact) => ValueSet::equal_to(exact.or_else(|| each(nearest))?),
            (false, Some(values)) if values.iter().any(Datum::is_null) => ValueSet::equal_to([]),
            (false, Some(values)) if !field.kind().is_float() => {
                ValueSet::equal_to(values).complement()
            }
            (false, _) if list.is_empty() => return None,
            (false, _) => ValueSet::NULL.complement(),
        };
        Some(Predicate::column(field.id, values))
    }

    /// The strings that start with the part of `pattern` before any wildcard.
    fn starts_with(&self, text: &Expr, pattern: &Expr, wildcards: &[u8]) -> Option<Predicate> {
        let field = self.column(text).or_else(|| Some(self.unpadded(text)?.0));
        let field = field.filter(|field| field.kind().is_string())?;
        let pattern = literal(pattern, field)?;
        let prefix = pattern.as_bytes()?.split(|byte| wildcards.contains(byte)).next()?;
        let mut successor: Vec<char> = str::from_utf8(prefix).ok()?.chars().collect();
        let raised = std::iter::from_fn(|| successor.pop()).find_map(|c| (c..=char::MAX).nth(1));
        let end = raised.map_or(Cut::Top, |last| {
            Cut::below(Datum::bytes(successor.into_iter().chain([last]).collect::<String>()))
        });
        Some(Predicate::column(field.id, ValueSet::between(Cut::below(Datum::bytes(prefix)), end)))
    }

    /// A bare scalar column.
    fn column(&self, expr: &Expr) -> Option<&DataField> {
        let field = self.fields.get(expr.downcast_ref::<Column>()?.index())?;
        (!field.kind().is_nested()).then_some(field)
    }

    /// A column that is compared without the spaces at its end, and its greatest length.
    fn unpadded(&self, expr: &Expr) -> Option<(&DataField, usize)> {
        let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
        let field = self.column(call.args().first().filter(|_| call.name() == UNPADDED_NAME)?)?;
        let (TypeKind::Char(length) | TypeKind::VarChar(length)) = field.kind() else {
            return None;
        };
        Some((field, *length as usize))
    }

    /// A column that is bare, or under a cast that keeps its values apart and in order.
    fn operand(&self, expr: &Expr) -> Option<&DataField> {
        use ArrowType::*;
        let Some(cast) = expr.downcast_ref::<CastExpr>() else { return self.column(expr) };
        let field = self.column(cast.expr())?;
        let widens = match (field.kind().to_arrow(), cast.cast_type()) {
            (Int8 | Int16 | Int32, Int64 | Float64) | (Float32, Float64) => true,
            (Decimal128(_, scale), Decimal128(_, finer)) => scale <= *finer,
            (Int8 | Int16 | Int32 | Int64, Decimal128(..)) => true,
            (Date32, Timestamp(_, zone)) => zone.as_deref().is_none_or(|zone| zone == "UTC"),
            (Timestamp(unit, zone), Timestamp(finer, other)) => {
                unit <= *finer && zone.is_some() == other.is_some()
            }
            _ => false,
        };
        widens.then_some(field)
    }
}

/// The values of at most `length` characters that are `text` and then only spaces.
fn with_any_padding(text: &Datum, length: usize) -> Option<ValueSet> {
    let text = str::from_utf8(text.as_bytes()?).ok()?;
    let padded = |spaces: usize| Datum::bytes(format!("{text}{}", " ".repeat(spaces)));
    Some(match length.saturating_sub(text.chars().count()) {
        spaces @ ..=MAX_LISTED_SPACES => ValueSet::equal_to((0..=spaces).map(padded)),
        // `!` follows the space.
        _ => ValueSet::between(Cut::below(padded(0)), Cut::below(Datum::bytes(format!("{text}!")))),
    })
}

/// A literal of the column's own type.
fn literal(expr: &Expr, field: &DataField) -> Option<Datum> {
    let value = expr.downcast_ref::<Literal>()?.value();
    let fits = match value.data_type() {
        ArrowType::Utf8 | ArrowType::Utf8View => field.kind().is_string(),
        other => other == field.kind().to_arrow(),
    };
    Datum::at(&value.to_array().ok().filter(|_| fits)?, 0).ok()
}

/// A literal rounded to the column's type, so that no value of the column lies between the two.
fn nearest(expr: &Expr, field: &DataField) -> Option<Datum> {
    let value = expr.downcast_ref::<Literal>()?.value();
    let rounded = value.cast_to(&field.kind().to_arrow()).ok()?.to_array().ok()?;
    Datum::at(&rounded, 0).ok().filter(|datum| datum.is_null() == value.is_null())
}

/// What holds whichever way `value` was rounded, or if it is NaN, whose sign DataFusion compares.
fn loose_comparison(operator: Operator, value: Datum) -> Option<ValueSet> {
    use Operator::*;
    let is_nan = value.as_float().is_some_and(f64::is_nan);
    match operator {
        Eq | IsNotDistinctFrom => comparison(operator, value),
        Lt | LtEq if !is_nan => comparison(LtEq, value),
        Gt | GtEq if !is_nan => comparison(GtEq, value),
        NotEq | Lt | LtEq | Gt | GtEq => Some(ValueSet::NULL.complement()),
        _ => None,
    }
}

fn comparison(operator: Operator, value: Datum) -> Option<ValueSet> {
    use Operator::*;
    if value.is_null() {
        return match operator {
            IsNotDistinctFrom => Some(ValueSet::NULL),
            IsDistinctFrom => Some(ValueSet::NULL.complement()),
            Eq | NotEq | Lt | LtEq | Gt | GtEq => Some(ValueSet::equal_to([])),
            _ => None,
        };
    }
    // Whether or not the two zeros count as equal, these ranges hold every match.
    let (low, high) = match value.as_float() {
        Some(0.0) => (Datum::float(-0.0), Datum::float(0.0)),
        _ => (value.clone(), value),
    };
    let less = Cut::Bottom..Cut::below(high.clone());
    let greater = Cut::above(low.clone())..Cut::Top;
    let ranges = match operator {
        Eq | IsNotDistinctFrom => vec![Cut::below(low)..Cut::above(high)],
        NotEq | IsDistinctFrom => vec![less, greater],
        Lt => vec![less],
        Gt => vec![greater],
        LtEq => vec![Cut::Bottom..Cut::above(high)],
        GtEq => vec![Cut::below(low)..Cut::Top],
        _ => return None,
    };
    Some(ValueSet::new(ranges, operator == IsDistinctFrom))
}
