//! A disk that takes no more, played by a limit on the size of the shell's files.

use std::process::{Command, Output};

use super::mode;
use crate::model::{Model, table_rows};
use crate::support::{TestWarehouse, run};

/// Runs the shell such that writing a file beyond `blocks` of 512 bytes fails.
fn with_room(warehouse: &TestWarehouse, blocks: usize, sql: &str) -> Output {
    let limited = format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$@""#);
    let shell = [env!("CARGO_BIN_EXE_headwater"), "--warehouse", warehouse.path(), "-q", "-c", sql];
    Command::new("sh").args(["-c", &limited, "sh"]).args(shell).output().unwrap()
}

#[tokio::test]
async fn a_write_that_does_not_fit_names_its_file_changes_nothing_and_works_later() {
    for (name, is_realtime) in [("fixed buckets", false), ("append", false), ("one bucket", true)] {
        let warehouse = TestWarehouse::new();
        let (db, mut model) = (warehouse.connect().await, Model::new(mode(name), 1));
        run(&db, &model.mode.create_table_with(&format!("realtime.enabled={is_realtime}"))).await;
        let mut failures = 0;
        // Each limit lets the write get further: into the log, a data file, then a manifest.
        for blocks in [0, 1, 3, 4, 6] {
            let (before, files) = (model.expected(|_| true), warehouse.files("t"));
            let sql = model.next_write().0;
            let output = with_room(&warehouse, blocks, &sql);
            if !output.status.success() {
                failures += 1;
                let error = String::from_utf8_lossy(&output.stderr);
                assert!(error.contains(&format!("cannot write {}/", warehouse.path())), "{error}");
                assert_eq!(table_rows(&db, "t").await, before, "{name}: {sql}");
                assert!(is_realtime || warehouse.files("t") == files, "{name}: {sql} left files");
                run(&db, &sql).await;
            }
            assert_eq!(table_rows(&db, "t").await, model.expected(|_| true), "{name}: {sql}");
        }
        assert!(failures >= 2, "{name}: the limit was no hindrance");

        let maintenance = "CALL flush('t'); CALL purge('t')";
        assert!(!with_room(&warehouse, 1, maintenance).status.success(), "{name}");
        run(&db, &format!("{maintenance}; CALL verify('t')")).await;
        assert_eq!(table_rows(&db, "t").await, model.expected(|_| true), "{name}");
    }
}
