//! Change events of several tables, and of a table whose columns change.

use itertools::Itertools;
use serde_json::{Value, json};

use super::support::*;

fn table(columns: &[&str]) -> Run {
    let others = columns.iter().map(|name| column(name, BIGINT));
    Run::into([key("id", BIGINT)].into_iter().chain(others).collect_vec()).flags(DEBEZIUM)
}

/// A create with its schema. A name that ends in `=` has a default, and one in `!` is required.
fn create(columns: &[&str]) -> Value {
    let name = |column: &str| column.trim_end_matches(['=', '!']).to_owned();
    let field = |column: &&str| {
        let default = column.ends_with('=').then_some(5);
        json!({"type": "int64", "field": name(column), "optional": !column.ends_with('!'), "default": default})
    };
    let row = json!({"type": "struct", "field": "after", "fields": columns.iter().map(field).collect_vec()});
    let after: serde_json::Map<_, _> = columns.iter().map(|c| (name(c), json!(1))).collect();
    json!({"schema": {"type": "struct", "fields": [row]}, "payload": {"op": "c", "after": after}})
}

fn in_kafka(partition: i32, offset: i64, event: Value) -> Value {
    kcat("t", partition, offset, event.to_string())
}

#[test]
fn events_of_several_tables_stop_the_run_unless_the_tables_are_named() {
    let event = |(schema, table, id)| {
        let source = json!({"db": "shop", "schema": schema, "table": table});
        json!({"op": "c", "after": {"id": id}, "source": source})
    };
    let file = lines([("eu", "orders", 1), ("eu", "users", 2), ("us", "orders", 3)].map(event));
    let outcome = table(&[]).rejecting().json(&file);
    outcome.fails(&["line 2", "shop.eu.users", "shop.eu.orders", "--source-table"]);
    assert_eq!(outcome.rows_so_far(), ["+I 1"]);
    Run::create().flags(DEBEZIUM).json(&file).fails_at_once(&["line 2", "--source-table"]);

    let taking = |names| table(&[]).set("--source-table", names).json(&file);
    let outcome = taking("users");
    assert_eq!((outcome.rows(), outcome.chunks[0].skipped.foreign), (vec!["+I 2".into()], 2));
    assert_eq!(taking("eu.orders,shop.us.orders").rows(), ["+I 1", "+I 3"]);
    taking("orders").fails(&["line 3", "shop.us.orders"]);
}

#[test]
fn events_that_were_left_out_move_no_offset() {
    let event = json!({"op": "c", "after": {"id": 1}, "source": {"table": "orders"}});
    let file = lines([in_kafka(0, 1, event), in_kafka(0, 2, Value::Null)]);
    let outcome = table(&[]).flags("--offset-column offset --source-table odrers").json(file);
    assert_eq!((outcome.chunks[0].skipped.foreign, outcome.chunks[0].offsets.len()), (1, 0));
}

#[test]
fn a_column_is_added_only_if_the_older_rows_have_no_value_in_it() {
    let adding = |new| lines([create(&["id!"]), create(&["id!", new])]);
    let evolving = || table(&[]).flags("--evolve-schema").rejecting();
    let outcome = evolving().json(adding("n"));
    assert_eq!(outcome.statements, ["ALTER TABLE t ADD COLUMN n BIGINT"]);
    assert_eq!(outcome.rows(), ["+I 1|DEFAULT", "+I 1|1"]);
    for new in ["n=", "n!"] {
        for table in [evolving(), table(&["n"]), Run::create().flags(DEBEZIUM)] {
            let outcome = table.json(adding(new));
            outcome.fails_at_once(&["line 2", "\"n\"", "with a default or as NOT NULL"]);
        }
        assert_eq!(evolving().json(lines([create(&["id!", new])])).rows(), ["+I 1|1"]);
    }
    let bare = [create(&["id"]), create(&["id", "n"])].map(|event| event["payload"].clone());
    evolving().json(lines(bare)).fails(&["line 2", "\"n\"", "no schema"]);
    table(&[]).rejecting().json(adding("n")).fails(&["line 2", "--evolve-schema"]);
    assert_eq!(table(&[]).flags("--ignore-unknown").json(adding("n=")).rows().len(), 2);
}

#[test]
fn a_column_that_the_source_drops_or_renames_stops_the_run() {
    for later in [&["id"][..], &["id", "renamed"]] {
        let file = lines([create(&["id", "n"]), create(later)]);
        for flag in ["--evolve-schema", "--ignore-unknown"] {
            let outcome = table(&["n"]).flags(flag).rejecting().json(&file);
            outcome.fails_at_once(&["line 2", "\"n\"", "dropped or renamed"]);
            let allowing = table(&["n"]).flags(flag).flags("--allow-missing n");
            assert_eq!(allowing.json(&file).rows().len(), 2);
        }
    }
}

#[test]
fn a_replay_goes_on_once_the_table_has_followed_the_source() {
    let file = lines([in_kafka(0, 1, create(&["id", "n"])), in_kafka(0, 2, create(&["id", "m"]))]);
    let flags = "--offset-column offset --evolve-schema";
    let replay = |column| table(&[column]).flags(flags).stored("t/0", 1).json(&file);
    replay("n").fails(&["line 2", "dropped or renamed"]);
    let outcome = replay("m");
    assert_eq!((outcome.rows(), outcome.statements), (vec!["+I 1|1".to_owned()], vec![]));
}

#[test]
fn a_partition_that_lags_behind_a_new_column_has_dropped_none() {
    let (old, new) = (create(&["id"]), create(&["id", "n"]));
    let events = [(0, old.clone()), (0, new.clone()), (1, old), (1, new)];
    let file = lines(events.map(|(partition, event)| in_kafka(partition, 0, event)));
    assert_eq!(table(&[]).flags("--evolve-schema").json(file).rows().len(), 4);
}
