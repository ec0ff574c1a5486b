//! Change events: their rows, their encodings, and what must stop them.

use arrow::datatypes::DataType;
use serde_json::{Value, json};

use super::support::*;

const NULL: Value = Value::Null;
const MICROS: i64 = 1_529_507_596_945_104;
const MOMENT: &str = "2018-06-20T15:13:16.945104";
const TOAST: &str = "__debezium_unavailable_value";

fn notes() -> Run {
    let note = Column { nullable: false, ..column("note", STRING) };
    Run::into([key("id", BIGINT), note]).flags(DEBEZIUM)
}

fn event(op: &str, before: Value, after: Value) -> Value {
    json!({"before": before, "after": after, "source": {"lsn": 5}, "op": op, "ts_ms": 1})
}

fn note(id: i64, note: &str) -> Value {
    json!({"id": id, "note": note})
}

/// A create of one column, `v`, with its schema if that is not null.
fn create(mut schema: Value, value: Value) -> String {
    let payload = event("c", NULL, json!({"v": value}));
    if schema.is_null() {
        return payload.to_string();
    }
    schema["field"] = json!("v");
    let row = |name| json!({"type": "struct", "fields": [schema], "optional": true, "field": name});
    json!({"schema": {"type": "struct", "fields": [row("before"), row("after")]}, "payload": payload})
        .to_string()
}

fn named(literal: &str, name: &str) -> Value {
    json!({"type": literal, "name": name})
}

fn decimal_schema() -> Value {
    let parameters = json!({"scale": "2", "connect.decimal.precision": "10"});
    json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters})
}

fn into(value_type: impl Into<ValueType>) -> Run {
    Run::into([column("v", value_type)]).flags(DEBEZIUM)
}

#[test]
fn each_operation_gives_its_rows() {
    let events = [
        event("r", NULL, note(1, "a")),
        event("c", NULL, note(2, "b")),
        event("u", NULL, note(1, "c")),
        event("u", note(2, "b"), note(3, "d")),
        event("d", json!({"id": 1, "note": null}), NULL),
        NULL,
        event("m", NULL, NULL),
    ];
    let rows = ["+I 1|a", "+I 2|b", "+U 1|c", "-U 2|b", "+U 3|d", "-D 1|NULL"];
    let outcome = notes().json(lines(&events));
    assert_eq!(outcome.rows(), rows);
    assert_eq!(outcome.chunks[0].skipped.empty, 2);

    let wrapped = events.clone().map(|event| json!({"schema": null, "payload": event}));
    assert_eq!(notes().json(lines(wrapped)).rows(), rows);
    let piped = events.map(|event| kcat("t", 0, 1, event.to_string()));
    assert_eq!(notes().json(lines(piped)).rows(), rows);
}

#[test]
fn a_change_that_cannot_find_its_row_stops() {
    for op in ["d", "u"] {
        let partial = event(op, json!({"id": null, "note": "a"}), note(1, "b"));
        notes().json(partial.to_string()).fails(&["line 1", "\"id\"", "REPLICA IDENTITY FULL"]);
    }
    notes().json(event("d", NULL, NULL).to_string()).fails(&["REPLICA IDENTITY FULL"]);
    into(BIGINT).json(event("d", json!({"v": 1}), NULL).to_string()).fails(&["primary key"]);
}

#[test]
fn only_an_insert_is_set_aside() {
    let table = notes().rejecting();
    let (bad, good) = (json!({"id": "x", "note": "b"}), event("c", NULL, note(2, "c")));
    let outcome = table.json(lines([event("c", NULL, bad.clone()), good.clone()]));
    assert_eq!(outcome.rows(), ["+I 2|c"]);
    assert_eq!(table.rejects().len(), 1);
    for line in [event("u", note(1, "a"), bad).to_string(), r#"{"op":"d","before":{"#.into()] {
        table.json(format!("{good}\n{line}\n{good}\n")).fails(&["line 2", "cannot be set aside"]);
    }
}

#[test]
fn the_rows_of_an_update_share_an_offset_from_a_path() {
    let mut update = event("u", note(1, "a"), note(1, "b"));
    update["log"] = json!({"seq": 5});
    let table = || notes().flags("--offset-column log.seq");
    let outcome = table().json(update.to_string());
    assert_eq!((outcome.rows().len(), outcome.chunks[0].offsets[""]), (2, 5));
    assert!(table().stored("", 5).json(update.to_string()).rows().is_empty());
}

