//! What the tests of this module share: a temporary catalog, random runs, and a model.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use headwater_base::{Error, ErrorKind, Result};
use rand::Rng;
use rand::rngs::StdRng;
use tempfile::TempDir;

use super::{Catalog, Contribution, Root, Run, Sources};

/// Each key with all the values written to it, oldest first and end to end.
pub(super) type Model = BTreeMap<Vec<u8>, Vec<u8>>;

pub(super) fn open(folder: impl AsRef<Path>) -> Catalog {
    Catalog::builder(folder).sync(false).open().unwrap()
}

pub(super) fn temporary() -> (TempDir, Catalog) {
    let folder = tempfile::tempdir().unwrap();
    let catalog = open(&folder);
    (folder, catalog)
}

pub(super) fn key(number: u32) -> [u8; 4] {
    number.to_be_bytes()
}

/// A run that gives each of `keys` the same value.
pub(super) fn run(catalog: &Catalog, keys: impl IntoIterator<Item = u32>, value: &str) -> Run {
    Run::write(catalog, keys.into_iter().map(|number| (key(number), value))).unwrap()
}

pub(super) fn root_of(catalog: &Catalog, run: &Run) -> Root {
    Root::build(catalog, Sources::new().native(run)).unwrap()
}

/// Short keys from a tiny alphabet: many repeat, or are prefixes of others, or are empty.
pub(super) fn random_key(rng: &mut StdRng) -> Vec<u8> {
    let len = rng.random_range(0..11);
    (0..len).map(|_| [0, 1, 0x80, 0xff][rng.random_range(0..4)]).collect()
}

pub(super) fn random_records(rng: &mut StdRng, at_most: usize) -> Model {
    let count = rng.random_range(0..=at_most);
    let record = |_| (random_key(rng), vec![rng.random(); rng.random_range(0..3)]);
    (0..count).map(record).collect()
}

pub(super) fn append(model: &mut Model, newer: &Model) {
    for (key, value) in newer {
        model.entry(key.clone()).or_default().extend(value);
    }
}

/// Folds contributions that come newest first.
pub(super) fn fold(contributions: impl Iterator<Item = Result<Contribution>>) -> Model {
    let mut model = Model::new();
    for found in contributions.map(Result::unwrap) {
        assert!(model.last_key_value().is_none_or(|(last, _)| *last <= found.key), "out of order");
        model.entry(found.key.to_vec()).or_default().splice(..0, found.value);
    }
    model
}

/// Compares a full scan, random ranges and random lookups with the model.
pub(super) fn assert_matches(root: &Root, model: &Model, rng: &mut StdRng, lookups: usize) {
    assert_eq!(fold(root.scan().unwrap()), *model);
    for _ in 0..lookups {
        let key = random_key(rng);
        let found = fold(root.lookup(&key));
        assert_eq!(Vec::from_iter(&found), Vec::from_iter(model.get_key_value(&key)));
    }
    for _ in 0..3 {
        let bounds = [(); 2].map(|()| match rng.random_range(0..5) {
            0 => Bound::Unbounded,
            1 | 2 => Bound::Included(random_key(rng)),
            _ => Bound::Excluded(random_key(rng)),
        });
        let [start, end] = bounds.each_ref().map(|bound| bound.as_ref().map(Vec::as_slice));
        let mut expected = model.clone();
        expected.retain(|key, _| std::ops::RangeBounds::<[u8]>::contains(&(start, end), &key[..]));
        assert_eq!(fold(root.range(start, end).unwrap()), expected, "{start:?} to {end:?}");
    }
}

pub(super) fn files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.as_ref().join("files")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Puts other bytes in the place of a read-only file, without disturbing mappings of it.
pub(super) fn replace(path: &Path, bytes: &[u8]) {
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

#[track_caller]
pub(super) fn assert_names(error: &Error, kind: ErrorKind, path: &Path) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
}
