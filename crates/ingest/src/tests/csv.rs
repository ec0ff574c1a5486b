//! Each way of saving a CSV file gives the clean one's rows, or a message that names the cause.

use super::support::*;

const CLEAN: &str = "id,name,price,day\n1,Zoë,1234.50,2024-01-31\n2,007,-0.25,2024-03-04\n";
const ROWS: [&str; 2] = ["1|Zoë|1234.50|2024-01-31", "2|007|-0.25|2024-03-04"];

fn orders() -> Run {
    Run::into([
        key("id", BIGINT),
        column("name", STRING),
        column("price", PRICE),
        column("day", DATE),
    ])
}

/// The file must read the same into the table, and into one that `--create` makes of it.
#[track_caller]
fn assert_same(file: impl AsRef<[u8]>) {
    assert_eq!(orders().csv(&file).rows(), ROWS);
    let created = Run::create().csv(&file);
    assert_eq!(created.rows(), ["1|Zoë|1234.5|2024-01-31", "2|007|-0.25|2024-03-04"]);
    let sql = "CREATE TABLE t (id BIGINT, name STRING, price DOUBLE, day DATE)";
    assert_eq!(created.statements, [sql]);
}

fn with_dates(first: &str, second: &str) -> String {
    CLEAN.replace("2024-01-31", first).replace("2024-03-04", second)
}

#[test]
fn clean() {
    assert_same(CLEAN);
    assert_same(CLEAN.trim_end());
}

#[test]
fn byte_order_mark() {
    assert_same(format!("\u{feff}{CLEAN}"));
}

