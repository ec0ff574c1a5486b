//! Bad rows, offsets, computed columns and the flags that govern them.

use proptest::prelude::*;
use serde_json::json;

use super::support::*;

fn notes() -> Run {
    Run::into([column("id", BIGINT), column("note", varchar(3))])
}

fn last_reached(outcome: &Outcome) -> i64 {
    outcome.chunks.last().unwrap().offsets[""]
}

#[test]
fn the_first_bad_row_stops_the_run_after_the_rows_before_it() {
    let outcome = notes().csv("id,note\n1,a\n2,long\nx,c\n4,d\n");
    let message = "in.csv, line 3, column \"note\": \"long\" is too long for VARCHAR(3). \
                   To set bad rows aside and go on, pass --rejects FILE";
    assert_eq!(outcome.error.as_deref(), Some(message));
    assert_eq!(outcome.rows_so_far(), ["1|a"]);
}

#[test]
fn a_long_value_is_cut_short_in_the_message() {
    let outcome = notes().csv(format!("note\n{}\n", "é".repeat(5000)));
    assert!(outcome.error.unwrap().len() < 400);
}

#[test]
fn rejects_takes_each_bad_row_with_its_place_and_reason() {
    let table = notes().rejecting();
    for _ in 0..2 {
        let outcome = table.csv("id,note\r\n1,a\r\nx,\"b\"\r\n3\r\n4,d\r\n");
        assert_eq!(outcome.rows(), ["1|a", "4|d"]);
        assert_eq!(outcome.chunks[0].skipped.rejected, 2);
        let first = json!({
            "file": table.path("in.csv"), "line": 3, "column": "id", "value": "x",
            "reason": "is not a value of type BIGINT", "record": "x,\"b\"",
        });
        let rejects = table.rejects();
        assert_eq!((rejects.len(), &rejects[0], &rejects[1]["line"]), (2, &first, &json!(4)));
    }
}

#[test]
fn rejects_never_overwrites_an_input() {
    let table = notes().rejecting();
    table.file("rejects", "id\n1\n").fails(&["--rejects", "also an input"]);
    assert_eq!(std::fs::read_to_string(table.path("rejects")).unwrap(), "id\n1\n");
}

#[test]
fn offsets_may_have_holes_and_need_no_column() {
    for flags in ["--offset-column SEQ", "--offset-column seq --evolve-schema"] {
        let outcome = notes().flags(flags).csv("seq,id\n0,1\n5,2\n");
        assert_eq!((outcome.rows(), last_reached(&outcome)), (vec!["1".into(), "2".into()], 5));
        assert!(outcome.statements.is_empty());
    }
    assert_eq!(last_reached(&notes().flags("--offset-column id").json("{\"id\":3}")), 3);
}

#[test]
fn a_replay_skips_what_the_table_has_without_judging_it_again() {
    let table = notes().flags("--offset-column seq").stored("", 5);
    let outcome = table.csv("seq,id\n1,bad\n5,2\n6,3\n");
    assert_eq!(outcome.rows(), ["3"]);
    assert_eq!(outcome.chunks[0].skipped, Skipped { replayed: 2, ..Skipped::default() });
}

#[test]
fn offsets_are_kept_under_the_name_of_the_source_or_else_of_their_column() {
    let table = notes().flags("--offset-column seq");
    assert_eq!(table.options.offsets_name(), Some("seq"));
    assert_eq!(table.flags("--source shop").options.offsets_name(), Some("shop"));
}

#[test]
fn each_key_has_its_own_offset() {
    let table = notes().flags("--offset-column seq --offset-key part").stored("a", 7);
    assert_eq!(table.csv("part,seq,id\na,7,1\nb,1,2\na,8,3\n").rows(), ["2", "3"]);
    table.csv("part,seq,id\nb,2,1\nb,2,2\n").fails(&["line 3", "the key \"b\""]);
}

#[test]
fn keys_that_read_alike_when_joined_stay_apart() {
    let table = notes().flags("--offset-column id --offset-key a,b");
    let outcome = table.csv("a,b,id\nx/y,z,2\nx,y/z,1\n");
    assert_eq!(outcome.chunks[0].offsets, [("x%2Fy/z".into(), 2), ("x/y%2Fz".into(), 1)].into());
}

