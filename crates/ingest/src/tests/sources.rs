//! Compression, formats, Parquet and limits.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Int32Type, Int64Type};

use super::support::*;

fn parquet_into(value_type: impl Into<ValueType>, array: impl Array + 'static) -> Outcome {
    Run::into([column("v", value_type)]).file("in.parquet", parquet([("V", Arc::new(array))]))
}

#[test]
fn several_files_of_any_format_and_compression_are_read_in_order() {
    let zstd = zstd::encode_all(&b"{\"id\":3}\n"[..], 0).unwrap();
    let parquet = parquet([("id", Arc::new(Int32Array::from(vec![4])))]);
    let files: [(&str, &[u8]); 6] = [
        ("a.CSV.gz", &[gzip("id\n1\n"), gzip("2\n")].concat()),
        ("b.jsonl.zst", &zstd),
        ("c.parquet", &parquet),
        ("d.parquet.gz", &gzip(&parquet)),
        ("e.txt", b"\n {\"id\":5}"),
        ("f", &gzip("id\n6")),
    ];
    let outcome = notes().files(&files);
    assert_eq!(outcome.rows(), ["1", "2", "3", "4", "4", "5", "6"]);
    let size: usize = files.iter().map(|(_, content)| content.len()).sum();
    assert_eq!(outcome.chunks.last().unwrap().bytes_read, size as u64);
}

#[test]
fn the_flag_outranks_the_name() {
    assert_eq!(notes().flags("--input-format json").csv("{\"id\":1}").rows(), ["1"]);
}

#[test]
fn a_file_that_is_cut_short_missing_or_a_folder_is_named() {
    let text = "id,note\n1,a\n".repeat(100);
    for whole in [gzip(&text), zstd::encode_all(text.as_bytes(), 0).unwrap()] {
        notes().csv(&whole[..whole.len() - 3]).fails(&["cannot read in.csv"]);
    }
    notes().file("in.parquet", "id\n1\n").fails(&["in.parquet", "not Parquet"]);
    let table = notes();
    table.paths(&[table.path("none.csv")]).fails(&["cannot read none.csv"]);
    table.paths(&[table.path("")]).fails(&["directory"]);
}

#[test]
fn only_files_have_a_size() {
    let table = notes();
    let path = table.path("in.csv");
    std::fs::write(&path, "id\n").unwrap();
    assert_eq!(table.job(&[path.clone(), path.clone()]).unwrap().total_bytes(), Some(6));
    assert_eq!(table.job(&[path, "-".into()]).unwrap().total_bytes(), None);
}

#[test]
fn a_long_line_is_refused() {
    let table = notes().flags("--max-line-size 1024").rejecting();
    let long = "x".repeat(1100);
    table.csv(format!("id,note\n1,{long}\n")).fails(&["line 2", "1024 bytes", "--max-line-size"]);
    table.json(format!("{{}}\n{{\"note\":\"{long}\"}}\n")).fails(&["line 2", "--max-line-size"]);
    let unclosed = format!("id,note\n1,\"a\n{}", "2,b\n".repeat(400_000));
    table.csv(unclosed).fails(&["line 2", "--max-line-size"]);
    assert_eq!(notes().csv(format!("id,note\n1,{}\n", "x".repeat(3 << 20))).rows().len(), 1);
}

