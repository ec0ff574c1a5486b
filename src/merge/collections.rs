//! The aggregate functions of arrays and maps. They fold lists of positions in the child array.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, UInt32Array};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use itertools::Itertools;

use super::aggregate::{Step, run};
use crate::error::{Error, Result};

type Items = Vec<usize>;

/// `collect`: the arrays one after another. A retraction removes one equal element for each.
pub fn collect(lists: &ListArray, steps: Vec<Step>, distinct: bool) -> Result<ArrayRef> {
    let elements = comparable(lists.values())?;
    let add = |held: Option<Items>, new: Option<Items>| {
        let all = held.into_iter().chain(new).reduce(|a, b| [a, b].concat());
        Ok(match distinct {
            true => all.map(|all| all.into_iter().unique_by(|item| elements.row(*item)).collect()),
            false => all,
        })
    };
    let retract = |mut held: Option<Items>, old: Option<Items>| {
        let mut unmatched = old.iter().flatten().map(|item| elements.row(*item)).counts();
        held.iter_mut().for_each(|items| {
            items.retain(|item| match unmatched.get_mut(&elements.row(*item)) {
                Some(count @ 1..) => {
                    *count -= 1;
                    false
                }
                _ => true,
            });
        });
        Ok(held)
    };
    // Java appends an older array too, rather than putting it first.
    let steps =
        steps.into_iter().map(|s| if let Step::AddOlder(row) = s { Step::Add(row) } else { s });
    let results = run(steps, |row| Ok(items(lists, lists.offsets(), row)), add, retract)?;
    let (offsets, values, nulls) = gather(lists.values(), &results)?;
    let ArrowType::List(field) = lists.data_type() else { return Err(Error::internal("no list")) };
    Ok(Arc::new(ListArray::try_new(Arc::clone(field), offsets, values, nulls)?))
}

/// `merge_map`: the newest entry for each key. A retraction removes its keys.
pub fn merge_map(maps: &MapArray, steps: Vec<Step>) -> Result<ArrayRef> {
    let keys = comparable(maps.keys())?;
    let add = |held: Option<Items>, new: Option<Items>| {
        Ok(held.into_iter().chain(new).reduce(|held, new| {
            let all = || held.iter().chain(&new).map(|entry| (keys.row(*entry), *entry));
            let newest: HashMap<_, _> = all().collect();
            all().map(|(key, _)| key).unique().filter_map(|key| newest.get(&key).copied()).collect()
        }))
    };
    let retract = |mut held: Option<Items>, old: Option<Items>| {
        let removed: HashSet<_> = old.iter().flatten().map(|entry| keys.row(*entry)).collect();
        held.iter_mut().for_each(|all| all.retain(|entry| !removed.contains(&keys.row(*entry))));
        Ok(held)
    };
    let results = run(steps, |row| Ok(items(maps, maps.offsets(), row)), add, retract)?;
    let (offsets, entries, nulls) = gather(maps.entries(), &results)?;
    let ArrowType::Map(field, _) = maps.data_type() else { return Err(Error::internal("no map")) };
    let entries = entries.as_struct().clone();
    Ok(Arc::new(MapArray::try_new(Arc::clone(field), offsets, entries, nulls, false)?))
}

fn comparable(values: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    Ok(converter.convert_columns(std::slice::from_ref(values))?)
}

fn items(array: &dyn Array, offsets: &[i32], row: usize) -> Option<Items> {
    array.is_valid(row).then(|| (offsets[row] as usize..offsets[row + 1] as usize).collect())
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
