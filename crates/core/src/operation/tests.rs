//! Which way a write takes, and that the last row of a key wins on each.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use futures::{StreamExt, stream};
use headwater_base::{Error, ErrorKind};
use itertools::Itertools;

use super::{Partitions, Route, Write};
use crate::commit::Replace;
use crate::merge::BatchStream;
use crate::realtime::SourceStep;
use crate::testing::{TestTable, columns};

fn partition(rows: Vec<(i32, i32)>) -> BatchStream {
    let batch = |rows: &[_]| {
        Ok(RecordBatch::try_from_iter(["id", "n"].into_iter().zip(columns(rows.to_vec())))?)
    };
    stream::iter(rows.chunks(50).map(batch).collect_vec()).boxed()
}

async fn insert(t: &TestTable, streams: Vec<BatchStream>) -> Result<u64, Error> {
    let mut write = Write::plain(&t.warehouse, &t.latest().await).await?;
    let count = write.insert(Partitions { streams, are_tied: false }).await?;
    write.commit_plain(SourceStep::default()).await.map(|()| count)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_partition_wins_whether_each_has_a_writer_or_they_share_one() {
    let partitions =
        (0..5).map(|p| (0..400).map(|i| ((i * 7 + p * 100) % 600, p)).collect_vec()).collect_vec();
    let last: BTreeMap<_, _> = partitions.concat().into_iter().collect();
    for buckets in [("bucket", "1"), ("dynamic-bucket.target-row-num", "1000")] {
        for (buffer, shares_file) in [("256 mb", true), ("4 kb", false)] {
            let t =
                TestTable::keyed(&[buckets, ("write-only", "true"), ("write-buffer-size", buffer)])
                    .await;
            let streams = partitions.iter().cloned().map(partition).collect();
            assert_eq!(insert(&t, streams).await.unwrap(), 2000);
            assert_eq!(t.rows().await, last.clone().into_iter().collect_vec());
            assert_eq!(t.latest().await.files().await.unwrap().num_files() == 1, shares_file);
            // It is newer than the rows of every part.
            t.write(Replace::Nothing, last.keys().map(|id| (*id, -1))).await;
            assert!(t.rows().await.iter().all(|(_, n)| *n == -1));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn parts_give_a_new_key_the_same_dynamic_bucket() {
    let t = TestTable::keyed(&[("dynamic-bucket.target-row-num", "100")]).await;
    let streams = [(0..500).collect_vec(), (0..500).rev().collect()].into_iter().zip(0..);
    let streams = streams.map(|(ids, p)| partition(ids.into_iter().map(|id| (id, p)).collect()));
    insert(&t, streams.collect()).await.unwrap();
    assert_eq!(t.rows().await, (0..500).map(|id| (id, 1)).collect_vec());
    t.write(Replace::Nothing, (0..500).rev().map(|id| (id, 2))).await;
    assert_eq!(t.rows().await, (0..500).map(|id| (id, 2)).collect_vec());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_that_fails_or_panics_commits_nothing() {
    let t = TestTable::keyed(&[]).await;
    let fails = stream::iter([Err(Error::invalid("on purpose"))]).boxed();
    let panics = stream::once(async { panic!("on purpose") }).boxed();
    for (bad, kind) in [(fails, ErrorKind::Invalid), (panics, ErrorKind::Internal)] {
        let failed = insert(&t, vec![partition(vec![(1, 1)]), bad]).await;
        assert_eq!(failed.unwrap_err().kind(), kind);
    }
    assert_eq!(t.latest().await.snapshot_id(), 0);
}

#[tokio::test]
async fn a_write_that_loses_a_race_is_renumbered_and_still_the_newer() {
    let t = TestTable::keyed(&[]).await;
    let late = t.begin(Replace::Nothing, [(1, 1), (2, 1)]).await;
    t.write(Replace::Nothing, [(3, 2), (2, 2), (2, 3)]).await;
    late.commit_plain(SourceStep::default()).await.unwrap();
    assert_eq!(t.rows().await, [(1, 1), (2, 1), (3, 2)]);
}

#[tokio::test]
async fn only_what_fits_the_log_of_a_realtime_table_goes_there() {
    let t =
        TestTable::keyed(&[("realtime.enabled", "true"), ("realtime.flush-size", "20 kb")]).await;
    insert(&t, vec![partition(vec![(0, 7)])]).await.unwrap();
    assert_eq!(t.rows().await, []);

    insert(&t, vec![partition((0..5000).map(|id| (id, 1)).collect())]).await.unwrap();
    assert_eq!(t.rows().await, (0..5000).map(|id| (id, 1)).collect_vec());

    insert(&t, vec![partition(vec![(-1, 7)])]).await.unwrap();
    let (route, present) =
        Route::choose(&t.warehouse, &t.latest().await.into(), false, false).await.unwrap();
    assert!(matches!(route, Route::Snapshot(Some(_))) && present.unwrap().is_at(&t.latest().await));
    assert_eq!(t.rows().await[0], (-1, 7));
}
