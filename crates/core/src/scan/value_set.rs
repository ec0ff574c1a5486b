//! A set of values of one column, as sorted ranges.

use std::ops::Range;

use arrow::array::{Array, AsArray, BooleanArray, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use headwater_base::Result;
use headwater_spec::{ColumnStats, Datum, TypeKind};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A place between values. With these as its ends, every range is half open.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cut {
    Bottom,
    At(Datum, Side),
    Top,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Side {
    Below,
    Above,
}

impl Cut {
    pub fn below(value: Datum) -> Self {
        Self::At(value, Side::Below)
    }

    pub fn above(value: Datum) -> Self {
        Self::At(value, Side::Above)
    }

    /// Whether `value` lies above this cut.
    pub fn precedes(&self, value: &Datum) -> bool {
        match self {
            Self::Bottom => true,
            Self::At(at, Side::Below) => at <= value,
            Self::At(at, Side::Above) => at < value,
            Self::Top => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueSet {
    /// Ascending, with gaps between them.
    ranges: Vec<Range<Cut>>,
    has_null: bool,
}

impl ValueSet {
    pub const NULL: Self = Self { ranges: Vec::new(), has_null: true };

    /// Every value, and NULL.
    pub fn all() -> Self {
        Self::new([Cut::Bottom..Cut::Top], true)
    }

    pub fn new(ranges: impl IntoIterator<Item = Range<Cut>>, has_null: bool) -> Self {
        let ranges = ranges.into_iter().filter(|range| range.start < range.end);
        let mut joined: Vec<Range<Cut>> = Vec::new();
        for range in ranges.sorted_by(|a, b| a.start.cmp(&b.start)) {
            match joined.last_mut() {
                Some(last) if range.end <= last.end => {}
                Some(last) if range.start <= last.end => last.end = range.end,
                _ => joined.push(range),
            }
        }
        Self { ranges: joined, has_null }
    }

    /// The values from one cut up to another, without NULL.
    pub fn between(start: Cut, end: Cut) -> Self {
        Self::new([start..end], false)
    }

    /// This very value, which may be NULL. The two zeros of a float are two values.
    pub fn only(value: Datum) -> Self {
        match value {
            Datum::Null => Self::NULL,
            _ => Self::between(Cut::below(value.clone()), Cut::above(value)),
        }
    }

    /// The values that SQL's `=` finds equal to one of these, which NULL never is.
    pub fn equal_to(values: impl IntoIterator<Item = Datum>) -> Self {
        let span = |value| match value {
            Datum::Float(x) if x.get() == 0.0 => {
                Cut::below(Datum::float(-0.0))..Cut::above(Datum::float(0.0))
            }
            value => Cut::below(value.clone())..Cut::above(value),
        };
        Self::new(values.into_iter().filter(|value| !value.is_null()).map(span), false)
    }

    pub fn ranges(&self) -> &[Range<Cut>] {
        &self.ranges
    }

    pub fn has_null(&self) -> bool {
        self.has_null
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && !self.has_null
    }

    pub fn is_all(&self) -> bool {
        self.has_null && self.ranges == [Cut::Bottom..Cut::Top]
    }

    /// The members, if each range is a single value.
    pub fn points(&self) -> Option<Vec<&Datum>> {
        let points = self.ranges.iter().map(|range| match (&range.start, &range.end) {
            (Cut::At(low, _), Cut::At(high, _)) if low == high => Some(low),
            _ => None,
        });
        points.chain(self.has_null.then_some(Some(&Datum::Null))).collect()
    }

    /// The values that are not in this set, without NULL.
    pub fn complement(&self) -> Self {
        let cuts = self.ranges.iter().flat_map(|range| [range.start.clone(), range.end.clone()]);
        let cuts = std::iter::once(Cut::Bottom).chain(cuts).chain([Cut::Top]);
        Self::new(cuts.tuples().map(|(start, end)| start..end), false)
    }

    pub fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        let (ranges, nulls): (Vec<_>, Vec<_>) =
            sets.into_iter().map(|s| (s.ranges, s.has_null)).unzip();
        Self::new(ranges.into_iter().flatten(), nulls.contains(&true))
    }

    pub fn intersection(sets: impl IntoIterator<Item = Self>) -> Self {
        let (outside, nulls): (Vec<_>, Vec<_>) =
            sets.into_iter().map(|s| (s.complement(), s.has_null)).unzip();
        Self { has_null: !nulls.contains(&false), ..Self::union(outside).complement() }
    }

    pub fn contains(&self, value: &Datum) -> bool {
        if value.is_null() { self.has_null } else { self.overlaps(value, value) }
    }

    /// Whether a member lies from `min` to `max`. A null bound is no bound.
    pub fn overlaps(&self, min: &Datum, max: &Datum) -> bool {
        let first = self.ranges.partition_point(|range| !min.is_null() && range.end.precedes(min));
        self.ranges.get(first).is_some_and(|range| max.is_null() || range.start.precedes(max))
    }

    /// Whether `rows` rows with these statistics may hold a member.
    pub fn may_match(&self, stats: &ColumnStats, rows: i64) -> bool {
        // Writers leave NaN, the greatest float, out of their bounds, or make it both of them.
        let min = Some(&stats.min).filter(|min| !min.as_float().is_some_and(f64::is_nan));
        let max = Some(&stats.max).filter(|max| max.as_float().is_none());
        // Some also record 0.0 as the least of -0.0 and 0.0.
        let negative_zero = Datum::float(-0.0);
        let min = min.map(|min| if min.as_float() == Some(0.0) { &negative_zero } else { min });
        self.has_null && stats.null_count != Some(0)
            || stats.null_count != Some(rows)
                && self.overlaps(min.unwrap_or(&Datum::Null), max.unwrap_or(&Datum::Null))
    }

    /// Which values of a column are members.
    pub fn mask(&self, column: &dyn Array, kind: &TypeKind) -> Result<BooleanBuffer> {
        /// Beyond this many ranges, a search per row beats two kernels per range.
        const FEW: usize = 8;
        let is_int =
            kind.is_integer() || matches!(kind, TypeKind::Date | TypeKind::Timestamp { .. });
        let mask = match self.int_ranges().filter(|_| is_int) {
            Some(ranges) => int_mask(&ranges, column)?,
            None if self.ranges.len() <= FEW => self.mask_by_kernels(column, kind)?,
            None => {
                let rows = 0..column.len();
                return rows.map(|row| Ok(self.contains(&Datum::at(column, row)?))).collect();
            }
        };
        Ok(match column.nulls() {
            Some(valid) if self.has_null => &mask | &!valid.inner(),
            Some(valid) => &mask & valid.inner(),
            None => mask,
        })
    }

    /// The first and last member of each range, if they are integers.
    fn int_ranges(&self) -> Option<Vec<(i64, i64)>> {
        let next_above = |cut: &Cut| match cut {
            Cut::Bottom => Some(i128::from(i64::MIN)),
            Cut::At(value, side) => {
                Some(i128::from(value.as_int()?) + i128::from(*side == Side::Above))
            }
            Cut::Top => Some(i128::from(i64::MAX) + 1),
        };
        let ends =
            self.ranges.iter().map(|range| next_above(&range.start).zip(next_above(&range.end)));
        let filled =
            ends.collect::<Option<Vec<_>>>()?.into_iter().filter(|(start, end)| start < end);
        Some(filled.map(|(start, end)| (start as i64, (end - 1) as i64)).collect())
    }

    fn mask_by_kernels(&self, column: &dyn Array, kind: &TypeKind) -> Result<BooleanBuffer> {
        let above = |cut: &Cut| -> Result<BooleanBuffer> {
            let (value, side) = match cut {
                Cut::Bottom => return Ok(BooleanBuffer::new_set(column.len())),
                Cut::Top => return Ok(BooleanBuffer::new_unset(column.len())),
                Cut::At(value, side) => (Scalar::new(Datum::to_array(kind, [value])?), side),
            };
            let compare = if *side == Side::Below { cmp::gt_eq } else { cmp::gt };
            Ok(BooleanArray::into_parts(compare(&column, &value)?).0)
        };
        let mut mask = BooleanBuffer::new_unset(column.len());
        for range in &self.ranges {
            mask = &mask | &(&above(&range.start)? & &!&above(&range.end)?);
        }
        Ok(mask)
    }
}

/// Which values lie in one of these ascending ranges, whose ends are included.
fn int_mask(ranges: &[(i64, i64)], column: &dyn Array) -> Result<BooleanBuffer> {
    let ints = cast(column, &ArrowType::Int64)?;
    let ints = ints.as_primitive::<Int64Type>().values();
    let is_in =
        |(first, last): &(i64, i64), n: i64| n.wrapping_sub(*first) as u64 <= last.abs_diff(*first);
    Ok(match ranges {
        [only] => BooleanBuffer::collect_bool(ints.len(), |row| is_in(only, ints[row])),
        _ => BooleanBuffer::collect_bool(ints.len(), |row| {
            let next = ranges.partition_point(|(_, last)| *last < ints[row]);
            ranges.get(next).is_some_and(|range| is_in(range, ints[row]))
        }),
    })
}
