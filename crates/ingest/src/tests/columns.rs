//! `--create` and `--evolve-schema`.

use arrow::datatypes::DataType;

use super::support::*;

/// The type that `--create` gives a column, which must then take every value.
#[track_caller]
fn created(outcome: Outcome, count: usize) -> String {
    assert_eq!(outcome.rows().len(), count);
    let definition = outcome.statements[0].strip_prefix("CREATE TABLE t (n BIGINT, v ").unwrap();
    definition.strip_suffix(')').unwrap().to_owned()
}

#[test]
fn csv_values_get_a_type_that_loses_nothing() {
    for (values, expected) in [
        (&["1", "", "-2"][..], "BIGINT"),
        (&["1", "007"], "STRING"),
        (&["+4930123"], "STRING"),
        (&["1", "2.0"], "DOUBLE"),
        (&["1", "NaN", "-inf"], "DOUBLE"),
        (&["1", "(2.5)", "0.5-"], "DOUBLE"),
        (&["(49)"], "STRING"),
        (&["1", "x"], "STRING"),
        (&["12345678901234567890"], "DECIMAL(38, 0)"),
        (&["0.5", "9007199254740993"], "DECIMAL(38, 1)"),
        (&["1234567890123456789012345678901234567891"], "STRING"),
        (&["True", "false"], "BOOLEAN"),
        (&["2024-01-31", "2024-01-31 10:00"], "TIMESTAMP(6)"),
        (&["2024-01-31T10:00:00.0000001Z"], "TIMESTAMP(9) WITH LOCAL TIME ZONE"),
        (&["10:00:00"], "TIME(3)"),
        (&["3:10"], "STRING"),
        (&["1.2.3"], "STRING"),
        (&[""], "STRING"),
    ] {
        let file: String = values.iter().map(|value| format!("1,{value}\n")).collect();
        let outcome = Run::create().csv(format!("n,v\n{file}"));
        assert_eq!(created(outcome, values.len()), expected, "{values:?}");
    }
}

#[test]
fn other_columns_tell_a_thousands_mark_from_a_decimal_one() {
    let outcome = Run::create().csv("n;v\n1.200;0,5\n");
    assert_eq!(outcome.statements, ["CREATE TABLE t (n BIGINT, v DOUBLE)"]);
    assert_eq!(outcome.rows(), ["1200|0.5"]);
}

#[test]
fn json_values_keep_the_type_that_they_have() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    for (values, expected) in [
        (&["null", "1"][..], "BIGINT"),
        (&["\"1\""], "STRING"),
        (&["1", "NaN", "-Infinity"], "DOUBLE"),
        (&["1", "true"], "STRING"),
        (&["\"2024-01-31\""], "DATE"),
        (&["\"03/04/2024\""], "STRING"),
        (&["[]", "[1, 2.5]"], "ARRAY<DOUBLE>"),
        (&["{\"A\":1}", "{\"b\":[\"x\"]}"], "ROW<a BIGINT, b ARRAY<STRING>>"),
        (&["{}"], "STRING"),
        (&["[1]", "{\"a\":1}"], "STRING"),
        (&[&deep], &format!("{}STRING{}", "ARRAY<".repeat(16), ">".repeat(16))),
    ] {
        let file: String =
            values.iter().map(|value| format!("{{\"n\":1,\"v\":{value}}}\n")).collect();
        assert_eq!(created(Run::create().json(file), values.len()), expected);
    }
}

#[test]
fn every_row_of_every_file_has_a_say() {
    let long = format!("a,b\n{}x,\n", format!("1,{}\n", "y".repeat(1000)).repeat(2000));
    let outcome = Run::create().files(&[("1.csv", long.as_bytes()), ("2.json", b"{\"C\":1}")]);
    assert_eq!(outcome.statements, ["CREATE TABLE t (a STRING, b STRING, c BIGINT)"]);
    assert_eq!(outcome.rows().len(), 2002);
}

#[test]
fn create_takes_keys_partitions_and_options() {
    let flags = "--primary-key day,order_id --partition-by DAY --table-option bucket=4";
    let table = Run::create().flags(flags).set("--computed-column", "day=CAST(at AS DATE)");
    let outcome = table.csv("Order Id,At\n1,2024-01-31 10:00\n");
    let sql = "CREATE TABLE t (order_id BIGINT NOT NULL, at TIMESTAMP(6), day DATE NOT NULL, \
               PRIMARY KEY (day, order_id)) PARTITIONED BY (day) WITH ('bucket' = '4')";
    assert_eq!(outcome.statements, [sql]);
    assert_eq!(outcome.rows(), ["1|2024-01-31T10:00:00|2024-01-31"]);
    Run::create().flags("--primary-key x").csv("a,b\n1,2\n").fails(&["--primary-key", "a, b"]);
}

#[test]
fn create_leaves_a_table_that_exists() {
    let outcome = Run::into([column("a", STRING)]).flags("--create").csv("a\n1\n");
    assert_eq!((outcome.rows(), outcome.statements), (vec!["1".to_owned()], vec![]));
}

#[test]
fn evolving_widens_a_type_within_its_family() {
    for (narrow, values, wide) in [
        (DataType::Int16.into(), "1\n70000", "BIGINT"),
        (DataType::Int32.into(), "0.25", "DECIMAL(12, 2)"),
        (BIGINT.into(), "12345678901234567890", "DECIMAL(20, 0)"),
        (DataType::Float32.into(), "0.123456789", "DOUBLE"),
        (PRICE.into(), "0.125\n12345678901", "DECIMAL(14, 3)"),
        (varchar(2), "abc", "STRING"),
        (ValueType::timestamp(0, false), "2024-01-31 10:00:00.1234", "TIMESTAMP(6)"),
    ] {
        let table = Run::into([column("v", narrow)]).flags("--evolve-schema");
        let outcome = table.csv(format!("v\n{values}\n"));
        assert_eq!(outcome.statements, [format!("ALTER TABLE t ALTER COLUMN v TYPE {wide}")]);
        assert_eq!(outcome.rows().len(), values.lines().count());
    }
}

#[test]
fn a_time_is_widened_by_way_of_text() {
    let table = Run::into([column("v", time(0))]);
    let outcome = table.flags("--evolve-schema").csv("v\n10:00:00.25\n");
    let steps = ["STRING", "TIME(3)"].map(|to| format!("ALTER TABLE t ALTER COLUMN v TYPE {to}"));
    assert_eq!(outcome.statements, steps);
}

#[test]
fn a_bad_row_stops_a_file_before_the_table_changes() {
    let table =
        Run::into([key("id", DataType::Int8), column("n", BIGINT)]).flags("--evolve-schema");
    assert_eq!(table.csv("id,New\n1,a\n").statements, ["ALTER TABLE t ADD COLUMN new STRING"]);
    for file in ["id,new\n300,a\n", "id,n,new\n1,x,a\n"] {
        table.csv(file).fails_at_once(&["line 2"]);
    }
}
