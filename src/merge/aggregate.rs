//! Aggregate functions, each of which folds one column of a key's versions as Java's does.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, StringViewArray, UInt32Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::i256;

use super::collections;
use crate::error::{Error, Result};
use crate::format::{DataField, Datum, TypeKind};
use crate::metadata::TableSchema;
use crate::metadata::options::{OptionValue, choice};

choice!(Function {
    Sum = "sum",
    Product = "product",
    Min = "min",
    Max = "max",
    FirstValue = "first_value",
    FirstNonNullValue = "first_non_null_value" | "first_not_null_value",
    LastValue = "last_value",
    LastNonNullValue = "last_non_null_value",
    ListAgg = "listagg",
    BoolAnd = "bool_and",
    BoolOr = "bool_or",
    Collect = "collect",
    MergeMap = "merge_map",
});

impl Function {
    /// The function that the options give a column, if any.
    pub fn of(table: &TableSchema, field: &DataField) -> Result<Option<Self>> {
        let own = table.options.of_field::<String>(&field.name, "aggregate-function")?;
        let parse = |name: String| {
            Self::parse(&name).ok_or_else(|| {
                Error::unsupported(format!(
                    "the aggregate function '{name}' of column '{}' is not supported: use {}",
                    field.name,
                    Self::expected()
                ))
            })
        };
        own.or(table.options.default_aggregate_function()?).map(parse).transpose()
    }

    fn accepts(self, kind: &TypeKind) -> bool {
        match self {
            Self::Sum | Self::Product => {
                kind.is_integer() || kind.is_float() || matches!(kind, TypeKind::Decimal { .. })
            }
            Self::Min | Self::Max => !kind.is_nested(),
            Self::ListAgg => kind.is_string(),
            Self::BoolAnd | Self::BoolOr => *kind == TypeKind::Boolean,
            Self::Collect => matches!(kind, TypeKind::Array(_)),
            Self::MergeMap => matches!(kind, TypeKind::Map(..)),
            _ => true,
        }
    }
}

/// What to do to a key's accumulator, with the value in the given row.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    Set(usize),
    Clear,
    Add(usize),
    /// The value comes before all that the accumulator holds.
    AddOlder(usize),
    Retract(usize),
    /// The key is complete.
    End,
}

/// A function, set up for one column.
#[derive(Debug)]
pub struct Aggregate {
    function: Function,
    field: DataField,
    ignore_retract: bool,
    distinct: bool,
    delimiter: String,
}

impl Aggregate {
    pub fn new(table: &TableSchema, field: &DataField, function: Function) -> Result<Self> {
        if !function.accepts(field.kind()) {
            return Err(Error::invalid(format!(
                "column '{}' is {}, which its aggregate function does not take",
                field.name,
                field.kind()
            )));
        }
        let (options, name) = (&table.options, &field.name);
        Ok(Self {
            function,
            field: field.clone(),
            ignore_retract: options.of_field(name, "ignore-retract")?.unwrap_or(false),
            distinct: options.of_field(name, "distinct")?.unwrap_or(false),
            delimiter: options.of_field(name, "list-agg-delimiter")?.unwrap_or_else(|| ",".into()),
        })
    }

    pub fn check_retractable(&self) -> Result<()> {
        use Function::*;
        match self.function {
            Sum | Product | LastValue | LastNonNullValue | Collect | MergeMap => Ok(()),
            _ if self.ignore_retract => Ok(()),
            _ => Err(Error::invalid(format!(
                "the aggregate function of column '{0}' cannot take back a value: set \
                 'fields.{0}.ignore-retract' = 'true'",
                self.field.name
            ))),
        }
    }

    /// Folds a column whose steps only set and clear.
    pub fn replay(values: &dyn Array, steps: impl Iterator<Item = Step>) -> Result<ArrayRef> {
        let keep = |held, _| Ok(held);
        take_rows(values, run(steps, |row| Ok(Some(row as u32)), keep, keep)?)
    }

    /// One value for each [`Step::End`].
    pub fn fold(&self, values: &dyn Array, steps: impl Iterator<Item = Step>) -> Result<ArrayRef> {
        let mut steps: Vec<_> = steps.collect();
        steps.retain(|step| !self.ignore_retract || !matches!(step, Step::Retract(_)));
        if steps.iter().any(|step| matches!(step, Step::Retract(_))) {
            self.check_retractable()?;
        }
        match self.function {
            Function::Sum | Function::Product => self.arithmetic(values, steps),
            Function::ListAgg => self.concatenate(values.as_string_view(), steps),
            Function::Collect => collections::collect(values.as_list(), steps, self.distinct),
            Function::MergeMap => collections::merge_map(values.as_map(), steps),
            _ => self.choose(values, steps),
        }
    }

    /// The functions whose result is one of their inputs, so that they fold row numbers.
    fn choose(&self, values: &dyn Array, steps: Vec<Step>) -> Result<ArrayRef> {
        use Function::*;
        let compare = make_comparator(values, values, SortOptions::default())?;
        let counts_nulls = matches!(self.function, FirstValue | LastValue);
        let load = |row| Ok((counts_nulls || values.is_valid(row)).then_some(row as u32));
        let keep_unless = |held: Option<u32>, new: Option<u32>, worse: Ordering| match (held, new) {
            (Some(a), Some(b)) if compare(a as usize, b as usize) == worse => new,
            _ => held.or(new),
        };
        let add = |held: Option<u32>, new: Option<u32>| {
            Ok(match self.function {
                Min | BoolAnd => keep_unless(held, new, Ordering::Greater),
                Max | BoolOr => keep_unless(held, new, Ordering::Less),
                FirstValue | FirstNonNullValue => held.or(new),
                _ => new.or(held),
            })
        };
        let retract = |held: Option<u32>, old: Option<u32>| Ok(held.filter(|_| old.is_none()));
        take_rows(values, run(steps, load, add, retract)?)
    }