#[test]
fn parquet_values_change_type_only_if_nothing_is_lost() {
    let floats = |value| Float64Array::from(vec![Some(1.0), None, Some(value)]);
    assert_eq!(parquet_into(PRICE, floats(0.1)).rows(), ["1.00", "NULL", "0.10"]);
    parquet_into(BIGINT, floats(1.5)).fails(&["in.parquet, row 3", "\"1.5\"", "rounded"]);
    parquet_into(DataType::Int8, Int64Array::from(vec![300])).fails(&["range of TINYINT"]);
    parquet_into(BIGINT, UInt64Array::from(vec![u64::MAX])).fails(&["range of BIGINT"]);
    parquet_into(varchar(2), StringArray::from(vec!["abc"])).fails(&["too long"]);
    parquet_into(BIGINT, Date32Array::from(vec![1])).fails(&["1970-01-02"]);
    parquet_into(BIGINT, BinaryArray::from(vec![&b"1"[..]])).fails(&["\"v\"", "does not convert"]);
    assert_eq!(parquet_into(STRING, BinaryArray::from(vec![&b"a"[..]])).rows(), ["a"]);
    assert_eq!(parquet_into(DATE, StringArray::from(vec!["31/01/2024"])).rows(), ["2024-01-31"]);
    let words: DictionaryArray<Int32Type> = ["a", "a"].into_iter().collect();
    assert_eq!(parquet_into(STRING, words).rows(), ["a", "a"]);

    let nanos = |value| TimestampNanosecondArray::from(vec![value]).with_timezone("Asia/Tokyo");
    let millis = || ValueType::timestamp(3, true);
    assert_eq!(parquet_into(millis(), nanos(1_000_000)).rows(), ["1970-01-01T00:00:00.001Z"]);
    parquet_into(millis(), nanos(1)).fails(&["rounded"]);
}

#[test]
fn nested_parquet_values_are_checked_part_by_part() {
    let rows = |last| [Some([Some(1)]), None, Some([Some(last)])];
    let lists = |last| LargeListArray::from_iter_primitive::<Int64Type, _, _>(rows(last));
    let bytes = || DataType::new_list(DataType::Int8, true);
    assert_eq!(parquet_into(bytes(), lists(2)).rows(), ["[1]", "NULL", "[2]"]);
    parquet_into(bytes(), lists(300)).fails(&["row 3", "\"300\"", "TINYINT"]);
    parquet_into(BIGINT, lists(2)).fails(&["ARRAY<BIGINT> does not convert to BIGINT"]);
}

#[test]
fn a_table_made_from_parquet_has_its_types() {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), UInt8Builder::new());
    maps.keys().append_value("k");
    maps.values().append_value(200);
    maps.append(true).unwrap();
    let inner: ArrayRef = Arc::new(LargeStringArray::from(vec!["s"]));
    let file = parquet([
        ("Big", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("at", Arc::new(TimestampSecondArray::from(vec![1]))),
        ("map", Arc::new(maps.finish())),
        ("row", Arc::new(StructArray::try_from(vec![("inner", inner)]).unwrap())),
    ]);
    let outcome = Run::create().file("in.parquet", file);
    let columns =
        "big DECIMAL(20, 0), at TIMESTAMP(3), map MAP<STRING, SMALLINT>, row ROW<inner STRING>";
    assert_eq!(outcome.statements, [format!("CREATE TABLE t ({columns})")]);
    assert_eq!(outcome.rows(), ["18446744073709551615|1970-01-01T00:00:01|{k: 200}|{inner: s}"]);
}

#[test]
fn the_row_numbers_of_a_data_frame_need_no_column() {
    let numbers = || Arc::new(Int64Array::from(vec![3, 8])) as ArrayRef;
    let file = parquet([("id", numbers()), ("__index_level_0__", numbers())]);
    let outcome = notes().file("in.parquet", file);
    assert_eq!((outcome.rows(), outcome.skipped.row_numbers), (vec!["3".into(), "8".into()], 2));
    let file = parquet([("__index_level_0__", numbers())]);
    notes().file("in.parquet", file).fails(&["__index_level_0__", "no such column"]);
}

#[test]
fn parquet_rows_have_offsets_and_can_be_rejected() {
    let table =
        Run::into([column("id", BIGINT)]).flags("--offset-column n").stored("", 1).rejecting();
    let file = parquet([
        ("n", Arc::new(Int32Array::from(vec![1, 2, 3]))),
        ("id", Arc::new(StringArray::from(vec!["1", "x", "3"]))),
    ]);
    assert_eq!(table.file("in.parquet", file).rows(), ["3"]);
    assert_eq!(table.rejects()[0]["row"], 2);
    assert_eq!(table.rejects()[0]["record"], r#"{"n":"2","id":"x"}"#);
}
