//! `headwater ingest` from end to end. How input is decoded is tested beside the decoders.

mod debezium;
mod library;

use std::io::Write;
use std::process::{Child, Output};
use std::time::Duration;

use headwater::WriteBatch;
use itertools::Itertools;

#[cfg(unix)]
use crate::shell::signal;
use crate::shell::{csv, shell};
use crate::support::TestWarehouse;

const TABLE_KINDS: [&str; 2] = ["'bucket' = '-1'", "'realtime.enabled' = 'true'"];

fn ingest_file(warehouse: &TestWarehouse, name: &str, content: &[u8], flags: &[&str]) -> Output {
    let file = format!("{}/{name}", warehouse.path());
    std::fs::write(&file, content).unwrap();
    shell(warehouse, &["ingest", "t", &file]).args(flags).output().unwrap()
}

fn start_stream(warehouse: &TestWarehouse, flags: &[&str], lines: &str) -> Child {
    let mut child = shell(warehouse, &["ingest", "t", "-"]).args(flags).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    child
}

fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn failed(output: Output) -> String {
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn wait_for_rows(warehouse: &TestWarehouse, at_least: usize) {
    let query = format!("SELECT count(*) >= {at_least} AS done FROM t");
    let has_them = |_| {
        std::thread::sleep(Duration::from_millis(20));
        csv(warehouse, &query) == "done\ntrue\n"
    };
    assert!((0..2000).any(has_them), "the rows never came");
}

#[test]
fn a_file_is_one_commit_in_the_types_of_the_table() {
    let warehouse = TestWarehouse::new();
    csv(
        &warehouse,
        "CREATE TABLE t (code VARCHAR(4) PRIMARY KEY, price DECIMAL(5, 2), unit STRING DEFAULT 'kg')",
    );
    let error = failed(ingest_file(&warehouse, "a.csv", b"code,price\n007,1\nlonger,2\n", &[]));
    assert!(error.contains("line 3") && error.contains("No row was written"), "{error}");

    let latin = b"Price;Code\r\n1,50;007\r\n2,25;\xe4\r\n";
    assert!(failed(ingest_file(&warehouse, "a.csv", latin, &[])).contains("--encoding"));
    assert!(
        succeeded(ingest_file(&warehouse, "a.csv", latin, &["--encoding", "latin1"]))
            .contains("2 row(s) written")
    );
    assert_eq!(
        csv(&warehouse, "SELECT * FROM t ORDER BY code"),
        "code,price,unit\n007,1.50,kg\nä,2.25,kg\n"
    );
    assert_eq!(csv(&warehouse, "SELECT count(*) n FROM t$snapshots"), "n\n1\n");
}

#[test]
fn a_table_is_made_from_the_input_and_grows_with_it() {
    let warehouse = TestWarehouse::new();
    let printed = succeeded(ingest_file(
        &warehouse,
        "a.csv",
        b"Id,n\n1,2\n",
        &["--create", "--primary-key", "id"],
    ));
    assert!(
        printed.starts_with("CREATE TABLE t") && printed.contains("PRIMARY KEY (\"id\")"),
        "{printed}"
    );
    let more = br#"{"id": 2, "n": 0.5, "tags": ["x"]}"#;
    assert!(failed(ingest_file(&warehouse, "b.json", more, &[])).contains("--evolve-schema"));
    succeeded(ingest_file(&warehouse, "b.json", more, &["--evolve-schema"]));
    assert_eq!(
        csv(&warehouse, "SELECT id, CAST(n AS DOUBLE) n, tags[1] tag FROM t ORDER BY id"),
        "id,n,tag\n1,2.0,\n2,0.5,x\n"
    );
}

#[test]
fn change_events_keep_the_values_that_they_leave_out() {
    let events = r#"{"op":"u","before":null,"after":{"id":1,"n":2,"doc":"__debezium_unavailable_value"}}
        {"op":"c","before":null,"after":{"id":3,"n":1,"doc":"new"}}
        {"op":"u","before":null,"after":{"id":3,"n":2,"doc":"__debezium_unavailable_value"}}
        {"op":"d","before":{"id":2,"n":null,"doc":null},"after":null}
        {"op":"c","before":null,"after":{"id":4,"n":5,"doc":"__debezium_unavailable_value"}}
        {"op":"d","before":{"id":9,"n":null,"doc":null},"after":null}"#;
    for options in TABLE_KINDS {
        let warehouse = TestWarehouse::new();
        csv(
            &warehouse,
            &format!(
                "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, doc STRING) WITH ({options});
             INSERT INTO t VALUES (1, 1, 'stored'), (2, 1, 'moved')"
            ),
        );
        succeeded(ingest_file(
            &warehouse,
            "events",
            events.as_bytes(),
            &["--input-format", "debezium-json"],
        ));
        assert_eq!(
            csv(&warehouse, "SELECT * FROM t ORDER BY id"),
            "id,n,doc\n1,2,stored\n3,2,new\n4,5,moved\n"
        );
    }
}

#[test]
fn a_stream_that_is_killed_and_replayed_lands_each_row_once() {
    let flags = [
        "--input-format",
        "json",
        "--offset-column",
        "seq",
        "--offset-key",
        "shard",
        "--commit-interval",
        "20ms",
    ];
    let lines = |count: usize| {
        (0..count)
            .map(|n| format!("{{\"seq\": {}, \"shard\": {}, \"n\": {n}}}\n", n * 3, n % 2))
            .collect::<String>()
    };
    for options in TABLE_KINDS {
        let warehouse = TestWarehouse::new();
        csv(&warehouse, &format!("CREATE TABLE t (n INT) WITH ({options})"));
        for round in 1..=4 {
            // The pipe stays open, so rows must show before it ends. More follow just before the kill.
            let mut child = start_stream(&warehouse, &flags, &lines(round * 100));
            wait_for_rows(&warehouse, round * 100);
            let more = &lines(round * 100 + 50)[lines(round * 100).len()..];
            child.stdin.as_mut().unwrap().write_all(more.as_bytes()).unwrap();
            std::thread::sleep(Duration::from_millis(round as u64 * 12));
            child.kill().unwrap();
            child.wait().unwrap();
        }
        succeeded(start_stream(&warehouse, &flags, &lines(500)).wait_with_output().unwrap());
        assert_eq!(
            csv(&warehouse, "SELECT count(*) n, count(DISTINCT n) d FROM t"),
            "n,d\n500,500\n",
            "{options}"
        );
    }
}

#[test]
fn change_events_draw_on_rows_from_far_earlier_in_their_file() {
    let warehouse = TestWarehouse::new();
    csv(
        &warehouse,
        "CREATE TABLE t (a INT, b INT, n INT, doc STRING DEFAULT 'none', PRIMARY KEY (a, b));
         INSERT INTO t VALUES (1, 1, 0, 'stored'), (1, 2, 0, 'other'), (2, 2, 0, 'moved')",
    );
    // Each of these ends a piece of the input.
    let far = format!(r#"{{"op":"m","message":"{}"}}"#, "x".repeat(1_200_000));
    let events = [
        r#"{"op":"c","after":{"a":3,"b":3,"n":1,"doc":"uncommitted"}}"#,
        &far,
        r#"{"op":"u","after":{"a":1,"b":1,"n":2,"doc":"__debezium_unavailable_value"}}"#,
        r#"{"op":"u","after":{"a":3,"b":3,"n":2,"doc":"__debezium_unavailable_value"}}"#,
        r#"{"op":"d","before":{"a":2,"b":2}}"#,
        &far,
        r#"{"op":"c","after":{"a":4,"b":4,"n":2,"doc":"__debezium_unavailable_value"}}"#,
    ];
    let flags = ["--input-format", "debezium-json"];
    succeeded(ingest_file(&warehouse, "events", events.join("\n").as_bytes(), &flags));
    assert_eq!(
        csv(&warehouse, "SELECT a, b, n, doc FROM t ORDER BY a, b"),
        "a,b,n,doc\n1,1,2,stored\n1,2,0,other\n3,3,2,uncommitted\n4,4,2,moved\n"
    );
}

#[test]
fn a_changed_key_takes_values_from_its_own_delete_alone() {
    let warehouse = TestWarehouse::new();
    csv(
        &warehouse,
        "CREATE TABLE t (id INT PRIMARY KEY, doc STRING);
         INSERT INTO t VALUES (1, 'moved'), (2, 'unrelated')",
    );
    let delete_then_create = |id: u32, lsn: u32| {
        let delete = format!(r#"{{"op":"d","before":{{"id":{id}}},"source":{{"lsn":{lsn}}}}}"#);
        let events = [
            delete.as_str(),
            r#"{"op":"c","after":{"id":3,"doc":"__debezium_unavailable_value"},"source":{"lsn":7}}"#,
        ];
        let flags = ["--input-format", "debezium-json"];
        ingest_file(&warehouse, "events", events.join("\n").as_bytes(), &flags)
    };
    assert!(failed(delete_then_create(2, 6)).contains("REPLICA IDENTITY FULL"));
    // Debezium may deliver a change twice.
    for _ in 0..2 {
        succeeded(delete_then_create(1, 7));
        assert_eq!(
            csv(&warehouse, "SELECT * FROM t ORDER BY id"),
            "id,doc\n2,unrelated\n3,moved\n"
        );
    }
}

#[test]
fn a_deleted_row_lends_no_value_to_the_next_row_of_its_key() {
    let warehouse = TestWarehouse::new();
    csv(
        &warehouse,
        "CREATE TABLE t (id INT PRIMARY KEY, doc STRING); INSERT INTO t VALUES (1, 'a')",
    );
    let delete = r#"{"op":"d","before":{"id":1},"source":{"lsn":1}}"#;
    let other = r#"{"op":"c","after":{"id":2,"doc":"b"},"source":{"lsn":2}}"#;
    let create = r#"{"op":"c","after":{"id":1,"doc":"__debezium_unavailable_value"},"source":{}}"#;
    // In the same chunk, and in a later one.
    for between in [1, 30_000] {
        let events = format!("{delete}\n{}{create}\n", format!("{other}\n").repeat(between));
        let flags = ["--input-format", "debezium-json"];
        let error = failed(ingest_file(&warehouse, "events", events.as_bytes(), &flags));
        assert!(error.contains("has no earlier row"), "{error}");
    }
}

#[test]
fn a_replay_with_other_offset_flags_is_refused() {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, "CREATE TABLE t (n INT)");
    let (file, flags) = (b"n,shard\n1,a\n", ["--offset-column", "n", "--offset-key", "shard"]);
    succeeded(ingest_file(&warehouse, "a.csv", file, &flags));
    let error = failed(ingest_file(&warehouse, "a.csv", b"n\n1\n", &flags[..2]));
    assert!(error.contains("from a run with --offset-key"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn offsets_that_were_stored_by_partition_alone_stay_with_their_topic() {
    let messages = |topic: &str, count: i64| -> String {
        let line = |offset| {
            let payload = serde_json::json!({"id": offset, "n": i64::from(topic == "b")});
            format!(r#"{{"topic":"{topic}","partition":0,"offset":{offset},"payload":{payload}}}"#)
        };
        (0..count).map(|offset| line(offset) + "\n").collect()
    };
    let flags = ["--offset-column", "offset", "--offset-key", "partition"];
    for options in TABLE_KINDS {
        let warehouse = TestWarehouse::new();
        csv(&warehouse, &format!("CREATE TABLE t (id BIGINT, n BIGINT) WITH ({options})"));
        // This is what version 0.1.0 stored: the property `headwater.source.offset/0`.
        let writer = warehouse.connect().await.writer("t").source("offset").open().await.unwrap();
        let rows = WriteBatch::new(crate::writer::batch([(0, 0), (1, 0)]));
        writer.write(rows.keyed_offset("0", 1)).await.unwrap();
        writer.close().await.unwrap();

        for (topic, count, written) in [("a", 2, 0), ("b", 3, 3), ("a", 3, 1), ("b", 3, 0)] {
            let run = start_stream(&warehouse, &flags, &messages(topic, count));
            let summary = succeeded(run.wait_with_output().unwrap());
            assert!(summary.starts_with(&format!("{written} row(s) written")), "{summary}");
        }
        assert_eq!(csv(&warehouse, "SELECT count(*) c, sum(n) b FROM t"), "c,b\n6,3\n");
    }
}

#[test]
fn the_summary_counts_each_line_of_joined_files() {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, "CREATE TABLE t (id INT, a STRING, b STRING DEFAULT 'none')");
    let lines = "January\n\nid,a\n1,x\n\nid,a,b\n2,y,z\n";
    let summary = succeeded(start_stream(&warehouse, &[], lines).wait_with_output().unwrap());
    let counts = "2 row(s) written, 2 line(s) above the header skipped, \
                  1 repeated header(s) skipped, 1 empty line(s) skipped.";
    assert_eq!(summary.lines().next(), Some(counts));
    assert_eq!(csv(&warehouse, "SELECT * FROM t ORDER BY id"), "id,a,b\n1,x,none\n2,y,z\n");
}

#[cfg(unix)]
#[test]
fn a_file_on_standard_input_needs_no_last_line_end() {
    let warehouse = TestWarehouse::new();
    succeeded(ingest_file(&warehouse, "a.csv", b"n\n1", &["--create"]));
    let file = std::fs::File::open(format!("{}/a.csv", warehouse.path())).unwrap();
    succeeded(shell(&warehouse, &["ingest", "t", "-"]).stdin(file).output().unwrap());
    let error = failed(start_stream(&warehouse, &[], "n\n1").wait_with_output().unwrap());
    assert!(error.contains("line 2: the pipe ends in this line"), "{error}");
    assert_eq!(csv(&warehouse, "SELECT count(*) n FROM t"), "n\n2\n");
}

#[test]
fn a_time_is_widened_and_no_file_keeps_the_old_type() {
    for (key, options) in ["", "PRIMARY KEY"].into_iter().cartesian_product(TABLE_KINDS) {
        let warehouse = TestWarehouse::new();
        let table = format!("CREATE TABLE t (id INT {key}, at TIME(0)) WITH ({options})");
        csv(&warehouse, &format!("{table}; INSERT INTO t VALUES (1, '10:00:01'), (2, NULL)"));
        succeeded(ingest_file(
            &warehouse,
            "a.csv",
            b"id,at\n3,10:00:02.25\n",
            &["--evolve-schema"],
        ));
        let rows = "id,at\n1,10:00:01\n2,\n3,10:00:02.250\n";
        assert_eq!(csv(&warehouse, "SELECT * FROM t ORDER BY id"), rows);
        assert_eq!(csv(&warehouse, "SELECT min(schema_id) > 0 AS new FROM t$files"), "new\ntrue\n");
    }
}

#[test]
fn a_stream_goes_on_beside_add_column_and_fills_the_new_column() {
    for (options, flag) in
        TABLE_KINDS.into_iter().cartesian_product([None, Some("--evolve-schema")])
    {
        let warehouse = TestWarehouse::new();
        csv(&warehouse, &format!("CREATE TABLE t (id INT PRIMARY KEY) WITH ({options})"));
        let flags: Vec<_> = ["--commit-interval", "20ms"].into_iter().chain(flag).collect();
        let mut child = start_stream(&warehouse, &flags, "{\"id\":1}\n");
        wait_for_rows(&warehouse, 1);
        csv(&warehouse, "ALTER TABLE t ADD COLUMN note STRING FIRST");
        for (count, line) in
            (2..).zip([r#"{"id":2}"#, r#"{"id":3,"note":7}"#, r#"{"id":4,"note":8}"#])
        {
            writeln!(child.stdin.as_mut().unwrap(), "{line}").unwrap();
            wait_for_rows(&warehouse, count);
        }
        succeeded(child.wait_with_output().unwrap());
        assert_eq!(csv(&warehouse, "SELECT * FROM t ORDER BY id"), "note,id\n,1\n,2\n7,3\n8,4\n");
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_stream_has_the_rows_that_it_read() {
    // More than a pipe holds, so the write returns only once the program reads.
    let rows = "1\n".repeat(100_000);
    for (options, name) in TABLE_KINDS.into_iter().cartesian_product(["INT", "TERM"]) {
        let warehouse = TestWarehouse::new();
        csv(&warehouse, &format!("CREATE TABLE t (n INT) WITH ({options})"));
        let mut child =
            start_stream(&warehouse, &["--commit-interval", "1h"], &format!("n\n{rows}3"));
        let _open_pipe = child.stdin.take();
        signal(&child, name);

        let error = failed(child.wait_with_output().unwrap());
        assert!(error.contains("dropped. The 100000 rows before it are in the table"), "{error}");
        assert_eq!(csv(&warehouse, "SELECT sum(record_count) n FROM t$files"), "n\n100000\n");
    }
}

#[test]
fn a_backlog_reaches_a_realtime_table_while_its_stream_stays_open() {
    let warehouse = TestWarehouse::new();
    csv(
        &warehouse,
        "CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH ('realtime.enabled' = 'true')",
    );
    let lines = (0..30_000).map(|n| format!("{{\"id\": {}, \"n\": {n}}}\n", n % 20_000)).join("");
    let flags = ["--offset-column", "n", "--commit-interval", "1h"];
    let mut child = start_stream(&warehouse, &flags, &lines);
    wait_for_rows(&warehouse, 20_000);
    child.kill().unwrap();
    child.wait().unwrap();
    succeeded(start_stream(&warehouse, &flags, &lines).wait_with_output().unwrap());
    assert_eq!(csv(&warehouse, "SELECT count(*) c, min(n) n FROM t"), "c,n\n20000,10000\n");
}
