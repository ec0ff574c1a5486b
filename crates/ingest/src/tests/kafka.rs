//! The keys and offsets of Kafka's messages.

use serde_json::json;

use super::support::*;

const MANUAL: &str = "--offset-column offset --offset-key partition";

fn ids() -> Run {
    Run::into([column("id", BIGINT)])
}

/// Each message's row has its offset as `id`.
fn messages(places: &[(&str, i32, i64)]) -> String {
    let row = |id: i64| json!({"id": id}).to_string();
    lines(places.iter().map(|&(topic, partition, id)| kcat(topic, partition, id, row(id))))
}

#[test]
fn each_partition_of_each_topic_has_its_own_offset_whatever_the_flags() {
    let file = messages(&[("a", 0, 5), ("a", 1, 2), ("b", 0, 1)]);
    for flags in
        [MANUAL, "--offset-column offset", "--offset-column offset --offset-key topic,partition"]
    {
        let outcome = ids().flags(flags).stored("a/0", 5).json(&file);
        assert_eq!(outcome.rows(), ["2", "1"]);
        assert_eq!(outcome.chunks[0].offsets, [("a/1".into(), 2), ("b/0".into(), 1)].into());
    }
}

#[test]
fn the_first_topic_takes_over_the_offsets_that_were_stored_without_one() {
    let table = ids().flags(MANUAL).stored("0", 5).stored("1", 7).stored("c/0", 9).stored("c/1", 9);
    let outcome = table.json(messages(&[("a", 0, 5), ("a", 0, 6)]));
    assert_eq!(outcome.rows(), ["6"]);
    table.json(messages(&[("a", 0, 6), ("b", 0, 1)])).fails(&["line 1", "without their topic"]);

    let stored = outcome.chunks[0].offsets.iter();
    let table = stored.fold(table, |table, (key, offset)| table.stored(key, *offset));
    assert_eq!(table.json(messages(&[("b", 0, 1), ("a", 1, 7), ("a", 1, 8)])).rows(), ["1", "8"]);

    let unkeyed = || ids().flags("--offset-column offset");
    assert_eq!(unkeyed().stored("", 5).json(messages(&[("a", 3, 5), ("a", 3, 6)])).rows(), ["6"]);
    unkeyed().stored("0", 5).json(messages(&[("a", 0, 5)])).fails(&["with --offset-key"]);
}

#[test]
fn a_key_or_header_may_be_any_bytes_unless_a_column_takes_it() {
    let line = |payload: &[u8]| {
        let head = br#"{"topic":"a","partition":0,"offset":1,"headers":["payload",""#;
        [head, &b"\xfe\"],\"key\":\"\\u0000\xff\xc3\",\"payload\":\""[..], payload, b"\"}\n"]
            .concat()
    };
    assert_eq!(ids().flags(MANUAL).json(line(br#"{\"id\":1}"#)).rows(), ["1"]);
    ids().json(line(b"\xff")).fails(&["line 1", "not UTF-8"]);
    let envelopes = Run::into(["topic", "key", "payload"].map(|name| column(name, STRING)));
    envelopes.flags("--ignore-unknown").json(line(b"a")).fails(&["not UTF-8"]);
}
