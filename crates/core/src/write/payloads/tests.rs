//! The states that only another writer leaves a bucket in, and what maintenance makes of each.

use std::sync::Arc;

use headwater_spec::{Bucket, BucketChange, BucketId, IndexFileMeta};
use itertools::Itertools;
use tempfile::TempDir;

use super::update_payloads;
use crate::commit::Replace;
use crate::testing::TestTable;
use crate::write::Destination;
use crate::write::compact::{Strategy, compact_files};

/// A bucket with rows in levels 5 and 4, and a payload for each in that order.
struct Fixture {
    destination: Destination,
    id: BucketId,
    bucket: Bucket,
    _folder: TempDir,
}

impl Fixture {
    async fn new() -> Self {
        let options = [
            ("bucket", "1"),
            ("deletion-vectors.enabled", "true"),
            ("pk-btree.index.columns", "n"),
        ];
        let t = TestTable::keyed(&options).await;
        t.write(Replace::Nothing, (0..1000).map(|id| (id, -id))).await;
        t.write(Replace::Nothing, [(1000, 0)]).await;
        let table = t.latest().await;
        let files = table.files().await.unwrap();
        let (id, bucket) = files.iter().exactly_one().ok().unwrap();
        let mut bucket = Bucket::clone(bucket);
        bucket.index_files.sort_by_key(|file| -file.row_count);
        let destination = Destination::new(&table).unwrap();
        Self { destination, id: id.clone(), bucket, _folder: t.folder }
    }

    /// The payload of level 5 under another name, with some change.
    fn copy(&self, change: impl FnOnce(&mut IndexFileMeta)) -> Arc<IndexFileMeta> {
        let mut copy = IndexFileMeta::clone(&self.bucket.index_files[0]);
        copy.file_name = self.destination.staging.next_name("index-");
        change(&mut copy);
        Arc::new(copy)
    }

    /// The rows of each payload that is removed and of each that is added. Doing it again must
    /// change nothing.
    async fn reconcile(mut self) -> (Vec<i64>, Vec<i64>) {
        let mut changes = [BucketChange::new(1), BucketChange::new(1)];
        for change in &mut changes {
            let updated = update_payloads(&self.destination, &self.id, &self.bucket, change).await;
            assert!(updated.unwrap().is_empty());
            self.bucket.apply(change);
        }
        assert!(changes[1].is_empty());
        let rows = |files: &[Arc<IndexFileMeta>]| files.iter().map(|f| f.row_count).collect();
        (rows(&changes[0].removed_index), rows(&changes[0].added_index))
    }
}

fn set_sources(file: &mut IndexFileMeta, sources: Option<&[u8]>) {
    file.global_index.as_mut().unwrap().source_meta = sources.map(Into::into);
}

#[tokio::test]
async fn a_missing_payload_is_built() {
    let mut fixture = Fixture::new().await;
    fixture.bucket.index_files.pop();
    assert_eq!(fixture.reconcile().await, (vec![], vec![1]));
}

#[tokio::test]
async fn payloads_of_a_stale_and_an_empty_level_are_dropped() {
    let mut fixture = Fixture::new().await;
    let Fixture { destination, id, bucket, .. } = &mut fixture;
    bucket.apply(&compact_files(destination, id, bucket, Strategy::Full).await.unwrap());
    assert_eq!(fixture.reconcile().await, (vec![1000, 1], vec![1001]));
}

#[tokio::test]
async fn duplicates_are_all_replaced() {
    let mut fixture = Fixture::new().await;
    fixture.bucket.index_files.push(fixture.copy(|_| {}));
    assert_eq!(fixture.reconcile().await, (vec![1000, 1000], vec![1000]));
}

#[tokio::test]
async fn a_malformed_entry_is_replaced() {
    let faults: [fn(&mut IndexFileMeta); 2] = [
        |file| set_sources(file, Some(&[0, 0])),
        |file| file.global_index.as_mut().unwrap().row_range_start = 1,
    ];
    for fault in faults {
        let mut fixture = Fixture::new().await;
        fixture.bucket.index_files[0] = fixture.copy(fault);
        assert_eq!(fixture.reconcile().await, (vec![1000], vec![1000]));
    }
}

#[tokio::test]
async fn other_kinds_of_index_are_neither_used_nor_dropped() {
    let mut fixture = Fixture::new().await;
    let others = [
        fixture.copy(|file| file.index_type = "bitmap".into()),
        fixture.copy(|file| set_sources(file, None)),
        fixture.copy(|file| set_sources(file, Some(b"DEIX\0\0\0\x01\0\0\0\0\0\0\0\x02"))),
        fixture.copy(|file| file.global_index.as_mut().unwrap().extra_field_ids = Some(vec![0])),
    ];
    fixture.bucket.index_files.splice(..1, others);
    assert_eq!(fixture.reconcile().await, (vec![], vec![1000]));
}