#[test]
fn rows_keep_their_order_through_many_pieces_and_come_before_a_later_error() {
    let padding = "x".repeat(2000);
    let rows: String = (0..3000).map(|id| format!("{id},\"{padding}\n\"\n")).collect();
    let file = [b"id,other\n", rows.as_bytes(), b"\xff\n"].concat();
    let outcome = notes().flags("--ignore-unknown").csv(file);
    outcome.fails(&["line 6002", "not UTF-8"]);
    let ids = outcome.rows_so_far();
    assert!(ids.len() > 2000 && ids.iter().zip(0..).all(|(id, n)| *id == n.to_string()));
}

#[test]
fn an_offset_that_does_not_rise_stops_even_a_run_that_rejects() {
    let table = notes().flags("--offset-column seq").rejecting();
    let outcome = table.csv("seq,id\n5,1\n4,2\n9,3\n");
    outcome.fails(&["line 3", "\"4\" is not above the offset before it, 5"]);
    assert_eq!(last_reached(&outcome), 5);
    table
        .files(&[("a.csv", b"seq,id\n5,1\n"), ("b.csv", b"seq,id\n5,2\n")])
        .fails(&["b.csv, line 2"]);
}

#[test]
fn a_row_needs_a_proper_offset() {
    let table = notes().flags("--offset-column seq");
    table.csv("id\n1\n").fails(&["\"seq\"", "--offset-column"]);
    table.json("{\"id\":1}").fails(&["line 1", "--offset-column"]);
    table.json("{\"seq\":-1}").fails(&["\"-1\" is not an offset"]);
}

#[test]
fn the_offset_passes_a_bad_row_only_if_it_was_set_aside() {
    let file = "seq,id\n1,1\n2,x\n";
    assert_eq!(last_reached(&notes().flags("--offset-column seq").csv(file)), 1);
    let table = notes().flags("--offset-column seq").rejecting();
    assert_eq!(last_reached(&table.csv(file)), 2);
    let replay = table.stored("", 2);
    assert!(replay.csv(file).rows().is_empty());
    assert_eq!(replay.rejects().len(), 1);
}

#[test]
fn a_computed_column_is_checked_like_any_other() {
    let computing = |expression| notes().set("--computed-column", expression);
    let outcome = computing("note=coalesce('#' || id, '?')").json("{\"id\":1}\n{\"id\":null}\n");
    assert_eq!(outcome.rows(), ["1|#1", "NULL|?"]);
    computing("note=id * 10").csv("id\n1\n100\n").fails(&["line 3", "\"1000\" is too long"]);
    computing("note=10 / id").csv("id\n1\n0\n").fails(&["line 3", "zero"]);
    computing("note=nothing").csv("id\n1\n").fails(&["--computed-column note=nothing"]);
    computing("note=upper(note)").csv("id\n1\n").fails(&["itself"]);
    computing("other=id").csv("id\n1\n").fails(&["--evolve-schema"]);
    computing("note=id").csv("id,note\n1,a\n").fails(&["Choose one"]);
}

#[test]
fn a_computed_column_keeps_a_cast_that_rounds() {
    let table = Run::into([column("price", PRICE), column("note", STRING)]);
    let table = table.set("--computed-column", "note=CAST(price AS BIGINT) = 7");
    assert_eq!(table.csv("price\n7.25\n").rows(), ["7.25|true"]);
}

#[test]
fn a_computed_column_is_not_derived_from_a_default_that_it_cannot_see() {
    let table =
        Run::into([Column { has_default: true, ..column("a", BIGINT) }, column("b", BIGINT)]);
    let outcome = table.flags("--computed-column b=a+1").json("{\"a\":1}\n{}\n");
    outcome.fails(&["line 2", "\"a\"", "default"]);
}

proptest! {
    #[test]
    fn no_input_causes_a_panic(text in "(id|note|[0-9é\u{feff} ,;\"{}:\r\n]|\\{\"id\":|sep=){0,40}") {
        for table in [notes().rejecting(), Run::create().flags("--offset-column id")] {
            let error = table.file("in", &text).error.unwrap_or_default();
            prop_assert!(!error.contains("internal"), "{}", error);
        }
    }

    #[test]
    fn what_a_csv_writer_wrote_is_read_back(notes in prop::collection::vec("[a\",;\r\n ]{1,6}", 1..8)) {
        let mut writer = csv::Writer::from_writer(b"id,note\n".to_vec());
        notes.iter().for_each(|note| writer.write_record(["1", note]).unwrap());
        let table = Run::into([column("id", BIGINT), column("note", STRING)]);
        let expected: Vec<_> = notes.iter().map(|note| format!("1|{note}")).collect();
        prop_assert_eq!(table.csv(writer.into_inner().unwrap()).rows(), expected);
    }
}
