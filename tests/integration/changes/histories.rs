//! Every pair of versions of a random history, in every table mode.

use std::collections::HashSet;

use headwater::Headwater;
use itertools::Itertools;

use crate::model::{Engine, MODES, Mode, Model, seeds, table_rows};
use crate::support::{TestWarehouse, rows};

const STEPS: usize = 9;

/// A snapshot, and the sorted rows that a query gave at it.
type Version = (i64, Vec<String>);

fn key(row: &str) -> String {
    row.split(' ').take(2).join(" ")
}

fn without(rows: &[String], others: &[String]) -> Vec<String> {
    let mut others = others.iter().counts();
    let mut cancels = |row| others.get_mut(row).filter(|n| **n > 0).map(|n| *n -= 1).is_some();
    rows.iter().filter(|row| !cancels(*row)).cloned().collect()
}

/// The fewest changes that turn one list of rows into the other.
fn difference(mode: &Mode, before: &[String], after: &[String]) -> Vec<String> {
    let (gone, come) = (without(before, after), without(after, before));
    let label = |rows: &[String], others: &[String], alone, paired| {
        let keys: HashSet<_> = others.iter().filter(|_| mode.has_key()).map(|r| key(r)).collect();
        let kind = |row: &str| if keys.contains(&key(row)) { paired } else { alone };
        rows.iter().map(|row| format!("{row} {}", kind(row))).collect_vec()
    };
    [label(&gone, &come, "-D", "-U"), label(&come, &gone, "+I", "+U")]
        .into_iter()
        .flatten()
        .sorted()
        .collect()
}

async fn changes(db: &Headwater, source: &str) -> Vec<String> {
    rows(db, &format!("SELECT p, id, n, s, rev, _change FROM {source}")).await
}

fn replay(mode: &Mode, mut rows: Vec<String>, changes: &[String], context: &str) -> Vec<String> {
    // An input changelog has rows as they were written: an upsert is a bare +I.
    let by_key = mode.options.contains("changelog-producer=input");
    for change in changes {
        let (row, kind) = change.rsplit_once(' ').unwrap();
        if by_key {
            rows.retain(|old| key(old) != key(row));
        } else if kind.starts_with('-') {
            let position = rows.iter().position(|old| old == row);
            rows.remove(position.unwrap_or_else(|| panic!("{change} has no row: {context}")));
        }
        rows.extend(kind.starts_with('+').then(|| row.to_owned()));
    }
    rows.into_iter().sorted().collect()
}

/// With `is_large`, the statements touch a few of many rows, so that keys are looked up.
async fn write_history(
    db: &Headwater,
    mode: &'static Mode,
    seed: u64,
    is_large: bool,
) -> (Vec<Version>, String) {
    let mut create = mode.create_table_with("snapshot.num-retained.min=1000");
    let mut statements = Vec::new();
    if is_large {
        create = create
            .replace("row-num' = '4'", "row-num' = '100'")
            .replace("row-num' = '5'", "row-num' = '40'");
        statements.push(
            "INSERT INTO t SELECT value % 2, value / 2 - 30, 20, 'old', 0 FROM range(160)".into(),
        );
    }
    let mut model = Model::new(mode, seed);
    statements.extend((0..STEPS).map(|_| model.next_statement().sql));
    if mode.options.contains("bucket=2") {
        let rescale = [
            "ALTER TABLE t SET TBLPROPERTIES ('bucket' = '3')",
            "INSERT OVERWRITE t SELECT * FROM t",
        ];
        statements.splice(STEPS / 2..STEPS / 2, rescale.map(String::from));
    }
    if mode.options.contains("full-compaction") {
        // Its changelog has rows only once they are fully compacted.
        statements.push("CALL compact('t')".into());
    }
    rows(db, &create).await;
    let feed = db.changes("t").await.unwrap();
    let mut versions = vec![(0, Vec::new())];
    for sql in &statements {
        rows(db, sql).await;
        versions.push((feed.latest_snapshot().await.unwrap(), table_rows(db, "t").await));
    }
    versions.dedup();
    (versions, format!("{}, seed {seed}, after\n{create};\n{};", mode.name, statements.join(";\n")))
}

async fn check_history(mode: &'static Mode, seed: u64, is_large: bool) {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    let (versions, history) = write_history(&db, mode, seed, is_large).await;
    let last = versions.last().unwrap().0;
    for (index, pair) in versions.iter().combinations(2).enumerate() {
        let ((a, before), (b, after)) = (pair[0], pair[1]);
        let context = format!("from {a} to {b} in {history}");
        let expected = difference(mode, before, after);
        let between = format!("changes_between('t', {a}, {b})");
        let found = changes(&db, &between).await;
        assert_eq!(found.iter().cloned().sorted().collect_vec(), expected, "{context}");
        for (first, second) in
            found.iter().tuple_windows().filter(|(first, _)| first.ends_with("-U"))
        {
            assert!(second.ends_with("+U") && key(first) == key(second), "{context}");
        }

        // A filter and a projection must only take away rows and columns.
        let (column, name, value) =
            [(0, "p", 1), (1, "id", index % 16), (2, "n", index % 9)][index % 3];
        let wanted = expected.iter().map(|change| change.split(' ').collect_vec());
        let wanted = wanted.filter(|cells| cells[column] == value.to_string());
        let sql = format!("SELECT id, _change FROM {between} WHERE {name} = {value}");
        assert_eq!(
            rows(&db, &sql).await.into_iter().sorted().collect_vec(),
            wanted.map(|cells| format!("{} {}", cells[1], cells[5])).sorted().collect_vec(),
            "{sql} {context}"
        );
    }

    // Each commit's changes stand alone, so neighbouring versions cover every range.
    let mut replayed = Vec::new();
    for ((a, _), (b, after)) in versions.iter().tuple_windows() {
        let context = format!("the changelog from {a} to {b} in {history}");
        replayed = replay(
            mode,
            replayed,
            &changes(&db, &format!("changelog('t', {a}, {b})")).await,
            &context,
        );
        if !mode.options.contains("full-compaction") || *b == last {
            assert_eq!(replayed, *after, "{context}");
        }
    }
    let whole = changes(&db, &format!("changelog('t', 0, {last})")).await;
    assert_eq!(replay(mode, Vec::new(), &whole, &history), replayed, "{history}");
    assert!(mode.engine != Engine::Append || whole.iter().all(|change| !change.ends_with('U')));
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_lead_from_any_version_to_any_later_one() {
    for seed in seeds() {
        let histories =
            (0..).zip(MODES).cartesian_product([false, true]).map(|((index, mode), is_large)| {
                tokio::spawn(check_history(
                    mode,
                    seed * 1000 + index * 2 + u64::from(is_large),
                    is_large,
                ))
            });
        let outcomes = futures::future::join_all(histories).await;
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_err()).count(), 0);
    }
}
