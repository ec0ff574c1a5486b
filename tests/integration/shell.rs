//! The `headwater` program, alone and in several processes at once.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Output, Stdio};

use crate::support::TestWarehouse;

pub fn shell(warehouse: &TestWarehouse, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_headwater"));
    warehouse.pass_to(&mut command);
    command.args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What these statements print as CSV.
pub fn csv(warehouse: &TestWarehouse, sql: &str) -> String {
    stdout(shell(warehouse, &["-q", "--format", "csv", "-c", sql]).output().unwrap())
}

/// Sends the signal of this name, such as `TERM`.
#[cfg(unix)]
pub fn signal(child: &std::process::Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Runs four processes at once, each with the statements that `statement(process, round)` gives.
fn four_processes(
    warehouse: &TestWarehouse,
    rounds: usize,
    statement: impl Fn(usize, usize) -> String,
) {
    let start = |process| {
        let script: Vec<_> = (0..rounds).map(|round| statement(process, round)).collect();
        shell(warehouse, &["-q", "-c", &script.join(";")]).spawn().unwrap()
    };
    let running: Vec<_> = (0..4).map(start).collect();
    for process in running {
        let output = process.wait_with_output().unwrap();
        // One that keeps losing takes the table's lock, which on an object store lasts a while.
        let warnings = String::from_utf8_lossy(&output.stderr);
        assert!(warnings.lines().all(|line| line.contains("waiting for another")), "{warnings}");
        assert!(output.status.success());
    }
}

#[test]
fn four_processes_that_insert_lose_nothing() {
    for key in ["", "PRIMARY KEY"] {
        let warehouse = TestWarehouse::anywhere();
        csv(&warehouse, &format!("CREATE TABLE t (id INT {key})"));
        four_processes(&warehouse, 40, |process, round| {
            format!("INSERT INTO t VALUES ({})", process * 40 + round)
        });
        assert_eq!(csv(&warehouse, "SELECT count(*) n, sum(id) s FROM t"), "n,s\n160,12720\n");
    }
}

#[test]
fn four_processes_that_increment_one_row_lose_no_increment() {
    for vectors in [false, true] {
        let warehouse = TestWarehouse::anywhere();
        let options = format!("'bucket' = '1', 'deletion-vectors.enabled' = '{vectors}'");
        csv(
            &warehouse,
            &format!(
                "CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH ({options}); INSERT INTO t VALUES (1, 0)"
            ),
        );
        four_processes(&warehouse, 25, |_, _| "UPDATE t SET n = n + 1".to_owned());
        assert_eq!(csv(&warehouse, "SELECT n FROM t"), "n\n100\n");
    }
}

#[test]
fn four_processes_that_upsert_the_same_keys_into_dynamic_buckets_leave_no_duplicate() {
    let warehouse = TestWarehouse::anywhere();
    csv(
        &warehouse,
        "CREATE TABLE t (id INT PRIMARY KEY) WITH ('dynamic-bucket.target-row-num' = '7')",
    );
    four_processes(&warehouse, 8, |process, round| {
        let first = (process * 2 + round) % 8 * 4;
        format!("INSERT INTO t SELECT * FROM range({first}, {first} + 4)")
    });
    assert_eq!(csv(&warehouse, "SELECT count(*) n, count(DISTINCT id) d FROM t"), "n,d\n32,32\n");
}

#[test]
fn csv_shows_nested_values_as_text() {
    let warehouse = TestWarehouse::new();
    let printed = csv(&warehouse, "SELECT 1 AS n, [1, NULL] AS l, named_struct('a', 2) AS r");
    assert_eq!(printed, "n,l,r\n1,\"[1, NULL]\",{a: 2}\n");
}

#[test]
fn output_tells_null_from_the_empty_string_and_json_is_never_blank() {
    let warehouse = TestWarehouse::new();
    let printed = |format, sql| {
        stdout(shell(&warehouse, &["-q", "--format", format, "-c", sql]).output().unwrap())
    };
    let both = "SELECT NULL::text AS a, '' AS b";
    assert_eq!(printed("csv", both), "a,b\n,\"\"\n");
    assert_eq!(printed("tsv", both), "a\tb\n\t\"\"\n");
    assert_eq!(printed("json", both), "[{\"b\":\"\"}]\n");
    assert!(printed("table", both).contains("| NULL |   |"));
    assert_eq!(printed("json", "SELECT 1 WHERE false"), "[]\n");
}

/// What statements that must fail print as their error.
fn stderr(warehouse: &TestWarehouse, arguments: &[&str]) -> String {
    let output = shell(warehouse, arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn an_error_in_a_script_names_its_line() {
    let warehouse = TestWarehouse::new();
    let file = format!("{}/script.sql", warehouse.path());
    for (last, line) in [("SELECT * FROM\nmissing", 5), ("SELECT 1\n+ );", 6)] {
        std::fs::write(&file, format!("SELECT\n';';\n\n-- a comment\n{last}")).unwrap();
        let error = stderr(&warehouse, &["-f", &file]);
        assert!(error.contains(&format!("script.sql, line {line}:")), "{error}");
    }
}

#[test]
fn a_script_that_leaves_a_transaction_open_fails() {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, "CREATE TABLE t (n INT)");
    let files = warehouse.files("t");
    let error = stderr(&warehouse, &["-c", "BEGIN; INSERT INTO t VALUES (1); SELECT * FROM t"]);
    assert!(error.contains("COMMIT"), "{error}");
    assert_eq!(warehouse.files("t"), files);
}

#[test]
fn a_procedure_on_a_warehouse_that_does_not_exist_fails() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("mistyped");
    for sql in ["CALL remove_orphan_files('default.*')", "CALL compact('t')", "VACUUM"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_headwater"));
        let output = command.arg("--warehouse").arg(&missing).args(["-c", sql]).output().unwrap();
        assert!(!output.status.success() && !missing.exists(), "{sql}");
    }
}

#[test]
fn the_first_error_ends_the_run() {
    let warehouse = TestWarehouse::new();
    let arguments = ["-q", "-c", "SELECT 1 AS a", "-c", "SELECT * FROM missing", "-c", "SELECT 2"];
    let output = shell(&warehouse, &arguments).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"a\n1\n"[..]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("missing' not found"));
}

#[test]
fn a_pipe_gets_each_result_before_the_next_statement_is_sent() {
    let warehouse = TestWarehouse::new();
    let mut child = shell(&warehouse, &[]).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    for (sql, expected) in [
        ("CREATE TABLE t (n INT);", "0 row(s) fetched. "),
        ("SELECT\n';' AS a;", "a ; 1 row(s) fetched. "),
    ] {
        input.write_all(sql.as_bytes()).unwrap();
        let printed = lines
            .by_ref()
            .filter(|line| !line.is_empty())
            .take_while(|line| !line.starts_with("Elapsed"));
        assert_eq!(printed.collect::<Vec<_>>().join(" "), expected);
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let warehouse = TestWarehouse::new();
    let script = "\u{feff}-- größe\r\nSELECT 'größe' AS a;\r\n\r\n";
    let utf16: Vec<_> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = format!("{}/script.sql", warehouse.path());
    for bytes in [script.as_bytes(), &utf16] {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(stdout(shell(&warehouse, &["-q", "-f", &file]).output().unwrap()), "a\ngröße\n");
    }
    std::fs::write(&file, b"SELECT 'gr\xf6\xdfe';").unwrap();
    let output = shell(&warehouse, &["-f", &file]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("script.sql: it is not Unicode"));
}

#[test]
fn read_only_changes_nothing() {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, "CREATE TABLE t AS SELECT 1 AS n");
    let files = warehouse.files("t");
    for sql in [
        "INSERT INTO t VALUES (2)",
        "DELETE FROM t",
        "CALL compact('t')",
        "DROP TABLE t",
        "CREATE TABLE u (n INT)",
    ] {
        let output = shell(&warehouse, &["--read-only", "-c", sql]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("read-only"), "{sql}");
    }
    assert_eq!(warehouse.files("t"), files);
}

#[cfg(unix)]
#[test]
fn sigterm_ends_tail_as_ctrl_c_does() {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, "CREATE TABLE t AS SELECT 1 AS n");
    let mut child = shell(&warehouse, &["tail", "t", "--from", "0"]).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    signal(&child, "TERM");
    assert!(child.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_script_with_its_realtime_rows_flushed() {
    for (name, status, rest) in
        [("TERM", 143, ""), ("INT", 130, "SELECT sum(value) FROM range(1000000000000);")]
    {
        let warehouse = TestWarehouse::new();
        csv(&warehouse, "CREATE TABLE t (n INT) WITH ('realtime.enabled' = 'true')");
        let mut child = shell(&warehouse, &["-q", "--format", "csv"]).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        writeln!(input, "INSERT INTO t VALUES (1); SELECT 'written'; {rest}").unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "written"));
        signal(&child, name);
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert_eq!(csv(&warehouse, "SELECT sum(record_count) AS n FROM t$files"), "n\n1\n");
    }
}