#[test]
fn utf16_in_either_byte_order() {
    let marked = format!("\u{feff}{}", CLEAN.replace(',', "\t").replace('\n', "\r\n"));
    assert_same(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_same(marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
}

#[test]
fn other_encodings_are_refused_by_line() {
    orders().rejecting().csv(b"id,name\n1,a\n2,Zo\xeb\n").fails(&["in.csv, line 3", "not UTF-8"]);
    let unmarked: Vec<_> = "id\n1\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    orders().csv(unmarked).fails(&["line 1", "byte-order mark"]);
}

#[test]
fn any_line_end() {
    assert_same(CLEAN.replace('\n', "\r\n"));
    assert_same(CLEAN.replace('\n', "\r"));
    assert_same(CLEAN.replacen('\n', "\r\n", 1));
}

#[test]
fn any_delimiter() {
    for delimiter in [";", "\t", "|"] {
        assert_same(CLEAN.replace(',', delimiter));
    }
    assert_same(format!("sep=^\n{}", CLEAN.replace(',', "^")));
    assert_eq!(orders().flags("--delimiter ~").csv(CLEAN.replace(',', "~")).rows(), ROWS);
}

#[test]
fn titles_above_the_header() {
    assert_same(format!("Orders report\n\n{CLEAN}"));
    assert_same(format!("Orders report,,,\n,,,\n{CLEAN}"));
    assert_same(format!("# Exported: 2024-05-01\n# Source: shop, north\n{CLEAN}"));
    assert_same(format!("Details,,Values,\n{CLEAN}"));
    assert_same(format!("Price\n{CLEAN}"));
    assert_same(format!("Orders, by day\n{}", CLEAN.replace(',', ";")));
}

#[test]
fn copied_with_its_code_fence() {
    assert_same(format!("```csv\n{CLEAN}```\n"));
}

#[test]
fn full_width_digits() {
    let file = CLEAN.replace("1234.50", "１，２３４．５０").replace("-0.25", "－０．２５");
    assert_eq!(orders().csv(file).rows(), ROWS);
}

#[test]
fn empty_rows() {
    assert_same(format!("\n{}\n,,,\n   \n\n", CLEAN.replace("\n2", "\n\n2")));
}

#[test]
fn a_delimiter_ends_each_row() {
    assert_same(CLEAN.replace('\n', ",\n"));
    assert_same(CLEAN.replacen('\n', ",\n", 1));
    assert_same(CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1));
    let text = "name,city\nAnn,Rome,\nBo,Oslo,\n";
    assert_eq!(Run::create().csv(text).rows(), ["Ann|Rome", "Bo|Oslo"]);
    notes().csv("id,note\n1,a,\n2,b,c\n").fails(&["line 3", "has 3"]);
}

#[test]
fn a_lone_row_that_ends_in_a_delimiter_may_have_shifted() {
    let file = "name,city\nAnn,Rome\nSmith, J,\nBo,Oslo\n";
    Run::create().csv(file).fails(&["line 3", "has 3", "Quote"]);
}

#[test]
fn two_quotes_are_the_empty_string_in_text_and_null_elsewhere() {
    let file = "id,note\n1,\"\"\n\"\",\n\"\",\"\"\n";
    assert_eq!(notes().csv(file).rows(), ["1|", "NULL|NULL", "NULL|"]);
    assert_eq!(Run::create().csv(file).rows(), ["1|", "NULL|NULL", "NULL|"]);
    let as_null = notes().set("--null-value", "");
    assert_eq!(as_null.csv(file).rows(), ["1|NULL", "NULL|NULL", "NULL|NULL"]);
}

#[test]
fn the_index_of_a_data_frame_gets_a_column_unless_it_only_numbers_the_rows() {
    let (numbered, labelled) = (",id,note\n0,1,a\n5,2,b\n", ",id,note\nx,1,a\n");
    let outcome = notes().csv(numbered);
    assert_eq!(outcome.rows(), ["1|a", "2|b"]);
    assert_eq!(outcome.skipped.row_numbers, 2);
    notes().csv(labelled).fails(&["line 2", "\"x\"", "no name"]);
    notes().csv(",note\n7,a\n").fails(&["line 2", "\"7\"", "no name"]);

    let created = Run::create().csv(numbered);
    assert_eq!(created.statements, ["CREATE TABLE t (unnamed_1 BIGINT, id BIGINT, note STRING)"]);
    assert_eq!(created.rows(), ["0|1|a", "5|2|b"]);
    assert_eq!(notes().flags("--evolve-schema").csv(labelled).rows(), ["1|a|x"]);
    let table = Run::into([column("unnamed_1", STRING), column("id", BIGINT)]);
    assert_eq!(table.csv(",id\nx,1\n").rows(), ["x|1"]);
    assert_same(CLEAN.lines().map(|line| format!(",{line}\n")).collect::<String>());
}

#[test]
fn a_space_follows_each_delimiter() {
    assert_same(CLEAN.replace(',', ", "));
    assert_same(CLEAN.replace(',', ", ").replace("Zoë", "\"Zoë\""));
    assert_eq!(notes().csv("id, note\n1, \"a, \"\"b\"\"\"\n").rows(), ["1|a, \"b\""]);
}

#[test]
fn every_field_is_quoted() {
    let line = |line: &str| format!("\"{}\"\r\n", line.replace(',', "\",\""));
    assert_same(CLEAN.lines().map(line).collect::<String>());
}

#[test]
fn files_joined_with_their_headers() {
    assert_same(CLEAN.replace("\n2", "\n\u{feff}id,name,price,day\n2"));
}

#[test]
fn names_in_any_case_and_order() {
    assert_same(CLEAN.replace("id,name,price", "ID, Name ,PRICE "));
    let file = "day,price,name,id\n2024-01-31,1234.5,Zoë,1\n2024-03-04,-.25,007,2\n";
    assert_eq!(orders().csv(file).rows(), ROWS);
    assert_eq!(Run::into([column("order_id", BIGINT)]).csv("Order Id\n1\n").rows(), ["1"]);
}

#[test]
fn decimal_commas_and_thousands_marks() {
    let semicolons = CLEAN.replace(',', ";").replace("-0.25", "-0,25");
    for price in ["1234,50", "1.234,5", "1\u{a0}234,50"] {
        assert_same(semicolons.replace("1234.50", price));
    }
    assert_same(CLEAN.replace("1234.50", "\"1,234.50\""));
    assert_same(CLEAN.replace("1234.50", "1.2345E+03").replace("-0.25", "−0.25"));
    assert_eq!(orders().csv(CLEAN.replace("-0.25", "(0.25)")).rows(), ROWS);
}

#[test]
fn a_number_that_could_be_either_needs_evidence_or_the_flag() {
    let table = || Run::into([column("a", DOUBLE), column("b", DOUBLE)]);
    table().csv("a;b\n1.234;1\n").fails(&["line 2", "\"1.234\"", "--decimal-mark"]);
    table().csv("a,b\n\"1,234\",1\n").fails(&["\"1,234\"", "--decimal-mark"]);
    assert_eq!(table().csv("a,b\n1.234,1\n").rows(), ["1.234|1.0"]);
    assert_eq!(table().csv("a;b\n1.234;0,5\n").rows(), ["1234.0|0.5"]);
    assert_eq!(table().csv("a;b\n1.234;0,5\n2.5;1\n").rows(), ["1.234|0.5", "2.5|1.0"]);
    assert_eq!(table().flags("--decimal-mark comma").csv("a;b\n1.234;1\n").rows(), ["1234.0|1.0"]);
}

#[test]
fn common_spellings_of_dates() {
    assert_same(with_dates("31/01/2024", "04/03/2024"));
    assert_same(with_dates("1/31/2024", "3/4/2024"));
    assert_same(with_dates("31.01.2024", "04.03.2024"));
    assert_same(with_dates("31-01-2024", "04-03-2024"));
    assert_same(with_dates("2024/01/31", "2024/3/4"));
    assert_same(with_dates("31 Jan 2024", "04-MAR-2024"));
    assert_same(with_dates("\"January 31, 2024\"", "Mar 4 2024"));
    assert_eq!(orders().csv(with_dates("20240131", "2024-03-04 00:00:00")).rows(), ROWS);
}

#[test]
fn a_date_that_could_be_either_needs_evidence_or_the_flag() {
    let file = with_dates("2024-01-31", "03/04/2024");
    orders().rejecting().csv(&file).fails(&["line 3", "\"day\"", "03/04/2024", "--date-order"]);
    assert_eq!(orders().flags("--date-order mdy").csv(&file).rows(), ROWS);
    orders().csv(with_dates("31/01/2024", "03/14/2024")).fails(&["--date-order"]);
    orders().csv(with_dates("31/01/24", "04/03/24")).fails(&["century"]);
    orders().csv(with_dates("45322", "45355")).fails(&["spreadsheet"]);
}

#[test]
fn the_date_that_decides_may_be_far_down_the_file() {
    let padding = "x".repeat(1000);
    let file = format!("day,note\n{}13/04/2024,\n", format!("03/04/2024,{padding}\n").repeat(2000));
    let outcome = Run::into([column("day", DATE)]).flags("--ignore-unknown").csv(file);
    assert!(outcome.chunks.len() > 1);
    assert_eq!(outcome.rows()[0], "2024-04-03");
}

#[test]
fn text_is_kept_as_it_is() {
    let file = "id,note\n1, a \n2,\"b,\"\"c\"\"\r\nd\"\n3,5\" nail\n4,NULL\n5,\n";
    let rows = ["1| a ", "2|b,\"c\"\r\nd", "3|5\" nail", "4|NULL", "5|NULL"];
    assert_eq!(notes().csv(file).rows(), rows);
    assert_eq!(notes().csv(file).chunks[0].batch.column(1).null_count(), 1);
    notes().csv("id,note\nN/A,a\n").fails(&["line 2", "--null-value"]);
    let flags = "--trim --null-value \\N --null-value n/a";
    assert_eq!(notes().flags(flags).csv("id,note\nn/a, a \n2,\\N\n").rows(), ["NULL|a", "2|NULL"]);
}

#[test]
fn an_empty_field_is_an_empty_string_where_null_cannot_be_meant() {
    let table =
        Run::into([key("id", STRING), Column { nullable: false, ..column("note", STRING) }]);
    assert_eq!(table.csv("id,note\na,\n").rows(), ["a|"]);
    table.csv("id,note\n,b\n").fails(&["line 2", "\"id\"", "primary key"]);
}

#[test]
fn a_quoted_empty_line_is_the_null_of_a_single_column() {
    assert_eq!(notes().csv("id\n1\n\n\"\"\n2\n").rows(), ["1", "NULL", "2"]);
}

#[test]
fn misplaced_quotes_do_not_swallow_rows() {
    notes().rejecting().csv("id,note\n1,a\n2,\"b\n3,c\n").fails(&["line 3", "never closed"]);
    notes().csv("id,note\n1,\"b\n2,\"c\"\n").fails(&["line 2", "closing quote"]);
    notes().csv("id,note\n1,\"b\" c\n").fails(&["line 2", "closing quote"]);
    notes().csv("\"id,note\n1,b\n").fails(&["line 1"]);
}

#[test]
fn a_row_of_the_wrong_width_is_bad() {
    notes().csv("id,note\n1,Smith, J\n").fails(&["line 2", "has 3", "Quote"]);
    notes().csv("id,note\n1,a\n2\n").fails(&["line 3", "has 1"]);
    notes().csv("id,note,\n1,a,b\n").fails(&["line 2", "\"b\"", "no name"]);
    assert_eq!(notes().flags("--ignore-unknown").csv(",id,note\n0,1,a\n").rows(), ["1|a"]);
}

#[test]
fn lines_are_counted_through_titles_quotes_and_blocks() {
    for end in ["\n", "\r\n", "\r"] {
        let rows = format!("1,\"{}\nb\"\n", "a".repeat(997)).repeat(3000);
        let file = format!("Title\n\nid,note\n{rows}x,c\n").replace('\n', end);
        let outcome = notes().csv(file);
        outcome.fails(&["in.csv, line 6004, column \"id\": \"x\" is not a value of type BIGINT"]);
        assert_eq!(outcome.rows_so_far().len(), 3000);
    }
}

#[test]
fn a_missing_header_is_not_guessed() {
    notes().csv("1,a\n2,b\n").fails(&["id, note", "--no-header"]);
    Run::create().csv("1,a\n2,b\n").fails(&["--no-header"]);
    assert_eq!(notes().flags("--no-header").csv("1;a\n2;b\n").rows(), ["1|a", "2|b"]);
    let created = Run::create().flags("--no-header --skip-lines 1").csv("Title\n1,a\n");
    assert_eq!(created.statements, ["CREATE TABLE t (column1 BIGINT, column2 STRING)"]);
    assert_eq!(created.rows(), ["1|a"]);
    assert_eq!(Run::create().flags("--skip-lines 0").csv("id,1\na,b\n").rows(), ["a|b"]);
}

#[test]
fn unknown_missing_and_repeated_columns() {
    let file = "id,nmae\n1,a\n";
    orders().rejecting().csv(file).fails(&["line 1", "nmae", "\"name\"", "--ignore-unknown"]);
    assert_eq!(orders().flags("--ignore-unknown").csv(file).rows(), ["1"]);
    orders().csv("name\na\n").fails(&["line 1", "\"id\"", "no default"]);
    orders().csv("id,name,NAME\n1,a,b\n").fails(&["\"name\"", "twice"]);
}

#[test]
fn a_file_with_no_rows_gives_none() {
    for file in ["", "\n \n", "id,note\n", "\u{feff}"] {
        assert!(notes().csv(file).rows().is_empty());
    }
    Run::create().csv("").fails(&["empty"]);
    assert_eq!(Run::create().csv("a,b\n").statements, ["CREATE TABLE t (a STRING, b STRING)"]);
}
