//! Converts cells or arrays for a column of any type, going down into arrays, maps and rows.
//!
//! The parts of all nested values are converted together, as a column of their own. A bad part
//! makes a bad cell of the value that holds it.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, NullBufferBuilder, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options, filter, is_not_null};
use arrow::datatypes::{DataType, FieldRef, Fields};
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::{BadCell, Converted, Mismatch, Notation, scalar};
use crate::json::{self, Object};
use crate::rows::{Cell, Cells, Values};
use crate::schema::ValueType;
use crate::{DecimalMark, Excerpt, find_name};

/// The outer level of a nested column.
struct Outer {
    /// Which parts belong to each row.
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    bad_cells: Vec<BadCell>,
}

impl Outer {
    /// `split` stores the parts of one value and counts them. If it fails, it stores none.
    fn of(cells: &Cells, mut split: impl FnMut(usize, &str) -> Result<usize, Mismatch>) -> Self {
        let (mut lengths, mut bad_cells) = (Vec::new(), Vec::new());
        let mut nulls = NullBufferBuilder::new(cells.len());
        for (row, cell) in cells.iter().enumerate() {
            let length = cell.has_value().then(|| split(row, &cell.text)).and_then(|outcome| {
                outcome.map_err(|mismatch| bad_cells.push(BadCell::new(row, &cell, mismatch))).ok()
            });
            nulls.append(length.is_some());
            lengths.push(length.unwrap_or(0));
        }
        Self { offsets: OffsetBuffer::from_lengths(lengths), nulls: nulls.finish(), bad_cells }
    }

    /// Takes on the bad cells among the parts. A part that no row shows is of no concern.
    fn inherit(&mut self, bad_cells: Vec<BadCell>, part: &FieldRef) {
        for bad in bad_cells {
            let is_shown = |row: &usize| self.nulls.as_ref().is_none_or(|n| n.is_valid(*row));
            if let Some(row) = self.row_of(bad.row).filter(is_shown) {
                let mismatch = Mismatch::other(bad.mismatch.explain(&ValueType::of(part)));
                self.bad_cells.push(BadCell { row, mismatch, ..bad });
            }
        }
    }

