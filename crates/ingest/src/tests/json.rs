//! Plain JSON rows and `kcat` envelopes.

use arrow::datatypes::DataType;
use serde_json::{Value, json};

use super::support::*;

fn notes() -> Run {
    Run::into([key("id", BIGINT), column("note", STRING)])
}

#[test]
fn any_way_of_saving_gives_the_same_rows() {
    let clean = "{\"id\":1,\"note\":\"é😀\"}\n{\"id\":2,\"note\":\"b\"}\n";
    for file in [
        clean.to_owned(),
        clean.trim_end().to_owned(),
        format!("\u{feff}{clean}\n  \n"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("// exported on Monday\n{clean}"),
        format!("```jsonl\n{clean}```"),
        format!("[{}]", clean.trim_end().replace('\n', ",")),
        format!("// rows\r\n[\r\n{}]\r\n", clean.replace('\n', ",\r\n").replace(':', ":\r\n")),
        clean.replace('{', "[{").replace('}', "}]"),
        clean.replace('}', ",}"),
        clean.replace("é😀", "\\u00e9\\ud83d\\ude00"),
        clean.replace("{\"id\":2,\"note\":\"b\"}", " { \"NOTE\" : \"b\" , \"Id\" : \"2\" } "),
    ] {
        assert_eq!(notes().json(file).rows(), ["1|é😀", "2|b"]);
    }
}

#[test]
fn an_array_may_be_longer_than_a_block_and_its_errors_name_their_lines() {
    let element = |id| format!("  {{\n    \"id\": {id},\n    \"note\": \"],\"\n  }},\n");
    let open = format!("[\n{}", (0..60_000).map(element).collect::<String>());
    let rows = notes().flags("--max-line-size 2097152").json(format!("{open}]")).rows();
    assert!(rows.into_iter().eq((0..60_000).map(|id| format!("{id}|],"))));
    for (end, cause) in [
        ("{\"id\": \"x\"}]", "BIGINT"),
        ("7]", "not one JSON object"),
        ("{\"id\" 1}]", "is not JSON"),
        ("{\"id\":", "never closed"),
        ("] {\"id\": 1}", "after the end"),
    ] {
        notes().json(format!("{open}{end}")).fails(&["line 240002", cause]);
    }
}

#[test]
fn a_missing_key_differs_from_null() {
    let file = "{\"id\":1}\n{\"id\":2,\"note\":null}\n{\"id\":3,\"note\":\"\"}\n{\"id\":4}";
    assert_eq!(notes().json(file).rows(), ["1|DEFAULT", "2|NULL", "3|", "4|DEFAULT"]);
}

#[test]
fn a_column_that_is_not_null_may_be_missing_only_if_it_has_a_default() {
    let n = |has_default| Column { nullable: false, has_default, ..column("n", BIGINT) };
    let table = |has_default| Run::into([column("id", BIGINT), n(has_default)]);
    assert_eq!(table(true).json("{\"id\":1}\n{\"n\":2}").rows(), ["1|DEFAULT", "DEFAULT|2"]);
    table(true).json("{\"n\":null}").fails(&["\"n\"", "NOT NULL"]);
    table(false).json("{\"id\":1}").fails(&["line 1", "\"n\"", "NOT NULL"]);
}

#[test]
fn numbers_keep_every_digit() {
    let table = Run::into([column("d", DataType::Decimal128(38, 18)), column("s", STRING)]);
    let file = r#"{"d": 12345678901234567890.123456789012345678, "s": 1.10}"#;
    assert_eq!(table.json(file).rows(), ["12345678901234567890.123456789012345678|1.10"]);
}

#[test]
fn a_string_column_takes_nested_json_as_text() {
    assert_eq!(notes().json(r#"{"id":1,"note":{"a": [1, "}"]}}"#).rows(), [r#"1|{"a": [1, "}"]}"#]);
}

#[test]
fn a_line_that_is_not_one_object_is_bad() {
    let deep = format!("{{\"note\":{}}}", "[".repeat(100_000));
    for line in ["[{\"id\":1}]", "{\"id\":1,,}", "{\"id\":1} {}", "{\"id\":01}", "null", "{", &deep]
    {
        notes().json(format!("{{\"id\":1}}\n{line}\n")).fails(&["line 2", "not one JSON object"]);
    }
    notes().json(r#"{"id":1,"ID":2}"#).fails(&["\"id\"", "twice"]);
}

#[test]
fn an_unknown_key_is_bad_unless_ignored() {
    let file = "{\"id\":1}\n{\"id\":2,\"extra\":3}\n";
    notes().json(file).fails(&["line 2", "\"extra\"", "--evolve-schema"]);
    assert_eq!(notes().flags("--ignore-unknown").json(file).rows(), ["1", "2"]);
}

#[test]
fn keys_without_end_do_not_become_columns() {
    let file: String = (0..1100).map(|n| format!("{{\"k{n}\":1}}\n")).collect();
    Run::create().json(file).fails(&["line 1001", "MAP"]);
}

#[test]
fn kcat_envelopes_give_their_payloads_partitions_and_offsets() {
    let file = lines([
        kcat("notes", 0, 7, json!(r#"{"id":1,"note":"a"}"#)),
        kcat("notes", 1, 3, json!({"id": 2, "note": "b"})),
        kcat("notes", 0, 9, Value::Null),
    ]);
    assert_eq!(notes().json(&file).rows(), ["1|a", "2|b"]);

    let outcome = notes().flags("--offset-column offset --offset-key topic,partition").json(&file);
    let chunk = &outcome.chunks[0];
    assert_eq!(chunk.offsets, [("notes/0".into(), 9), ("notes/1".into(), 3)].into());
    assert_eq!(chunk.skipped, Skipped { empty: 1, ..Skipped::default() });

    let again = lines([kcat("notes", 0, 7, Value::Null), kcat("notes", 0, 7, Value::Null)]);
    notes().flags("--offset-column offset").json(again).fails(&["line 2", "notes/0"]);
}

#[test]
fn a_payload_that_kcat_could_not_decode_is_bad() {
    let line =
        r#"{"topic":"t","partition":0,"offset":1,"payload":null,"payload_error":"no schema"}"#;
    notes().json(line).fails(&["no schema"]);
}

#[test]
fn a_table_made_for_envelopes_stores_them() {
    let table = Run::into([column("topic", STRING), column("payload", STRING)]);
    let outcome = table.flags("--ignore-unknown").json(kcat("notes", 0, 1, "hi").to_string());
    assert_eq!(outcome.rows(), ["notes|hi"]);
}
