//! What becomes of prepared changes when another commit comes first.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use headwater_base::{Error, ErrorKind};
use headwater_spec::{Changes, CommitKind};

use super::{Attempt, Commit, CommitMessage, Conflict, Outcome, Replace, Retry, redo};
use crate::maintenance::{CompactRequest, Eagerness, commit_messages, compact};
use crate::scan::ScanFilter;
use crate::testing::{TestTable, columns};
use crate::transaction::Transaction;

const FIXED: &[(&str, &str)] = &[("bucket", "1"), ("write-only", "true")];

async fn prepared(t: &TestTable, rows: &[(i32, i32)]) -> CommitMessage {
    let mut part =
        Transaction::begin(&t.latest().await, Replace::Nothing).await.unwrap().part(0, 1).unwrap();
    part.write(&columns(rows.to_vec()), &mut Default::default()).await.unwrap();
    part.prepare_commit().await.unwrap()
}

async fn conflict_of(commit: &Commit) -> Option<Conflict> {
    match commit.run(&Retry::new(&commit.base)).await.unwrap() {
        Outcome::Committed(_) => None,
        Outcome::Conflicted(conflict, _) => Some(conflict),
    }
}

#[tokio::test]
async fn appends_of_rivals_both_land() {
    let t = TestTable::create(tempfile::tempdir().unwrap(), &[], &[]).await;
    for message in [prepared(&t, &[(1, 1)]).await, prepared(&t, &[(2, 2)]).await] {
        assert_eq!(conflict_of(&Commit::of(&[message]).unwrap().unwrap()).await, None);
    }
    assert_eq!((t.rows().await, t.latest().await.snapshot_id()), (vec![(1, 1), (2, 2)], 2));
}

#[tokio::test]
async fn rows_that_a_rival_has_outnumbered_are_misplaced() {
    let t = TestTable::keyed(FIXED).await;
    let late = Commit::of(&[prepared(&t, &[(1, 1)]).await]).unwrap().unwrap();
    t.write(Replace::Nothing, [(1, 2)]).await;
    assert_eq!(conflict_of(&late).await, Some(Conflict::Misplaced));
    assert_eq!(t.rows().await, [(1, 2)]);
}

#[tokio::test]
async fn what_was_read_goes_stale_by_a_write_but_not_by_a_compaction() {
    let t = TestTable::keyed(FIXED).await;
    t.write(Replace::Nothing, [(1, 1)]).await;
    t.write(Replace::Nothing, [(1, 2)]).await;
    let reader = Commit::new(&t.latest().await, CommitKind::Append, Changes::new());
    let reader = Commit { reads: vec![ScanFilter::default()], ..reader };
    let compacted = compact(&reader.base, &CompactRequest::new(Eagerness::Full)).await.unwrap();
    assert_eq!((compacted.files_removed(), conflict_of(&reader).await), (2, None));
    t.write(Replace::Nothing, [(2, 2)]).await;
    assert_eq!(conflict_of(&reader).await, Some(Conflict::Stale));
}

#[tokio::test]
async fn many_messages_that_were_sent_as_bytes_make_one_snapshot() {
    let t = TestTable::create(tempfile::tempdir().unwrap(), &[], &[]).await;
    let mut received = Vec::new();
    for id in 0..3 {
        let bytes = prepared(&t, &[(id, id)]).await.into_bytes().await.unwrap();
        let cut = t.warehouse.receive(&bytes[..bytes.len() - 1]).await.unwrap_err();
        assert_eq!(cut.kind(), ErrorKind::Invalid);
        // The files are not the receiver's to delete.
        drop(t.warehouse.receive(&bytes).await.unwrap());
        received.push(t.warehouse.receive(&bytes).await.unwrap());
    }
    assert_eq!(commit_messages(received).await.unwrap(), Some(1));
    assert_eq!(t.rows().await, [(0, 0), (1, 1), (2, 2)]);
}

#[tokio::test]
async fn a_loser_tries_again_until_its_time_is_up_but_never_after_an_error() {
    let t = TestTable::keyed(&[("commit.timeout", "20 ms")]).await;
    let (table, attempts) = (t.latest().await, AtomicUsize::new(0));
    let count_down = async |left: u32| {
        Ok(if left == 0 { Attempt::Done("won") } else { Attempt::Again(left - 1) })
    };
    assert_eq!(Retry::new(&table).run(1, count_down).await.unwrap(), "won");
    assert_eq!(table.metrics().read().commit_retries, 1);

    let given_up = redo(table.clone(), async |_, _| Ok(None::<()>)).await.unwrap_err();
    assert_eq!(given_up.kind(), ErrorKind::Conflict);

    let in_doubt = redo(table, async |_, _| {
        attempts.fetch_add(1, Relaxed);
        Err::<Option<()>, _>(Error::storage("commit", "no reply").in_doubt())
    });
    assert_eq!(in_doubt.await.unwrap_err().kind(), ErrorKind::CommitUnknown);
    assert_eq!(attempts.into_inner(), 1);
}