    fn row_of(&self, part: usize) -> Option<usize> {
        let after = self.offsets.partition_point(|offset| *offset as usize <= part);
        after.checked_sub(1).filter(|_| after < self.offsets.len())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Converter {
    pub notation: Notation,
    /// Whether a `ROW` drops the fields that it lacks, instead of refusing the value.
    pub drops_unknown: bool,
}

impl Converter {
    pub fn convert(self, values: &Values, to: &ValueType) -> Result<Converted> {
        match values {
            Values::Cells(cells) => self.cells(cells, to),
            Values::Array(array) => self.array(array, to),
        }
    }

    fn cells(self, cells: &Cells, to: &ValueType) -> Result<Converted> {
        match &to.arrow {
            DataType::List(item) => self.json_lists(cells, item),
            DataType::Map(entries, _) => self.json_maps(cells, entries),
            DataType::Struct(fields) => self.json_rows(cells, fields),
            _ => scalar::convert(cells, to, self.notation),
        }
    }

    /// Arrow's casts round and wrap, so they serve only where nothing can be lost. Other values are
    /// written out and read again as text is.
    fn array(self, array: &ArrayRef, to: &ValueType) -> Result<Converted> {
        use DataType as A;
        let outer =
            |offsets| Outer { offsets, nulls: array.nulls().cloned(), bad_cells: Vec::new() };
        let values = |array: &ArrayRef| Values::Array(array.clone());
        match (array.data_type(), &to.arrow) {
            (from, _) if is_lossless(from, &to.arrow) && !to.has_limit() => {
                Ok(Converted { array: cast(array, &to.arrow)?, bad_cells: Vec::new() })
            }
            _ if let Some(array) = if_unchanged(array, to) => {
                Ok(Converted { array, bad_cells: Vec::new() })
            }
            // Its text would drop the seconds that some old offsets have.
            (A::Timestamp(unit, Some(zone)), A::Timestamp(..)) if **zone != *"UTC" => {
                self.array(&cast(array, &A::Timestamp(*unit, Some("UTC".into())))?, to)
            }
            (A::Dictionary(_, plain), _) => self.array(&cast(array, plain)?, to),
            (A::RunEndEncoded(_, plain), _) => self.array(&cast(array, plain.data_type())?, to),
            (A::Null, _) => {
                let array = new_null_array(&to.arrow, array.len());
                Ok(Converted { array, bad_cells: Vec::new() })
            }
            (A::LargeList(item) | A::FixedSizeList(item, _), _)
            | (A::ListView(item) | A::LargeListView(item), _) => {
                self.array(&cast(array, &A::List(item.clone()))?, to)
            }
            // Some writers do not mark their strings as such.
            (from, to_arrow) if is_binary(from) && to_arrow.is_string() => {
                self.array(&cast(&cast(array, &A::Binary)?, &A::Utf8)?, to)
            }
            (A::List(_), A::List(item)) => {
                let lists = array.as_list::<i32>();
                self.lists(outer(lists.offsets().clone()), &values(lists.values()), item)
            }
            (A::Map(..), A::Map(entries, _)) => {
                let maps = array.as_map();
                let outer = outer(maps.offsets().clone());
                self.maps(outer, [maps.keys(), maps.values()].map(values), entries)
            }
            // As polars has a map.
            (A::List(_), A::Map(entries, _))
                if let lists = array.as_list::<i32>()
                    && let Some(pairs) = lists.values().as_struct_opt()
                    && pairs.column_names() == ["key", "value"] =>
            {
                let pair = [pairs.column(0), pairs.column(1)].map(values);
                self.maps(outer(lists.offsets().clone()), pair, entries)
            }
            (A::Struct(given), A::Struct(fields)) => {
                let names = given.iter().map(|field| field.name().as_str());
                let sources = self.match_fields(names, fields);
                let sources =
                    sources.map_err(|why| Error::invalid(format!("it {}", why.explain(to))))?;
                let part = |source: usize| values(array.as_struct().column(source));
                let parts = sources.into_iter().map(|source| source.map(part)).collect();
                self.rows(outer(OffsetBuffer::from_repeated_length(1, array.len())), parts, fields)
            }
            (from, to_arrow) if from.is_nested() || is_binary(from) && !is_binary(to_arrow) => Err(
                Error::invalid(format!("{} does not convert to {to}", ValueType::holding(from))),
            ),
            _ => self.cells(&Cells::from_array(array)?, to),
        }
    }

    fn json_lists(self, cells: &Cells, item: &FieldRef) -> Result<Converted> {
        let mut items = Cells::default();
        let outer = Outer::of(cells, |_, text| {
            let elements = json::array(text).map_err(|_| Mismatch::other("is not a JSON array"))?;
            elements.iter().for_each(|element| items.push(element));
            Ok(elements.len())
        });
        self.lists(outer, &Values::Cells(items), item)
    }

    fn json_maps(self, cells: &Cells, entries: &FieldRef) -> Result<Converted> {
        let (mut keys, mut values) = (Cells::default(), Cells::default());
        let outer = Outer::of(cells, |_, text| {
            json::each_entry(text, |key, value| {
                keys.push(key);
                values.push(value);
            })
            .ok_or_else(|| {
                Mismatch::other("is not a JSON object, or an array of [key, value] pairs")
            })
        });
        self.maps(outer, [keys, values].map(Values::Cells), entries)
    }

    fn json_rows(self, cells: &Cells, fields: &Fields) -> Result<Converted> {
        let mut parts = vec![Cells::default(); fields.len()];
        let mut outer = Outer::of(cells, |row, text| {
            let object =
                Object::parse(text).map_err(|_| Mismatch::other("is not a JSON object"))?;
            let sources = self.match_fields(object.keys(), fields)?;
            for (part, source) in parts.iter_mut().zip(sources) {
                part.pad(row);
                part.push(source.map_or(&Cell::NULL, |member| &object.0[member].1));
            }
            Ok(0)
        });
        parts.iter_mut().for_each(|part| part.pad(cells.len()));
        outer.offsets = OffsetBuffer::from_repeated_length(1, cells.len());
        self.rows(outer, parts.into_iter().map(|part| Some(Values::Cells(part))).collect(), fields)
    }

    /// For each of a row's `fields`, which of the input's `names` fills it.
    fn match_fields<'a>(
        self,
        names: impl Iterator<Item = &'a str>,
        fields: &Fields,
    ) -> Result<Vec<Option<usize>>, Mismatch> {
        let mut sources = vec![None; fields.len()];
        for (source, name) in names.enumerate() {
            let fault = match find_name(name, fields.iter().map(|field| field.name())) {
                Some(field) if sources[field].replace(source).is_some() => " twice",
                None if !self.drops_unknown => {
                    ", which the column lacks. --ignore-unknown drops it"
                }
                _ => continue,
            };
            return Err(Mismatch::other(format!("has the field {}{fault}", Excerpt(name))));
        }
        Ok(sources)
    }

    fn lists(self, mut outer: Outer, items: &Values, item: &FieldRef) -> Result<Converted> {
        let items = self.parts(items, item)?;
        outer.inherit(items.bad_cells, item);
        let lists = ListArray::try_new(item.clone(), outer.offsets, items.array, outer.nulls)?;
        Ok(Converted { array: Arc::new(lists), bad_cells: outer.bad_cells })
    }

    fn maps(self, mut outer: Outer, pair: [Values; 2], entries: &FieldRef) -> Result<Converted> {
        let (key, value) = ValueType::map_fields(entries)
            .ok_or_else(|| Error::invalid("a map must have a key and a value"))?;
        let (keys, values) = (self.parts(&pair[0], key)?, self.parts(&pair[1], value)?);
        outer.inherit(keys.bad_cells, key);
        outer.inherit(values.bad_cells, value);

        // Arrow admits no NULL key, not even in a row that is about to be set aside.
        let has_key = is_not_null(&keys.array)?;
        let keys_before =
            |offset: &i32| has_key.values().slice(0, *offset as usize).count_set_bits();
        let offsets = match keys.array.null_count() {
            0 => outer.offsets,
            _ => OffsetBuffer::new(outer.offsets.iter().map(|at| keys_before(at) as i32).collect()),
        };
        let columns = vec![filter(&keys.array, &has_key)?, filter(&values.array, &has_key)?];
        let pairs = StructArray::try_new([key.clone(), value.clone()].into(), columns, None)?;
        let maps = MapArray::try_new(entries.clone(), offsets, pairs, outer.nulls, false)?;
        Ok(Converted { array: Arc::new(maps), bad_cells: outer.bad_cells })
    }

    /// `parts` has the values of each field, or `None` where the input lacks it.
    fn rows(self, mut outer: Outer, parts: Vec<Option<Values>>, of: &Fields) -> Result<Converted> {
        let length = outer.offsets.len() - 1;
        let column = |(field, values): (&FieldRef, Option<Values>)| -> Result<_> {
            let Some(values) = values else { return Ok(new_null_array(field.data_type(), length)) };
            let part = self.parts(&values, field)?;
            outer.inherit(part.bad_cells, field);
            Ok(part.array)
        };
        let columns = of.iter().zip(parts).map(column).try_collect()?;
        let rows = StructArray::try_new_with_length(of.clone(), columns, outer.nulls, length)?;
        Ok(Converted { array: Arc::new(rows), bad_cells: outer.bad_cells })
    }

    fn parts(self, values: &Values, part: &FieldRef) -> Result<Converted> {
        // Programs write nested values, and they write decimal points.
        let notation = Notation { mark: Some(DecimalMark::Point), ..self.notation };
        Self { notation, ..self }.convert(values, &ValueType::of(part))
    }
}

fn is_lossless(from: &DataType, to: &DataType) -> bool {
    from == to
        || from.is_string() && to.is_string()
        || is_binary(from) && is_binary(to)
        || from.is_floating() && to.is_floating() && from.primitive_width() < to.primitive_width()
        || from.is_integer()
            && to.is_signed_integer()
            && from.primitive_width() < to.primitive_width()
}

/// Whole numbers or timestamps in their new type, if each comes back from that as it was.
fn if_unchanged(array: &ArrayRef, to: &ValueType) -> Option<ArrayRef> {
    let from = array.data_type();
    let is_alike = match (from, &to.arrow) {
        (DataType::Timestamp(_, old), DataType::Timestamp(_, new)) => {
            old.is_some() == new.is_some() && !to.has_limit()
        }
        (_, to) if from.is_integer() => to.is_integer() || to.is_decimal(),
        (_, to) => from.is_floating() && to.is_integer(),
    };
    let new = is_alike.then(|| cast(array, &to.arrow).ok())??;
    (*cast(&new, from).ok()? == **array).then_some(new)
}

fn is_binary(arrow: &DataType) -> bool {
    use DataType as A;
    matches!(arrow, A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_))
}

/// A cast that fails where Arrow's usual one gives NULL.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
