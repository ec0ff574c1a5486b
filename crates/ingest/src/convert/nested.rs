//! Builds arrays, maps and rows from their parts, and finds those parts in JSON text.
//!
//! The parts of all values are converted together, as a column of their own. A flaw in a part
//! becomes a flaw of the row that holds it.

use std::sync::Arc;

use arrow::array::{Array, ListArray, MapArray, NullBufferBuilder, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{FieldRef, Fields};
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::{Converted, Converter, DecimalMark, Flaw, Misfit, Spelling};
use crate::json::{self, Object};
use crate::rows::{Cell, Cells, Excerpt, Values};
use crate::schema::{ValueType, find_name};

/// The outer level of a nested column.
pub(super) struct Outer {
    /// Which parts belong to each row.
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
    pub flaws: Vec<Flaw>,
}

impl Outer {
    /// `split` stores the parts of one value and counts them. If it fails, it stores none.
    fn of_json(cells: &Cells, mut split: impl FnMut(usize, &str) -> Result<usize, Misfit>) -> Self {
        let (mut lengths, mut flaws) = (Vec::new(), Vec::new());
        let mut nulls = NullBufferBuilder::new(cells.len());
        for (row, cell) in cells.iter().enumerate() {
            let length = cell.has_value().then(|| split(row, &cell.text)).and_then(|outcome| {
                outcome.map_err(|misfit| flaws.push(Flaw::new(row, &cell, misfit))).ok()
            });
            nulls.append(length.is_some());
            lengths.push(length.unwrap_or(0));
        }
        Self { offsets: OffsetBuffer::from_lengths(lengths), nulls: nulls.finish(), flaws }
    }

    /// Takes on the flaws of parts. A part that no row shows is of no concern.
    fn adopt(
        &mut self,
        flaws: Vec<Flaw>,
        row_of: impl Fn(&Self, usize) -> Option<usize>,
        part: &FieldRef,
    ) {
        for flaw in flaws {
            let is_shown = |row: &usize| self.nulls.as_ref().is_none_or(|n| n.is_valid(*row));
            if let Some(row) = row_of(self, flaw.row).filter(is_shown) {
                let misfit = Misfit::other(flaw.misfit.explain(&ValueType::of(part)));
                self.flaws.push(Flaw { row, misfit, ..flaw });
            }
        }
    }

    fn row_of(&self, part: usize) -> Option<usize> {
        let after = self.offsets.partition_point(|offset| *offset as usize <= part);
        after.checked_sub(1).filter(|_| after < self.offsets.len())
    }
}

impl Converter {
    pub(super) fn json_lists(self, cells: &Cells, item: &FieldRef) -> Result<Converted> {
        let mut items = Cells::default();
        let outer = Outer::of_json(cells, |_, text| {
            let elements = json::array(text).map_err(|_| Misfit::other("is not a JSON array"))?;
            elements.iter().for_each(|element| items.push(element));
            Ok(elements.len())
        });
        self.lists(outer, &Values::Cells(items), item)
    }

    pub(super) fn json_maps(self, cells: &Cells, entries: &FieldRef) -> Result<Converted> {
        let (mut keys, mut values) = (Cells::default(), Cells::default());
        let outer = Outer::of_json(cells, |_, text| {
            json::each_entry(text, |key, value| {
                keys.push(key);
                values.push(value);
            })
            .ok_or_else(|| Misfit::other("is not a JSON object, or an array of [key, value] pairs"))
        });
        self.maps(outer, &Values::Cells(keys), &Values::Cells(values), entries)
    }

    pub(super) fn json_rows(self, cells: &Cells, fields: &Fields) -> Result<Converted> {
        let mut parts = vec![Cells::default(); fields.len()];
        let outer = Outer::of_json(cells, |row, text| {
            let object = Object::parse(text).map_err(|_| Misfit::other("is not a JSON object"))?;
            let sources =
                self.match_fields(object.0.iter().map(|(key, _)| key.as_ref()), fields)?;
            for (part, source) in parts.iter_mut().zip(sources) {
                part.pad(row);
                part.push(source.map_or(&Cell::NULL, |member| &object.0[member].1));
            }
            Ok(0)
        });
        parts.iter_mut().for_each(|part| part.pad(cells.len()));
        self.rows(outer, parts.into_iter().map(|part| Some(Values::Cells(part))), fields)
    }

    /// For each of a row's `fields`, which of the input's `names` fills it.
    pub(super) fn match_fields<'a>(
        self,
        names: impl Iterator<Item = &'a str>,
        fields: &Fields,
    ) -> Result<Vec<Option<usize>>, Misfit> {
        let mut sources = vec![None; fields.len()];
        for (source, name) in names.enumerate() {
            let fault = match find_name(name, fields.iter().map(|field| field.name())) {
                Some(field) if sources[field].replace(source).is_some() => " twice",
                None if !self.drops_unknown => {
                    ", which the column lacks. --ignore-unknown drops it"
                }
                _ => continue,
            };
            return Err(Misfit::other(format!("has the field {}{fault}", Excerpt(name))));
        }
        Ok(sources)
    }

    pub(super) fn lists(
        self,
        mut outer: Outer,
        items: &Values,
        item: &FieldRef,
    ) -> Result<Converted> {
        let items = self.parts(items, item)?;
        outer.adopt(items.flaws, Outer::row_of, item);
        let lists = ListArray::try_new(item.clone(), outer.offsets, items.array, outer.nulls)?;
        Ok(Converted { array: Arc::new(lists), flaws: outer.flaws })
    }

    pub(super) fn maps(
        self,
        mut outer: Outer,
        keys: &Values,
        values: &Values,
        entries: &FieldRef,
    ) -> Result<Converted> {
        let (key, value) = ValueType::map_fields(entries)
            .ok_or_else(|| Error::invalid("a map must have a key and a value"))?;
        let (keys, values) = (self.parts(keys, key)?, self.parts(values, value)?);
        outer.adopt(keys.flaws, Outer::row_of, key);
        outer.adopt(values.flaws, Outer::row_of, value);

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
        Ok(Converted { array: Arc::new(maps), flaws: outer.flaws })
    }

    /// `parts` has the values of each field, or `None` where the input lacks it.
    pub(super) fn rows(
        self,
        mut outer: Outer,
        parts: impl Iterator<Item = Option<Values>>,
        fields: &Fields,
    ) -> Result<Converted> {
        let length = outer.offsets.len() - 1;
        let column = |(field, values): (&FieldRef, Option<Values>)| -> Result<_> {
            let Some(values) = values else { return Ok(new_null_array(field.data_type(), length)) };
            let part = self.parts(&values, field)?;
            outer.adopt(part.flaws, |_, row| Some(row), field);
            Ok(part.array)
        };
        let columns = fields.iter().zip(parts).map(column).try_collect()?;
        let rows = StructArray::try_new_with_length(fields.clone(), columns, outer.nulls, length)?;
        Ok(Converted { array: Arc::new(rows), flaws: outer.flaws })
    }

    fn parts(self, values: &Values, part: &FieldRef) -> Result<Converted> {
        // Programs write nested values, and they write decimal points.
        let spelling = Spelling { mark: Some(DecimalMark::Point), ..self.spelling };
        Self { spelling, ..self }.convert(values, &ValueType::of(part))
    }
}
