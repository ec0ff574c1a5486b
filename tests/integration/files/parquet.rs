//! Parquet as other programs write it, in queries and in `ingest`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StructArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::data_type::{Int96, Int96Type};
use datafusion::parquet::file::metadata::{
    ParquetMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;

use super::Files;
use crate::shell::shell;

/// Julian days.
const DAY_IN_1970: u32 = 2_440_588;
const DAY_IN_9999: u32 = 5_373_484;

/// One INT96 column, `at`, with these days and nanoseconds.
fn int96(values: &[(u32, u32)]) -> Vec<u8> {
    let schema = parse_message_type("message m { required int96 at; }").unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
    let values: Vec<_> =
        values.iter().map(|(day, nanos)| Int96::from(vec![*nanos, 0, *day])).collect();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

/// One column, `v`, with no dictionary.
fn plain(values: ArrayRef) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("v", values)]).unwrap();
    let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut file = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    file.write(&batch).unwrap();
    file.into_inner().unwrap()
}

fn footer_start(file: &[u8]) -> usize {
    let (rest, length) = file[..file.len() - 4].split_last_chunk().unwrap();
    rest.len() - u32::from_le_bytes(*length) as usize
}

impl Files {
    /// The same query on a file, and on the table that `ingest` makes of it.
    async fn both_give(&self, name: &str, columns: &str, expected: &str) {
        let path = self.path(&format!("{name}.parquet"));
        let output = shell(&self.warehouse, &["ingest", name, &path, "--create"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        for from in [&format!("'{path}'"), name] {
            assert_eq!(
                self.rows(&format!("SELECT {columns} FROM {from}")).await,
                expected,
                "{from}"
            );
        }
    }
}

#[tokio::test]
async fn int96_keeps_far_years_or_nanoseconds() {
    let files = Files::new(&[]).await;
    files.write("far.parquet", int96(&[(DAY_IN_9999, 1000)]));
    files.both_give("far", "at", "9999-12-31T00:00:00.000001").await;
    files.write("fine.parquet", int96(&[(DAY_IN_1970, 1)]));
    files.both_give("fine", "at", "1970-01-01T00:00:00.000000001").await;

    files.fails("SELECT * FROM '@f*.parquet'", "Cannot cast Timestamp(µs)").await;
    files.write("both.parquet", int96(&[(DAY_IN_9999, 0), (DAY_IN_1970, 1)]));
    files.fails("SELECT * FROM '@both.parquet'", "has nanoseconds, and also years outside").await;
}

#[tokio::test]
async fn a_required_field_of_a_null_struct_is_null() {
    let files = Files::new(&[]).await;
    let fields = vec![Field::new("n", DataType::Int32, false)].into();
    let numbers = Arc::new(Int32Array::from(vec![7, 0]));
    let structs = StructArray::new(fields, vec![numbers], Some(vec![true, false].into()));
    files.write("a.parquet", plain(Arc::new(structs)));
    files.both_give("a", "v['n']", "7 | NULL").await;
    files
        .run(
            "SET datafusion.execution.parquet.pushdown_filters = true;
             CREATE TABLE t (v ROW<n INT NOT NULL>); INSERT INTO t SELECT * FROM '@a.parquet'",
        )
        .await;
    for from in ["'@a.parquet'", "t"] {
        assert_eq!(files.rows(&format!("SELECT v['n'] FROM {from} WHERE v['n'] < 9")).await, "7");
    }
}

#[tokio::test]
async fn a_nan_is_found_though_the_bounds_leave_it_out() {
    let files = Files::new(&[]).await;
    files.write("a.parquet", plain(Arc::new(Float64Array::from(vec![1.0, f64::NAN]))));
    assert_eq!(files.rows("SELECT v FROM '@a.parquet' WHERE v > 5").await, "NaN");
    files.both_give("a", "max(v)", "NaN").await;
}

#[tokio::test]
async fn a_nan_with_a_sign_is_the_greatest_too() {
    let files = Files::new(&[]).await;
    files.write("a.parquet", plain(Arc::new(Float64Array::from(vec![1.0, -f64::NAN]))));
    files.write("a.csv", "v\n1.0\n-nan\n");
    files.run("CREATE EXTERNAL TABLE text (v DOUBLE) STORED AS CSV LOCATION '@a.csv'").await;
    for from in ["'@a.parquet'", "text"] {
        assert_eq!(files.rows(&format!("SELECT v FROM {from} ORDER BY v")).await, "1.0 | NaN");
        assert_eq!(files.rows(&format!("SELECT v FROM {from} WHERE v > 5")).await, "NaN");
    }
}

#[tokio::test]
async fn row_groups_count_where_the_footer_says_no_rows() {
    let files = Files::new(&[]).await;
    let mut file = plain(Arc::new(Int32Array::from(vec![1, 2, 3])));
    // In Thrift: the next field is the number 3, and the list of one row group follows.
    let start = footer_start(&file);
    let count = file[start..].windows(4).position(|bytes| bytes == [0x16, 6, 0x19, 0x1c]).unwrap();
    file[start + count + 1] = 0;
    files.write("a.parquet", file);
    files.both_give("a", "sum(v), count(*)", "6 3").await;
}

#[tokio::test]
async fn a_footer_may_have_a_dictionary_at_zero_and_a_field_of_its_writer() {
    let files = Files::new(&[]).await;
    let mut file = plain(Arc::new(Int32Array::from(vec![1, 2, 3])));
    let footer =
        ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(file.clone())).unwrap();
    let mut groups = footer.row_groups().to_vec();
    let chunk = &mut groups[0].columns_mut()[0];
    let builder = chunk.clone().into_builder().set_dictionary_page_offset(Some(0));
    *chunk = builder.set_bloom_filter_length(Some(5000)).build().unwrap();
    let footer = ParquetMetaDataBuilder::new(footer.file_metadata().clone()).set_row_groups(groups);
    file.truncate(footer_start(&file));
    ParquetMetaDataWriter::new(&mut file, &footer.build()).finish().unwrap();
    // In Thrift: the number 5000 becomes a list of one zero.
    let at = file.windows(2).position(|bytes| bytes == [0x90, 0x4e]).unwrap();
    let list = [file[at - 1] & 0xf0 | 9, 0x15, 0];
    file[at - 1..at + 2].copy_from_slice(&list);
    files.write("a.parquet", file);
    files.both_give("a", "sum(v)", "6").await;
}

#[tokio::test]
async fn files_with_other_columns_and_widths_are_one_table() {
    let files = Files::new(&[]).await;
    files
        .run(
            "COPY (SELECT 1::INT AS n, 'x' AS s) TO '@g/a.parquet';
             COPY (SELECT true AS b, 5000000000 AS n) TO '@g/b.parquet'",
        )
        .await;
    assert_eq!(
        files.rows("SELECT * FROM '@g/' ORDER BY n").await,
        "1 x NULL | 5000000000 NULL true"
    );
    assert_eq!(files.rows("SELECT min(n), max(n) FROM '@g/'").await, "1 5000000000");
    files.run("COPY (SELECT 'one' AS n) TO '@g/c.parquet'").await;
    files.fails("SELECT * FROM '@g/'", "c.parquet: column 'n' is Utf8").await;
}

#[tokio::test]
async fn a_scan_reads_only_the_columns_and_row_groups_that_it_needs() {
    let files = Files::new(&[]).await;
    files
        .run(
            "COPY (SELECT value AS n, -value AS other FROM range(1000)) TO '@a.parquet' OPTIONS (max_row_group_size 100);
             SET datafusion.execution.target_partitions = 2;
             SET datafusion.optimizer.repartition_file_min_size = 1",
        )
        .await;
    let plan = files.rows("EXPLAIN ANALYZE SELECT n FROM '@a.parquet' WHERE n = 5").await;
    for part in ["2 groups", "projection=[n]", "row_groups_pruned_statistics=10 total → 1 matched"]
    {
        assert!(plan.contains(part), "{part} is not in {plan}");
    }
}
