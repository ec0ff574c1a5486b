//! An append table's unflushed deletes, while flushes and compactions move their rows.

use super::contents;
use super::races::{Host, SNAPSHOT};
use crate::stores::Request;
use crate::support::{rows, run, try_rows};

const LAYOUTS: [&str; 3] =
    ["", ", 'deletion-vectors.enabled' = 'true'", ", 'bucket' = '1', 'bucket-key' = 'id'"];
const COMPACT: &str = "CALL compact('t', compact_strategy => 'full')";

async fn check_before_and_after_a_flush(Host { a, b, .. }: &Host, expected: &[&str]) {
    for _ in 0..2 {
        assert_eq!(contents(a).await, expected);
        assert_eq!(contents(b).await, expected);
        run(a, "CALL flush('t')").await;
    }
    run(a, "CALL verify('t')").await;
}

#[tokio::test]
async fn a_row_is_changed_while_it_is_being_flushed() {
    for options in LAYOUTS {
        let host @ Host { store, a, b, .. } = &Host::new("", options).await;
        run(a, "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3); DELETE FROM t WHERE id = 3").await;
        let meanwhile = store.pause(Request::Put, SNAPSHOT).meanwhile(async {
            run(b, "UPDATE t SET n = 5 WHERE id = 1; INSERT INTO t VALUES (1, 1)").await;
            assert_eq!(contents(b).await, ["1 1", "1 5", "1 5", "2 2"]);
        });
        tokio::join!(run(a, "CALL flush('t')"), meanwhile);
        check_before_and_after_a_flush(host, &["1 1", "1 5", "1 5", "2 2"]).await;
    }
}

#[tokio::test]
async fn a_compaction_lands_while_deletes_are_being_flushed() {
    for options in LAYOUTS {
        let host @ Host { store, a, b, .. } = &Host::new("", options).await;
        let insert = "INSERT INTO t VALUES (2, 2), (3, 3); CALL flush('t')";
        run(a, &format!("{insert}; {insert}; DELETE FROM t WHERE id = 2")).await;
        let meanwhile = store.pause(Request::Put, SNAPSHOT).meanwhile(async {
            run(b, &format!("{COMPACT}; DELETE FROM t WHERE id = 1")).await;
            assert_eq!(rows(b, "SELECT record_count FROM t$files").await, ["5"]);
        });
        tokio::join!(run(a, "CALL flush('t')"), meanwhile);
        check_before_and_after_a_flush(host, &["3 3", "3 3"]).await;
    }
}

#[tokio::test]
async fn one_flush_takes_deletes_of_rows_in_an_earlier_segment() {
    let host @ Host { store, a, .. } = &Host::new("", "").await;
    run(a, "INSERT INTO t VALUES (2, 2)").await;
    store.fail(Request::Put, "bucket-0/data", 1);
    try_rows(a, "CALL flush('t')").await.unwrap_err();
    run(a, "UPDATE t SET n = 5 WHERE id = 1").await;
    check_before_and_after_a_flush(host, &["1 5", "2 2"]).await;
    assert_eq!(rows(a, "SELECT total_record_count FROM t$snapshots").await, ["2", "2"]);
}

#[tokio::test]
async fn each_delete_of_equal_rows_that_have_moved_takes_one() {
    for options in LAYOUTS {
        let host @ Host { a, b, .. } = &Host::new("", options).await;
        let insert = "INSERT INTO t VALUES (1, 1), (1, 1); CALL flush('t')";
        run(a, &format!("{insert}; {insert}")).await;
        // The first delete loses its place, and may take the row that the second one names.
        run(a, &format!("DELETE FROM t WHERE id = 1 LIMIT 2; {COMPACT}")).await;
        assert_eq!(rows(a, "SELECT record_count FROM t$files").await, ["5"]);
        run(b, "DELETE FROM t WHERE id = 1 LIMIT 1").await;
        check_before_and_after_a_flush(host, &["1 1", "1 1"]).await;
    }
}
