//! Saves one root, publishes a second that adds a run to it, merges the two runs, and reopens.
//!
//! Run it with `cargo run --example cola_roots`.

use std::error::Error;
use std::fs;

use headwater::cola::{Catalog, Compose, MergeJob, Publication, Root, Run, Sources, State};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write(&Catalog::open(&folder)?)?;

    println!("after reopening");
    let catalog = Catalog::open(&folder)?;
    let reclaimed = catalog.reclaim()?;
    println!("reclaimed {} generation and {} files", reclaimed.generations, reclaimed.files);
    let saved = |name| -> Result<Root> { Ok(catalog.acquire_save(name)?.ok_or("no such save")?) };
    let latest = catalog.acquire_timeline("stock")?.ok_or("no such timeline")?;
    assert_eq!(show("a", &saved("a")?)?, ["3"]);
    assert_eq!(show("a and b", &saved("a and b")?)?, ["5", "3"]);
    assert_eq!(show("merged", latest.state.root())?, ["5"]);
    Ok(())
}

fn write(catalog: &Catalog) -> Result<()> {
    let a = Run::write(catalog, [("apple", "7"), ("pear", "3")])?;
    let root_a = Root::build(catalog, Sources::new().native(&a))?;
    catalog.save("save a", "a", &root_a)?;
    assert_eq!(show("a", &root_a)?, ["3"]);

    // A carrier routes to both runs, so B is searchable without a merge or an index of its own.
    let b = Run::write(catalog, [("pear", "5"), ("plum", "2")])?;
    let pair_a = root_a.head().ok_or("an empty root")?;
    let both = Root::build(catalog, Sources::new().main(pair_a).secondary(&b))?;
    catalog.save("save both", "a and b", &both)?;
    let generation = publish(catalog, "publish both", None, &both)?;
    assert_eq!(show("a and b", &both)?, ["5", "3"]);

    let inputs = (fs::read(a.path())?, fs::read(b.path())?);
    let mut merge = MergeJob::new(catalog, &a, &b, Compose::newest())?;
    while !merge.is_done() {
        merge.step(1)?;
        assert_eq!(both.lookup(b"pear").count(), 2, "the inputs stay searchable");
    }
    let merged = Root::build(catalog, Sources::new().native(&merge.finish()?))?;
    publish(catalog, "publish merged", Some(generation), &merged)?;
    assert_eq!(show("merged", &merged)?, ["5"]);
    assert_eq!((fs::read(a.path())?, fs::read(b.path())?), inputs, "no input has changed");
    Ok(())
}

fn publish(catalog: &Catalog, operation: &str, expected: Option<u64>, root: &Root) -> Result<u64> {
    match catalog.publish(operation, "stock", expected, &State::new(root.clone()))? {
        Publication::Won(generation) => Ok(generation),
        lost => Err(format!("another writer got there first: {lost:?}").into()),
    }
}

/// Prints and returns the contributions for the key that both runs have, newest first.
fn show(name: &str, root: &Root) -> Result<Vec<String>> {
    let mut values = Vec::new();
    for found in root.lookup(b"pear") {
        values.push(String::from_utf8(found?.value.to_vec())?);
    }
    println!("{name:>8}: pear = {values:?}");
    Ok(values)
}