#[test]
fn a_position_in_the_database_or_a_value_of_the_row_is_no_offset() {
    let update = event("u", NULL, note(1, "b")).to_string();
    for column in ["source.lsn", "source.pos", "ts_ms"] {
        let table = notes().set("--offset-column", column).stored("", 9).rejecting();
        table.json(&update).fails(&[column, "transactions overlap", "Kafka's `offset`"]);
    }
    let log = Run::create().flags("--input-format json --offset-column source.lsn");
    log.json(&update).fails(&["transactions overlap"]);

    let by_id = notes().flags("--offset-column id").stored("", 1).rejecting();
    by_id.json(&update).fails(&["line 1", "outside the row"]);
    assert_eq!(by_id.json(event("c", NULL, note(2, "a")).to_string()).rows(), ["+I 2|a"]);
}

#[test]
fn an_event_that_removes_rows_is_never_set_aside() {
    let create = event("c", NULL, note(1, "a"));
    for (removal, cause) in [
        (event("t", NULL, NULL), "TRUNCATE"),
        (event("d", NULL, NULL), "REPLICA IDENTITY FULL"),
        (event("d", json!({"id": "x"}), NULL), "cannot be set aside"),
        (event("u", json!({"id": null}), note(1, "b")), "REPLICA IDENTITY FULL"),
    ] {
        let outcome = notes().rejecting().json(lines([create.clone(), removal, create.clone()]));
        outcome.fails(&["line 2", cause]);
        assert_eq!(outcome.rows_so_far(), ["+I 1|a"]);
    }
}

#[test]
fn without_a_schema_no_column_is_made_for_what_may_be_encoded() {
    let created = |value| Run::create().flags(DEBEZIUM).json(create(NULL, value));
    let scaled = json!({"scale": 2, "value": "AOE="});
    for value in [json!(19753), json!(-1_706_695_200_000_i64), json!("AJY="), scaled, NULL] {
        created(value).fails_at_once(&["\"v\"", "no schema", "schemas.enable"]);
    }
    for (value, shown) in [(json!(7), "7"), (json!(1.5), "1.5"), (json!("a text"), "a text")] {
        assert_eq!(created(value).rows(), [format!("+I {shown}")]);
    }
}

