//! Aggregate functions, each of which folds one column of a key's versions as Java's does.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use headwater_base::{Error, Result};
use headwater_spec::options::OptionValue;
use headwater_spec::{DataField, Datum, TableSchema, TypeKind, choice};

use super::steps::{Step, run};
use super::{Total, collections};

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

    pub fn total(&self) -> Option<Total> {
        match self.function {
            Function::Sum | Function::Product => {
                Total::new(&self.field, self.function == Function::Product)
            }
            _ => None,
        }
    }

    /// Whether retractions alone give a value, if the column is `NOT NULL`.
    pub fn has_value_from_retractions(&self) -> bool {
        use Function::*;
        self.function == ListAgg
            || matches!(self.function, Sum | LastValue | LastNonNullValue) && !self.ignore_retract
    }

    pub fn alters_lone_value(&self) -> bool {
        self.function == Function::ListAgg || self.function == Function::Collect && self.distinct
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
            _ if let Some(total) = self.total() => total.fold(values, steps),
            Function::Sum | Function::Product => self.float_arithmetic(values, steps),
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
        let retract = |held: Option<u32>, old: Option<u32>| match self.field.data_type.nullable {
            true => Ok(held.filter(|_| old.is_none())),
            // The `+U` that follows a `-U` may come with a later commit.
            false => Ok(held.or(old)),
        };
        take_rows(values, run(steps, load, add, retract)?)
    }

    fn float_arithmetic(&self, values: &dyn Array, steps: Vec<Step>) -> Result<ArrayRef> {
        let (kind, is_sum) = (self.field.kind(), self.function == Function::Sum);
        let rounded = |x: f64| Some(if *kind == TypeKind::Float { x as f32 as f64 } else { x });
        let add = |held: Option<f64>, new| match (held, new) {
            (Some(a), Some(b)) => Ok(rounded(if is_sum { a + b } else { a * b })),
            _ => Ok(held.or(new)),
        };
        let retract = |held: Option<f64>, old| match (held, old) {
            (Some(a), Some(b)) => Ok(rounded(if is_sum { a - b } else { a / b })),
            (None, Some(b)) if is_sum => Ok(rounded(-0.0 - b)),
            _ => Ok(held),
        };
        let results = run(steps, |row| Ok(Datum::at(values, row)?.as_float()), add, retract)?;
        let results: Vec<_> = results.iter().map(|x| x.map_or(Datum::Null, Datum::float)).collect();
        Datum::to_array(kind, &results)
    }

    fn concatenate(&self, values: &StringViewArray, steps: Vec<Step>) -> Result<ArrayRef> {
        /// A list, and its items once they were needed.
        type List = (String, Option<HashSet<String>>);
        let delimiter = self.delimiter.as_str();
        let has_text = |(text, _): &List| !text.trim_start().is_empty();
        let add = |held: Option<List>, new: Option<List>| {
            let Some(new) = new.filter(has_text) else { return Ok(held) };
            let Some((mut list, items)) = held.filter(has_text) else { return Ok(Some(new)) };
            if !self.distinct {
                return Ok(Some((list + delimiter + &new.0, None)));
            }
            let mut items =
                items.unwrap_or_else(|| list.split(delimiter).map(Into::into).collect());
            for item in new.0.split(delimiter).filter(|item| !item.trim().is_empty()) {
                if items.insert(item.into()) {
                    list.extend([delimiter, item]);
                }
            }
            Ok(Some((list, Some(items))))
        };
        let load = |row| Ok(values.is_valid(row).then(|| (values.value(row).to_owned(), None)));
        let lists = run(steps, load, add, |held, _| Ok(held))?.into_iter();
        let nothing = || (!self.field.data_type.nullable).then(String::new);
        let lists = lists.map(|list| list.map(|(text, _)| text).or_else(nothing));
        Ok(Arc::new(StringViewArray::from_iter(lists)))
    }
}

fn take_rows(values: &dyn Array, rows: Vec<Option<u32>>) -> Result<ArrayRef> {
    Ok(take(values, &UInt32Array::from(rows), None)?)
}
