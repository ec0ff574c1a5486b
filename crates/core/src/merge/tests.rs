//! Sorted runs, cut into windows and merged, against a map of what each engine makes of a key.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, Int64Array, RecordBatch};
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_spec::RowKind;
use itertools::Itertools;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use super::{Merger, SortedRun, windows};
use crate::testing::{columns, pairs, schema};

/// The value of each key, or `None` for a delete. Later runs are newer.
type Run = BTreeMap<i32, Option<i32>>;

fn merged(options: &[(&str, &str)], runs: &[Run], batch_rows: usize) -> Vec<(i32, i32)> {
    let schema = schema(&["id"], options);
    let merger = Merger::new(&schema, &schema.fields).unwrap();
    let sorted = |(number, run): (usize, &Run)| {
        let batch = |rows: &[(&i32, &Option<i32>)]| {
            let kind =
                |n: &Option<i32>| if n.is_some() { RowKind::Insert } else { RowKind::Delete } as i8;
            let system: [ArrayRef; 2] = [
                Arc::new(Int64Array::from(vec![number as i64; rows.len()])),
                Arc::new(Int8Array::from_iter_values(rows.iter().map(|(_, n)| kind(n)))),
            ];
            let values = columns(rows.iter().map(|(id, n)| (**id, n.unwrap_or(0))));
            Ok(RecordBatch::try_new(
                Arc::clone(merger.layout().schema()),
                [values, system].concat(),
            )?)
        };
        let batches = run.iter().collect_vec().chunks(batch_rows).map(batch).collect_vec();
        SortedRun { level: 0, batches: stream::iter(batches).boxed() }
    };
    // The order of the runs must not matter, only their sequence numbers.
    let runs = runs.iter().enumerate().rev().map(sorted).collect();
    let windows: Vec<_> =
        block_on(windows(Arc::clone(merger.layout()), runs).try_collect()).unwrap();
    let rows =
        |window: &Vec<_>| merger.merge(window).unwrap().without_deletes().into_batch().unwrap();
    windows.iter().flat_map(|window| pairs(rows(window).columns())).collect()
}

/// `fold` is given a key's value so far, and its next version.
fn model(runs: &[Run], fold: fn(Option<i32>, Option<i32>) -> Option<i32>) -> Vec<(i32, i32)> {
    let mut rows = Run::new();
    for (id, version) in runs.iter().flatten() {
        rows.insert(*id, fold(rows.get(id).copied().flatten(), *version));
    }
    rows.into_iter().filter_map(|(id, n)| Some((id, n?))).collect()
}

fn runs(live: f64) -> impl Strategy<Value = Vec<Run>> {
    let version =
        (prop::bool::weighted(live), -50..50).prop_map(|(is_live, n)| is_live.then_some(n));
    vec(btree_map(-20..20, version, 0..30), 0..6)
}

proptest! {
    #![proptest_config(headwater_noise::seeded(100))]

    #[test]
    fn the_newest_version_stands_and_a_delete_hides_older_ones(runs in runs(0.7), rows in 1..9_usize) {
        assert_eq!(merged(&[], &runs, rows), model(&runs, |_, new| new));
        assert_eq!(merged(&[("ignore-delete", "true")], &runs, rows), model(&runs, |old, new| new.or(old)));
    }

    #[test]
    fn each_engine_folds_a_key_as_it_says(runs in runs(1.0), rows in 1..9_usize) {
        let sum = [("merge-engine", "aggregation"), ("fields.n.aggregate-function", "sum")];
        assert_eq!(merged(&sum, &runs, rows), model(&runs, |old, new| Some(old.unwrap_or(0) + new?)));
        assert_eq!(merged(&[("merge-engine", "first-row")], &runs, rows), model(&runs, Option::or));
        assert_eq!(merged(&[("sequence.field", "n")], &runs, rows), model(&runs, Option::max));
    }
}