    fn arithmetic(&self, values: &dyn Array, steps: Vec<Step>) -> Result<ArrayRef> {
        let kind = self.field.kind();
        let apply = |operator, a: &Datum, b: &Datum| {
            calculate(kind, a, operator, b).map(Some).ok_or_else(|| {
                Error::invalid(format!(
                    "aggregating column '{}' gives a value that {kind} cannot hold: change the \
                     column to a wider type",
                    self.field.name
                ))
            })
        };
        let is_sum = self.function == Function::Sum;
        let add = |held, new| match (held, new) {
            (Some(a), Some(b)) => apply(if is_sum { '+' } else { '*' }, &a, &b),
            (held, new) => Ok(held.or(new)),
        };
        let retract = |held, old| match (held, old) {
            (Some(a), Some(b)) => apply(if is_sum { '-' } else { '/' }, &a, &b),
            (None, Some(b)) if is_sum => apply('-', &Datum::Null, &b),
            (held, _) => Ok(held),
        };
        let load = |row| Ok(Some(Datum::at(values, row)?).filter(|value| !value.is_null()));
        let results = run(steps, load, add, retract)?;
        Datum::to_array(kind, results.iter().map(|value| value.as_ref().unwrap_or(&Datum::Null)))
    }

    fn concatenate(&self, values: &StringViewArray, steps: Vec<Step>) -> Result<ArrayRef> {
        let delimiter = self.delimiter.as_str();
        let has_text = |text: &String| !text.trim().is_empty();
        let add = |held: Option<String>, new: Option<String>| {
            let Some(new) = new.filter(has_text) else { return Ok(held) };
            let Some(mut list) = held.filter(has_text) else { return Ok(Some(new)) };
            if !self.distinct {
                return Ok(Some(list + delimiter + &new));
            }
            for item in new.split(delimiter).filter(|item| !item.trim().is_empty()) {
                if !list.split(delimiter).any(|present| present == item) {
                    list.extend([delimiter, item]);
                }
            }
            Ok(Some(list))
        };
        let load = |row| Ok(values.is_valid(row).then(|| values.value(row).to_owned()));
        Ok(Arc::new(StringViewArray::from_iter(run(steps, load, add, |held, _| Ok(held))?)))
    }
}

/// Carries out the steps on accumulators of any type. `None` is NULL.
pub(super) fn run<V>(
    steps: impl IntoIterator<Item = Step>,
    load: impl Fn(usize) -> Result<Option<V>>,
    add: impl Fn(Option<V>, Option<V>) -> Result<Option<V>>,
    retract: impl Fn(Option<V>, Option<V>) -> Result<Option<V>>,
) -> Result<Vec<Option<V>>> {
    let (mut results, mut held) = (Vec::new(), None);
    for step in steps {
        held = match step {
            Step::Set(row) => load(row)?,
            Step::Clear => None,
            Step::Add(row) => add(held, load(row)?)?,
            Step::AddOlder(row) => add(load(row)?, held)?,
            Step::Retract(row) => retract(held, load(row)?)?,
            Step::End => {
                results.push(held);
                None
            }
        };
    }
    Ok(results)
}

fn take_rows(values: &dyn Array, rows: Vec<Option<u32>>) -> Result<ArrayRef> {
    Ok(take(values, &UInt32Array::from(rows), None)?)
}

/// `a` and `b` combined, or `None` if the type cannot hold the result. A null `a` is zero.
fn calculate(kind: &TypeKind, a: &Datum, operator: char, b: &Datum) -> Option<Datum> {
    if let Some(b) = b.as_float() {
        let a = a.as_float().unwrap_or(-0.0);
        let result = match operator {
            '+' => a + b,
            '-' => a - b,
            '*' => a * b,
            _ => a / b,
        };
        return Some(Datum::float(if *kind == TypeKind::Float {
            result as f32 as f64
        } else {
            result
        }));
    }
    let wide = |value: &Datum| {
        i256::from_i128(value.as_decimal().or(value.as_int().map(i128::from)).unwrap_or(0))
    };
    let ten_to = |power: u8| i256::from_i128(10_i128.pow(power.into()));
    let (a, b) = (wide(a), wide(b));
    if let TypeKind::Decimal { precision, scale } = *kind {
        let result = match operator {
            '+' => a.checked_add(b),
            '-' => a.checked_sub(b),
            '*' => divide_half_up(a.checked_mul(b)?, ten_to(scale)),
            _ => divide_half_up(a.checked_mul(ten_to(scale))?, b),
        };
        let fits = |n: &i256| n.wrapping_abs() < ten_to(precision);
        return result.filter(fits)?.to_i128().map(Datum::Decimal);
    }
    let result = match operator {
        '+' => a.checked_add(b),
        '-' => a.checked_sub(b),
        '*' => a.checked_mul(b),
        _ => a.checked_div(b),
    };
    let result = i64::try_from(result?.to_i128()?).ok()?;
    let fits = match kind {
        TypeKind::TinyInt => i8::try_from(result).is_ok(),
        TypeKind::SmallInt => i16::try_from(result).is_ok(),
        TypeKind::Int => i32::try_from(result).is_ok(),
        _ => true,
    };
    fits.then_some(Datum::Int(result))
}

fn divide_half_up(dividend: i256, divisor: i256) -> Option<i256> {
    let two = i256::from_i128(2);
    let half = divisor.wrapping_abs().checked_div(two)?.checked_mul(dividend.signum())?;
    dividend.checked_add(half)?.checked_div(divisor)
}