#[test]
fn the_placeholder_is_never_a_value() {
    let update = |before| event("u", before, note(1, TOAST)).to_string();
    assert_eq!(notes().json(update(NULL)).rows(), ["+U 1|UNCHANGED"]);
    assert_eq!(notes().json(update(note(1, TOAST))).rows(), ["-U 1|NULL", "+U 1|UNCHANGED"]);
    assert_eq!(notes().json(update(note(1, "big"))).rows(), ["-U 1|big", "+U 1|big"]);

    for (value_type, placeholder) in [
        (DataType::Binary, json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")),
        (DataType::new_list(DataType::Utf8, true), json!([TOAST])),
        (DataType::new_list(BIGINT, true), json!(TOAST.as_bytes())),
        (STRING, json!({TOAST: TOAST})),
        (STRING, json!(json!({TOAST: TOAST}).to_string())),
    ] {
        assert_eq!(into(value_type).json(create(NULL, placeholder)).rows(), ["+I UNCHANGED"]);
    }
}

#[test]
fn the_schema_gives_encodings_and_the_types_of_new_columns() {
    let debezium = |literal, name| named(literal, &format!("io.debezium.{name}"));
    let (nanos, scaled) = (format!("{MOMENT}001"), json!({"scale": 3, "value": "MDk="}));
    let dates = json!({"type": "array", "items": debezium("int32", "time.Date")});
    for (schema, value, sql_type, shown) in [
        (debezium("int32", "time.Date"), json!(19753), "DATE", "2024-01-31"),
        (debezium("int32", "time.Time"), json!(3_723_004), "TIME(3)", "01:02:03.004"),
        (debezium("int64", "time.MicroTime"), json!(3_723_004_000_i64), "TIME(3)", "01:02:03.004"),
        (debezium("int64", "time.Timestamp"), json!(-1), "TIMESTAMP(3)", "1969-12-31T23:59:59.999"),
        (debezium("int64", "time.MicroTimestamp"), json!(MICROS), "TIMESTAMP(6)", MOMENT),
        (debezium("int64", "time.NanoTimestamp"), json!(MICROS * 1000 + 1), "TIMESTAMP(9)", &nanos),
        (
            debezium("string", "time.ZonedTimestamp"),
            json!("2018-06-20T15:13:16.945104+02:00"),
            "TIMESTAMP(6) WITH LOCAL TIME ZONE",
            "2018-06-20T13:13:16.945104Z",
        ),
        (named("int32", "org.apache.kafka.connect.data.Date"), json!(-1), "DATE", "1969-12-31"),
        (decimal_schema(), json!("MDk="), "DECIMAL(10, 2)", "123.45"),
        (decimal_schema(), json!("+w=="), "DECIMAL(10, 2)", "-0.05"),
        (debezium("struct", "data.VariableScaleDecimal"), scaled, "STRING", "12.345"),
        (json!({"type": "bytes"}), json!("3q2+7w=="), "BYTES", "deadbeef"),
        (json!({"type": "int16"}), json!(7), "SMALLINT", "7"),
        (dates, json!([0, null]), "ARRAY<DATE>", "[1970-01-01, NULL]"),
    ] {
        let outcome = Run::create().flags(DEBEZIUM).json(create(schema, value));
        assert_eq!(outcome.rows(), [format!("+I {shown}")]);
        assert_eq!(outcome.statements, [format!("CREATE TABLE t (v {sql_type})")]);
    }
}

#[test]
fn without_a_schema_the_column_implies_the_encoding() {
    let timestamp = |precision| ValueType::timestamp(precision, false);
    for (value_type, value, shown) in [
        (DATE.into(), json!(19753), "2024-01-31"),
        (timestamp(3), json!(1_529_507_596_945_i64), "2018-06-20T15:13:16.945"),
        (timestamp(6), json!(MICROS), MOMENT),
        (timestamp(6), json!(0), "1970-01-01T00:00:00"),
        (time(6), json!(3_723_000_000_i64), "01:02:03"),
        (PRICE.into(), json!("12.50"), "12.50"),
        (PRICE.into(), json!(12.5), "12.50"),
        (PRICE.into(), json!({"scale": 1, "value": "fQ=="}), "12.50"),
        (DOUBLE.into(), json!("Infinity"), "inf"),
        (DataType::Binary.into(), json!("3q2+7w=="), "deadbeef"),
    ] {
        assert_eq!(into(value_type).json(create(NULL, value)).rows(), [format!("+I {shown}")]);
    }
}

#[test]
fn without_a_schema_what_would_be_misread_stops() {
    let bare = |value| create(NULL, value);
    for base64 in ["MDk=", "1234"] {
        into(PRICE).json(bare(json!(base64))).fails(&["scale", "decimal.handling.mode"]);
    }
    let (millis, micros) = (bare(json!(MICROS / 1000)), bare(json!(MICROS - 104)));
    into(ValueType::timestamp(6, false)).json(&millis).fails(&["--epoch-unit"]);
    into(ValueType::timestamp(3, false)).json(micros).fails(&["--epoch-unit"]);
    into(time(0)).json(bare(json!(3_723_000_000_i64))).fails(&["precision"]);
    let told = into(ValueType::timestamp(6, false)).flags("--epoch-unit ms").json(&millis);
    assert_eq!(told.rows(), ["+I 2018-06-20T15:13:16.945"]);
}

#[test]
fn a_decimal_is_not_rounded_to_the_column() {
    let outcome = into(DataType::Decimal128(10, 1)).json(create(decimal_schema(), json!("MDk=")));
    outcome.fails(&["123.45", "rounded"]);
}

#[test]
fn events_and_plain_rows_are_not_mistaken_for_each_other() {
    let created = Run::create().json(event("c", NULL, note(1, "a")).to_string());
    created.fails_at_once(&["line 1", "--input-format debezium-json"]);
    notes().json(note(1, "a").to_string()).fails(&["--input-format json"]);
}

#[test]
fn a_count_may_be_written_as_a_fraction() {
    let table = Run::into([column("day", DATE)]).flags(DEBEZIUM);
    assert_eq!(table.json(r#"{"op":"c","after":{"day":19753.0}}"#).rows(), ["+I 2024-01-31"]);
}
