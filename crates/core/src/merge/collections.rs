//! The aggregate functions of arrays and maps. They fold lists of positions in the child array.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType as ArrowType;
use arrow::row::{Row, RowConverter, Rows, SortField};
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::steps::Step;

type Items = Vec<usize>;

/// `collect`: the arrays one after another. A retraction removes one equal element for each.
pub fn collect(lists: &ListArray, steps: Vec<Step>, distinct: bool) -> Result<ArrayRef> {
    let elements = comparable(lists.values())?;
    let (mut results, mut held) = (Vec::new(), None::<Collected>);
    // Whether `held` is an array as it was written, which may have duplicates.
    let mut is_as_written = false;
    for step in steps {
        let of_row = |row| items(lists, lists.offsets(), row);
        match step {
            Step::Set(row) => (held, is_as_written) = (of_row(row).map(Collected::from), true),
            Step::Clear => held = None,
            // Java appends an older array too, rather than putting it first.
            Step::Add(row) | Step::AddOlder(row) => {
                if mem::take(&mut is_as_written)
                    && distinct
                    && let Some(written) = held.take()
                {
                    held.get_or_insert_default().add(written.into_items(), &elements, distinct);
                }
                if let Some(new) = of_row(row) {
                    held.get_or_insert_default().add(new, &elements, distinct);
                }
            }
            Step::Retract(row) => {
                if let Some((held, old)) = held.as_mut().zip(of_row(row)) {
                    held.remove(old, &elements);
                }
            }
            Step::End => results.push(held.take().map(|held| held.into_items().collect())),
        }
    }
    let (offsets, values, nulls) = gather(lists.values(), &results)?;
    let ArrowType::List(field) = lists.data_type() else { return Err(Error::internal("no list")) };
    Ok(Arc::new(ListArray::try_new(Arc::clone(field), offsets, values, nulls)?))
}

/// The elements of one key so far.
#[derive(Default)]
struct Collected<'a> {
    /// `None` where one was removed.
    items: Vec<Option<usize>>,
    /// Where each value is among the first `indexed` items. A plain `collect` has no use for it.
    places: HashMap<Row<'a>, VecDeque<usize>>,
    indexed: usize,
}

impl From<Range<usize>> for Collected<'_> {
    fn from(items: Range<usize>) -> Self {
        Self { items: items.map(Some).collect(), ..Self::default() }
    }
}

impl<'a> Collected<'a> {
    fn add(&mut self, new: impl Iterator<Item = usize>, elements: &'a Rows, distinct: bool) {
        for item in new {
            if !distinct || self.places_of(item, elements).is_none_or(|places| places.is_empty()) {
                self.items.push(Some(item));
            }
        }
    }

    fn remove(&mut self, old: Range<usize>, elements: &'a Rows) {
        for item in old {
            if let Some(place) = self.places_of(item, elements).and_then(VecDeque::pop_front) {
                self.items[place] = None;
            }
        }
    }

    fn places_of(&mut self, item: usize, elements: &'a Rows) -> Option<&mut VecDeque<usize>> {
        for place in mem::replace(&mut self.indexed, self.items.len())..self.items.len() {
            if let Some(held) = self.items[place] {
                self.places.entry(elements.row(held)).or_default().push_back(place);
            }
        }
        self.places.get_mut(&elements.row(item))
    }

    fn into_items(self) -> impl Iterator<Item = usize> {
        self.items.into_iter().flatten()
    }
}

/// `merge_map`: the newest entry for each key. A retraction removes its keys.
pub fn merge_map(maps: &MapArray, steps: Vec<Step>) -> Result<ArrayRef> {
    let keys = comparable(maps.keys())?;
    // For each key of the map, its rank in the result and its entry.
    let (mut results, mut held) = (Vec::new(), None::<HashMap<Row, (i64, usize)>>);
    let (mut first, mut last) = (0, 0);
    for step in steps {
        let of_row = |row| items(maps, maps.offsets(), row);
        if matches!(step, Step::Set(_) | Step::Clear) {
            held = None;
        }
        match step {
            Step::Set(row) | Step::Add(row) if let Some(new) = of_row(row) => {
                let held = held.get_or_insert_default();
                for entry in new {
                    last += 1;
                    held.entry(keys.row(entry)).or_insert((last, entry)).1 = entry;
                }
            }
            Step::AddOlder(row) if let Some(older) = of_row(row) => {
                let held = held.get_or_insert_default();
                for entry in older.rev() {
                    first -= 1;
                    held.entry(keys.row(entry)).or_insert((first, entry)).0 = first;
                }
            }
            Step::Retract(row) if let Some((held, old)) = held.as_mut().zip(of_row(row)) => {
                for entry in old {
                    held.remove(&keys.row(entry));
                }
            }
            Step::End => {
                let ranked = held.take().map(|held| held.into_values().sorted_unstable());
                results.push(ranked.map(|ranked| ranked.map(|(_, entry)| entry).collect()));
            }
            _ => {}
        }
    }
    let (offsets, entries, nulls) = gather(maps.entries(), &results)?;
    let ArrowType::Map(field, _) = maps.data_type() else { return Err(Error::internal("no map")) };
    let entries = entries.as_struct().clone();
    Ok(Arc::new(MapArray::try_new(Arc::clone(field), offsets, entries, nulls, false)?))
}

fn comparable(values: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    Ok(converter.convert_columns(std::slice::from_ref(values))?)
}

fn items(array: &dyn Array, offsets: &[i32], row: usize) -> Option<Range<usize>> {
    array.is_valid(row).then(|| offsets[row] as usize..offsets[row + 1] as usize)
}

fn gather(
    children: &dyn Array,
    results: &[Option<Items>],
) -> Result<(OffsetBuffer<i32>, ArrayRef, Option<NullBuffer>)> {
    let offsets =
        OffsetBuffer::from_lengths(results.iter().map(|r| r.as_ref().map_or(0, Vec::len)));
    let positions = results.iter().flatten().flatten().map(|position| *position as u32);
    let values = take(children, &UInt32Array::from_iter_values(positions), None)?;
    Ok((offsets, values, Some(results.iter().map(Option::is_some).collect())))
}
