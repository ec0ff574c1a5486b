//! CSV and JSON in queries and under an `INSERT`.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use headwater::Headwater;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use super::Files;
use crate::support::{TestWarehouse, rows, try_rows};

#[tokio::test]
async fn columns_of_several_files_go_by_name() {
    let files = Files::new(&[("g/a.csv", "lo,hi\n1,9\n"), ("g/b.csv", "Hi;lo;new\n8;2;x\n")]).await;
    files.run("CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '@g/'").await;
    for from in ["'@g/*.csv'", "'@g/'", "'@g'", "e"] {
        let found = files.rows(&format!("SELECT * FROM {from} ORDER BY lo")).await;
        assert_eq!(found, "1 9 NULL | 2 8 x", "{from}");
    }
    files.write("g/c.csv", "lo\n3.5\n");
    assert_eq!(files.rows("SELECT sum(lo) FROM '@g/*.csv'").await, "6.5");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_row_has_a_say_in_the_columns() {
    let json = "{\"a\":1}\n".repeat(300_000) + r#"{"a":2.75,"b":"late"}"#;
    let csv = format!("a,b\n{}x,2.5\n", "1,1\n".repeat(600_000));
    let files = Files::new(&[("a.json", &json), ("a.csv", &csv)]).await;
    assert_eq!(
        files.rows("SELECT max(a), max(b), count(*) FROM '@a.json'").await,
        "2.75 late 300001"
    );
    assert_eq!(files.rows("SELECT max(a), max(b), count(*) FROM '@a.csv'").await, "x 2.5 600001");
    assert_eq!(files.rows("SELECT * FROM '@a.csv' LIMIT 1").await, "1 1.0");
}

#[tokio::test]
async fn files_as_people_save_them_give_the_same_rows() {
    let files = Files::new(&[]).await;
    let utf16 = "\u{feff}id,day,price\n1,2024-01-31,1234.5\n".encode_utf16();
    files.write("wide.csv", utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    files.write("semicolons.csv", "id;day;price\r\n1;31.01.2024;1.234,5\r\n;;\r\n");
    files.write("title.CSV", "Sales\n\nid,day,price,\n1,1/31/2024,\"1,234.5\",\n");
    files.write("tabs.tsv", "id\tday\tprice\n1\t2024-01-31\t1234.5");
    files.write("array.json", "[\n {\"id\": 1,\n  \"day\": \"2024-01-31\", \"price\": 1234.5}\n]");
    files.write("lines.jsonl", r#"{"id":1,"day":"2024-01-31","price":1234.5}"#);
    for name in ["wide.csv", "semicolons.csv", "title.CSV", "tabs.tsv", "array.json", "lines.jsonl"]
    {
        let found = files.rows(&format!("SELECT * FROM '@{name}'")).await;
        assert_eq!(found, "1 2024-01-31 1234.5", "{name}");
    }
}

#[tokio::test]
async fn semicolons_in_the_only_column_are_no_delimiter() {
    let files =
        Files::new(&[("one.csv", "tags\na;b\nc;d\n"), ("two.csv", "Title\n\na;b\nc;d\n")]).await;
    assert_eq!(files.rows("SELECT tags FROM '@one.csv'").await, "a;b | c;d");
    assert_eq!(files.rows("SELECT b FROM '@two.csv'").await, "d");
}

#[tokio::test]
async fn no_line_that_could_be_a_row_is_left_out() {
    let files = Files::new(&[
        ("wider.csv", "city,tree\nRome,oak\nBern,elm,x\nRiga,fir,y\nGraz,yew,z\n"),
        ("joined.csv", "id,a\n1,x\nid,a\n2,y\nid,a,b\n3,z,4\n5,w,6\n7,v,8\n"),
        ("words.csv", "key,value\na,b\nkey,value\n"),
        ("empty.csv", "id,a\n1,\"\",\n2,,\n"),
    ])
    .await;
    files.fails("SELECT * FROM '@wider.csv'", "line 1 above it").await;
    assert_eq!(files.rows("SELECT sum(id), sum(b) FROM '@joined.csv'").await, "18 18");
    assert_eq!(files.rows("SELECT * FROM '@words.csv'").await, "a b | key value");
    assert_eq!(files.rows("SELECT id, length(a) FROM '@empty.csv'").await, "1 0 | 2 NULL");
}

#[tokio::test]
async fn what_copy_writes_is_read_back() {
    let files = Files::new(&[]).await;
    let query = "SELECT * FROM (VALUES (1, 'a,\"b\"\nc', 'x'), (2, NULL, 'y')) AS v(\"Id\", s, p)";
    for format in ["csv", "json"] {
        for (codec, ending) in [("gzip", "gz"), ("zstd", "zst"), ("bzip2", "bz2"), ("xz", "xz")] {
            let file = format!("'@a.{format}.{ending}'");
            files
                .run(&format!(
                    "COPY ({query}) TO {file} STORED AS {format} OPTIONS (compression {codec})"
                ))
                .await;
            let found = files.rows(&format!("SELECT \"Id\", s FROM {file}")).await;
            assert_eq!(found, "1 a,\"b\"\nc | 2 NULL", "{file}");
        }
    }
    for format in ["csv", "json", "parquet", "arrow"] {
        files
            .run(&format!("COPY ({query}) TO '@{format}/' STORED AS {format} PARTITIONED BY (p)"))
            .await;
        let found = files.rows(&format!("SELECT \"Id\", p FROM '@{format}/' WHERE p = 'y'")).await;
        assert_eq!(found, "2 y", "{format}");
    }
}

#[tokio::test]
async fn a_folder_has_one_kind_of_file() {
    let files =
        Files::new(&[("g/a.csv", "n\n1\n"), ("g/_SUCCESS", "ok"), ("g/_log.json", "{}")]).await;
    assert_eq!(files.rows("SELECT * FROM '@g/'").await, "1");
    files.write("g/b.json", r#"{"n":2}"#);
    files.fails("SELECT * FROM '@g/'", "a.csv and b.json are different kinds of file").await;
}

#[tokio::test]
async fn an_insert_reads_by_the_types_of_the_table() {
    let csv = "zip,amount,version,price,at\n01234,1234567890123456.78,1.50,-1.005,2024-01-31 10:00:00.0006\n";
    let json = r#"{"tags":{"a":1},"raw":{"b":[1]},"none":null}"#;
    let files = Files::new(&[("a.csv", csv), ("a.json", json)]).await;
    let columns =
        "(zip STRING, amount DECIMAL(18, 2), version STRING, price DECIMAL(5, 2), at TIMESTAMP(3))";
    files
        .run(&format!(
            "CREATE TABLE t {columns}; INSERT INTO t SELECT * FROM '@a.csv';
             CREATE TABLE u {columns} AS SELECT * FROM '@a.csv';
             CREATE TABLE j (tags MAP<STRING, INT>, raw STRING, none ROW<n INT>);
             INSERT INTO j SELECT * FROM '@a.json'"
        ))
        .await;
    for table in ["t", "u"] {
        let found = files.rows(&format!("SELECT * FROM {table}")).await;
        assert_eq!(found, "01234 1234567890123456.78 1.50 -1.01 2024-01-31T10:00:00.001");
    }
    assert_eq!(files.rows("SELECT * FROM j").await, r#"{a: 1} {"b":[1]} NULL"#);
}

#[tokio::test]
async fn a_whole_file_fills_the_columns_that_it_names() {
    let files = Files::new(&[
        ("swapped.csv", "Hi,lo\n9,1\n"),
        ("swapped.json", r#"{"hi":9,"lo":1}"#),
        ("renamed.csv", "x,y\n1,9\n"),
        ("half.csv", "hi,x\n9,1\n"),
        ("empty.csv", ""),
    ])
    .await;
    files
        .run(
            "CREATE TABLE t (lo INT, hi INT); COPY (SELECT 9 AS hi, 1 AS lo) TO '@swapped.parquet'",
        )
        .await;
    for (rest, expected) in [
        ("SELECT * FROM '@swapped.csv'", "1 9"),
        ("SELECT * FROM '@swapped.json'", "1 9"),
        ("SELECT * FROM '@swapped.parquet'", "1 9"),
        ("SELECT * FROM '@renamed.csv'", "1 9"),
        ("SELECT hi, lo FROM '@swapped.json'", "9 1"),
        ("(lo, hi) SELECT * FROM '@swapped.json'", "9 1"),
    ] {
        files.run(&format!("INSERT OVERWRITE t {rest}")).await;
        assert_eq!(files.rows("SELECT * FROM t").await, expected, "{rest}");
    }
    files.fails("INSERT INTO t SELECT * FROM '@half.csv'", "list them after SELECT").await;
    files.fails("INSERT INTO t SELECT * FROM '@empty.csv'", "Is its file empty?").await;
}

#[tokio::test]
async fn text_reaches_the_table_through_the_rest_of_the_query() {
    let files = Files::new(&[("p=x/a.csv", "id,v\n1,1.50\n2,10.0\n")]).await;
    files.run("CREATE TABLE t (v STRING); CREATE VIEW w AS SELECT * FROM '@p=x/a.csv'").await;
    for (query, expected) in [
        ("SELECT v FROM w WHERE v < 9", "1.50"),
        ("SELECT v AS other FROM w ORDER BY v DESC LIMIT 1", "10.0"),
        ("WITH c AS (SELECT * FROM w) SELECT b.v FROM c a JOIN c b ON a.id = b.id + 1", "1.50"),
        ("SELECT v FROM (VALUES (1), (3)) k(id) LEFT JOIN w USING (id)", "1.50 | NULL"),
        ("SELECT v FROM w WHERE id = 1 UNION ALL SELECT v FROM w", "1.50 | 1.50 | 10.0"),
        ("SELECT v FROM w UNION SELECT v FROM w", "1.50 | 10.0"),
        ("SELECT v FROM w QUALIFY row_number() OVER (ORDER BY id) = 1", "1.50"),
        ("SELECT v FROM w WHERE id IN (SELECT min(id) FROM w)", "1.50"),
        ("SELECT v FROM '@*.csv' WHERE p = 'x' AND id = 1", "1.50"),
    ] {
        files.run(&format!("INSERT OVERWRITE t {query}")).await;
        assert_eq!(files.rows("SELECT * FROM t ORDER BY v").await, expected, "{query}");
    }
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_refused_unless_its_row_is_left_out() {
    let files =
        Files::new(&[("a.csv", "id,day\n1,2024-03-25\n2,45376\n"), ("b.csv", "id,day\n2,45376\n")])
            .await;
    files.run("CREATE TABLE t (id BIGINT, day DATE)").await;
    let problem = r#"column "day": "45376" is a number, not a date"#;
    files.fails("INSERT INTO t SELECT * FROM '@a.csv'", &format!("a.csv, line 3, {problem}")).await;
    files.fails("INSERT INTO t SELECT * FROM '@b.csv'", &format!("b.csv, line 2, {problem}")).await;
    for rest in ["WHERE id = 1", "WHERE day <> '45376'", "LIMIT 1"] {
        files.run(&format!("INSERT INTO t SELECT * FROM '@a.csv' {rest}")).await;
    }
    assert_eq!(files.rows("SELECT count(*), max(day) FROM t").await, "3 2024-03-25");
}

#[tokio::test]
async fn a_date_with_two_readings_stays_text_until_an_option_decides() {
    let files = Files::new(&[("a.csv", "day\n03/04/2024\n")]).await;
    assert_eq!(files.rows("SELECT * FROM '@a.csv'").await, "03/04/2024");
    files
        .run(
            "CREATE TABLE t (day DATE);
             CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '@a.csv' OPTIONS (date_order 'dmy')",
        )
        .await;
    files.fails("INSERT INTO t SELECT * FROM '@a.csv'", "OPTIONS (date_order 'dmy')").await;
    assert_eq!(files.rows("SELECT * FROM e").await, "2024-04-03");
    let wrong = "CREATE EXTERNAL TABLE f STORED AS CSV LOCATION '@a.csv' OPTIONS (date_order 'x')";
    files.fails(wrong, "option 'date_order' cannot be 'x': write dmy or mdy").await;
}

#[tokio::test]
async fn a_time_with_no_offset_is_in_the_zone_of_the_session() {
    let files = Files::new(&[("a.csv", "at\n2024-07-01 12:00:00\n")]).await;
    files
        .run(
            "CREATE TABLE t (at TIMESTAMP(6) WITH LOCAL TIME ZONE);
             SET timezone = 'Europe/Berlin'; INSERT INTO t SELECT * FROM '@a.csv'",
        )
        .await;
    assert_eq!(files.rows("SELECT to_unixtime(at) % 86400 / 3600 FROM t").await, "10");
}

#[tokio::test]
async fn an_external_table_may_declare_its_columns_and_dialect() {
    let files = Files::new(&[
        ("swapped.csv", "hi,lo\n9,01\n"),
        ("renamed.csv", "x,y\n01,9\n"),
        ("bare.csv", "01:9\n"),
        ("notes.csv", "lo,hi\n# a note\n01,9\n"),
        ("half.csv", "hi,x\n9,01\n"),
    ])
    .await;
    let create = |name: &str, options: &str| {
        format!(
            "CREATE EXTERNAL TABLE {name} (lo VARCHAR, hi INT UNSIGNED) \
             STORED AS CSV LOCATION '@{name}.csv' {options}"
        )
    };
    for (name, options) in [
        ("swapped", ""),
        ("renamed", "OPTIONS ('format.has_header' 'true')"),
        ("bare", "OPTIONS (has_header 'false', delimiter ':')"),
        ("notes", "OPTIONS (comment '#')"),
    ] {
        files.run(&create(name, options)).await;
        assert_eq!(files.rows(&format!("SELECT * FROM {name}")).await, "01 9", "{name}");
    }
    files.run(&create("half", "")).await;
    files.fails("SELECT * FROM half", "Declare them under the header's names").await;

    files
        .run(
            "CREATE EXTERNAL TABLE written (n INT, s VARCHAR) STORED AS CSV LOCATION '@out/' OPTIONS (delimiter '|');
             INSERT INTO written VALUES (1, 'a,b')",
        )
        .await;
    assert_eq!(files.rows("SELECT * FROM written").await, "1 a,b");
}

#[tokio::test]
async fn a_broken_file_is_refused_by_its_line() {
    let files =
        Files::new(&[("a.csv", "a,b\n1,2\n3,4\n5\n"), ("a.json", "{\"a\":1}\n{\"a\"\n")]).await;
    files.fails("SELECT * FROM '@a.csv'", "a.csv, line 4: the row should have 2 fields").await;
    files.fails("SELECT * FROM '@a.json'", "a.json, line 2: this is not one JSON object").await;
    files.write("old.csv", b"name\ncaf\xe9\n");
    files.fails("SELECT * FROM '@old.csv'", "OPTIONS (encoding 'windows-1252')").await;
}

#[tokio::test]
async fn an_application_decides_whether_sql_names_files_and_in_which_stores() {
    let store = Arc::new(InMemory::new());
    store.put(&"g/a.csv".into(), "zip;n\n01234;0,5\n".into()).await.unwrap();
    let query = "SELECT * FROM 'memory://files/g/'";
    for allows_files in [false, true] {
        let (warehouse, context) = (TestWarehouse::new(), SessionContext::new());
        context.register_object_store(&"memory://files".parse().unwrap(), store.clone());
        let context = if allows_files { context.enable_url_table() } else { context };
        let db = Headwater::builder(warehouse.path()).context(context).open().await.unwrap();
        match allows_files {
            true => assert_eq!(rows(&db, query).await, ["01234 0.5"]),
            false => {
                assert!(try_rows(&db, query).await.unwrap_err().to_string().contains("not found"))
            }
        }
    }
}
