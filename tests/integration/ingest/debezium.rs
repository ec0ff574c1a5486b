//! Change events as PostgreSQL's connector sends them, against the rows that a table has.

use std::process::Output;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{TABLE_KINDS, failed, ingest_file, start_stream, succeeded};
use crate::shell::csv;
use crate::support::TestWarehouse;

fn with_table(sql: &str) -> TestWarehouse {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, sql);
    warehouse
}

fn apply(warehouse: &TestWarehouse, events: &[Value], flags: &[&str]) -> Output {
    let flags = [&["--input-format", "debezium-json"], flags].concat();
    ingest_file(warehouse, "events", events.iter().join("\n").as_bytes(), &flags)
}

#[track_caller]
fn assert_stops(output: Output, cause: &str) {
    let error = failed(output);
    assert!(error.contains(cause), "{error}");
}

fn delete(before: Value) -> Value {
    json!({"op": "d", "before": before, "source": {"connector": "postgresql"}})
}

fn write(op: &str, after: Value) -> Value {
    json!({"op": op, "before": null, "after": after, "source": {"connector": "postgresql"}})
}

fn with_schema(fields: Value, event: Value) -> Value {
    let row = json!({"type": "struct", "field": "after", "fields": fields});
    json!({"schema": {"type": "struct", "fields": [row]}, "payload": event})
}

#[test]
fn a_delete_with_zeros_and_defaults_for_its_values_removes_its_row() {
    let fields = json!([
        {"field": "id", "type": "int32"},
        {"field": "seq", "type": "int32", "default": 1},
        {"field": "doc", "type": "string"},
    ]);
    for options in TABLE_KINDS {
        let warehouse = with_table(&format!(
            "CREATE TABLE t (id INT PRIMARY KEY, seq INT NOT NULL, doc MAP<STRING, INT>)
             WITH ({options}, 'sequence.field' = 'seq');
             INSERT INTO t (id, seq) VALUES (1, 10), (2, 10), (3, 10), (4, 10)"
        ));
        let events = [
            delete(json!({"id": 1, "seq": 0, "doc": ""})),
            delete(json!({"id": 2, "seq": 1, "doc": ""})),
            with_schema(fields.clone(), delete(json!({"id": 3, "seq": 1, "doc": ""}))),
            write("c", json!({"id": 5, "seq": 20, "doc": "{}"})),
            delete(json!({"id": 5, "seq": 0, "doc": ""})),
            delete(json!({"id": 9, "seq": 0, "doc": ""})),
        ];
        succeeded(apply(&warehouse, &events, &[]));
        assert_eq!(csv(&warehouse, "SELECT id FROM t"), "id\n4\n", "{options}");
    }
}

#[test]
fn a_delete_takes_only_its_own_value_from_a_sum() {
    let warehouse = with_table(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT)
         WITH ('merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');
         INSERT INTO t VALUES (1, 10)",
    );
    succeeded(apply(&warehouse, &[3, 0].map(|n| delete(json!({"id": 1, "n": n}))), &[]));
    assert_eq!(csv(&warehouse, "SELECT n FROM t"), "n\n7\n");
}

#[test]
fn an_event_that_may_lack_part_of_the_key_must_find_its_row() {
    let warehouse = with_table(
        "CREATE TABLE t (day DATE, id INT, n INT, PRIMARY KEY (day, id));
         INSERT INTO t VALUES ('2024-01-31', 1, 0), ('2024-01-31', 2, 0)",
    );
    let row = |day: i32, id: i32| json!({"day": day, "id": id, "n": 5});
    for event in [delete(json!({"day": 0, "id": 1, "n": null})), write("u", row(19754, 1))] {
        assert_stops(apply(&warehouse, &[event], &[]), "id = 1), which table");
    }
    // Debezium may deliver a change twice.
    let events = [write("u", row(19753, 1)), delete(row(19753, 2)), delete(row(19753, 2))];
    succeeded(apply(&warehouse, &events, &[]));
    assert_eq!(csv(&warehouse, "SELECT * FROM t"), "day,id,n\n2024-01-31,1,5\n");

    let event = delete(json!({"id": 1, "n": 0}));
    let computed = ["--computed-column", "day=CAST(n AS DATE)"];
    assert_stops(apply(&warehouse, &[event], &computed), "REPLICA IDENTITY FULL");
}

#[test]
fn the_key_of_the_message_tells_whether_the_table_has_the_key_of_its_source() {
    let warehouse = with_table(
        "CREATE TABLE t (region STRING, id INT, PRIMARY KEY (region, id));
         INSERT INTO t VALUES ('us', 1)",
    );
    let row = json!({"region": "eu", "id": 1});
    let message = |key: &Value, event: &Value| {
        let (key, payload) = (key.to_string(), event.to_string());
        [json!({"topic": "t", "partition": 0, "offset": 0, "key": key, "payload": payload})]
    };
    for event in [delete(row.clone()), write("u", row.clone())] {
        let output = apply(&warehouse, &message(&json!({"id": 1}), &event), &[]);
        assert_stops(output, "REPLICA IDENTITY FULL");
        succeeded(apply(&warehouse, &message(&row, &event), &[]));
    }
    assert_eq!(csv(&warehouse, "SELECT region FROM t ORDER BY 1"), "region\neu\nus\n");
}

#[test]
fn null_for_a_large_array_stops_the_run_and_for_a_small_one_is_null() {
    let warehouse = with_table("CREATE TABLE t (id INT PRIMARY KEY, a ARRAY<DOUBLE>)");
    let create = |id: i32, length: usize| write("c", json!({"id": id, "a": vec![0.5; length]}));
    let null = |op, id: i32| write(op, json!({"id": id, "a": null}));
    let cause = "has null for column \"a\", whose value is large";
    assert_stops(apply(&warehouse, &[create(1, 300), null("u", 1)], &[]), cause);
    succeeded(apply(&warehouse, &[create(1, 300), create(2, 3), null("u", 2), null("c", 3)], &[]));

    let doubles = json!([{"field": "a", "type": "array", "items": {"type": "double"}}]);
    assert_stops(apply(&warehouse, &[with_schema(doubles, null("u", 1))], &[]), cause);
    let new_key = [delete(json!({"id": 1, "a": null})), null("c", 4)];
    assert_stops(apply(&warehouse, &new_key, &[]), cause);
    let lengths = "SELECT id, cardinality(a) n FROM t WHERE a IS NOT NULL";
    assert_eq!(csv(&warehouse, lengths), "id,n\n1,300\n");

    let mut whole = null("u", 1);
    whole["before"] = create(1, 300)["after"].take();
    succeeded(apply(&warehouse, &[whole], &[]));
    assert_eq!(csv(&warehouse, "SELECT count(*) n, count(a) a FROM t"), "n,a\n3,0\n");
}

#[test]
fn a_change_of_columns_between_two_runs_stops_the_second() {
    let warehouse = with_table(
        "CREATE TABLE t (id INT PRIMARY KEY, old INT, unused INT); INSERT INTO t VALUES (1, 1, NULL)",
    );
    let dropped = [write("c", json!({"id": 2}))];
    assert_stops(apply(&warehouse, &dropped, &[]), "\"old\": the event lacks it");
    succeeded(apply(&warehouse, &dropped, &["--allow-missing", "old"]));
    csv(&warehouse, "ALTER TABLE t DROP COLUMN old");

    let fields = json!([{"field": "new", "type": "int32", "optional": true, "default": 5}]);
    let added = [with_schema(fields, write("c", json!({"id": 3, "new": 6})))];
    assert_stops(apply(&warehouse, &added, &["--evolve-schema"]), "added it with a default");
    csv(&warehouse, "ALTER TABLE t ADD COLUMN new INT; UPDATE t SET new = 5");
    succeeded(apply(&warehouse, &added, &["--evolve-schema"]));
    assert_eq!(csv(&warehouse, "SELECT id, new FROM t ORDER BY id"), "id,new\n1,5\n2,5\n3,6\n");
}

#[test]
fn a_truncate_is_passed_once_the_table_is_empty() {
    let warehouse = with_table("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    let events = [json!({"op": "t"}), write("c", json!({"id": 2}))];
    assert_stops(apply(&warehouse, &events, &[]), "line 1: the source table was truncated");
    csv(&warehouse, "TRUNCATE TABLE t");
    succeeded(apply(&warehouse, &events, &[]));
    assert_eq!(csv(&warehouse, "SELECT id FROM t"), "id\n2\n");
}

#[test]
fn a_delete_removes_its_row_where_the_sources_key_has_more_columns() {
    let warehouse = with_table(
        "CREATE TABLE t (id INT PRIMARY KEY, tenant INT, seq INT) WITH ('sequence.field' = 'seq');
         INSERT INTO t VALUES (1, 7, 5)",
    );
    let fields = json!(["id", "tenant", "seq"].map(|name| json!({"field": name, "type": "int32"})));
    let event = with_schema(fields, delete(json!({"id": 1, "tenant": 7, "seq": 0})));
    succeeded(apply(&warehouse, &[event], &[]));
    assert_eq!(csv(&warehouse, "SELECT count(*) AS n FROM t"), "n\n0\n");
}

fn numbered(events: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let number = |(offset, mut event): (usize, Value)| {
        event["offset"] = offset.into();
        event
    };
    events.into_iter().enumerate().map(number).collect()
}

#[test]
fn a_stream_keeps_the_events_before_one_that_cannot_be_applied() {
    let warehouse = with_table("CREATE TABLE t (id INT PRIMARY KEY, s STRING)");
    let events = numbered([
        write("c", json!({"id": 1, "s": "a"})),
        write("u", json!({"id": 2, "s": "__debezium_unavailable_value"})),
        write("c", json!({"id": 3, "s": "c"})),
    ]);
    let flags = ["--input-format", "debezium-json", "--offset-column", "offset"];
    let pipe = || {
        let lines = events.iter().join("\n") + "\n";
        start_stream(&warehouse, &flags, &lines).wait_with_output().unwrap()
    };
    assert_stops(pipe(), "key (id = 2)");
    assert_eq!(csv(&warehouse, "SELECT * FROM t"), "id,s\n1,a\n");
    csv(&warehouse, "INSERT INTO t VALUES (2, 'b')");
    assert!(succeeded(pipe()).starts_with("2 row(s) written, 1 already in the table"));
    assert_eq!(csv(&warehouse, "SELECT * FROM t ORDER BY id"), "id,s\n1,a\n2,b\n3,c\n");
}

#[test]
fn offsets_that_went_past_other_tables_serve_no_run_that_takes_those() {
    let warehouse = with_table("CREATE TABLE t (id INT PRIMARY KEY)");
    let event = |(id, table)| json!({"op": "c", "after": {"id": id}, "source": {"table": table}});
    let events = numbered([(1, "us"), (2, "eu")].map(event));
    let taking = |tables| {
        apply(&warehouse, &events, &["--offset-column", "offset", "--source-table", tables])
    };
    succeeded(taking("eu"));
    assert!(succeeded(taking("eu")).contains("1 already in the table"));
    assert_stops(taking("eu,us"), "from a run with --source-table eu,");
    let keyed = ["--offset-column", "offset", "--source-table", "eu", "--offset-key", "op"];
    assert_stops(apply(&warehouse, &events, &keyed), "without --offset-key");
}
