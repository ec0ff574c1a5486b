//! Puts the rows of several inputs in key order.

use super::{Key, Keys, Versions};

/// An input, and a row in it.
pub type Version = (u32, u32);

/// Rows with their keys, which are all of one sort.
#[derive(Default)]
struct Keyed<'a> {
    ints: Vec<(i64, Version)>,
    rows: Vec<(&'a [u8], Version)>,
}

impl<'a> Keyed<'a> {
    fn of(inputs: &'a [Versions]) -> Self {
        let mut all = Self::default();
        for (input, Versions { keys, .. }) in (0..).zip(inputs) {
            let versions = (0..keys.len() as u32).map(|row| (input, row));
            match keys {
                Keys::Ints(keys) => all.ints.extend(keys.iter().copied().zip(versions)),
                Keys::Rows(keys) => {
                    all.rows.extend(versions.map(|v| (keys.value(v.1 as usize), v)))
                }
            }
        }
        all
    }

    fn in_order(inputs: &'a [Versions], order: &[Version]) -> Self {
        let mut all = Self::default();
        for version in order {
            match inputs[version.0 as usize].keys.get(version.1 as usize) {
                Key::Int(key) => all.ints.push((key, *version)),
                Key::Row(key) => all.rows.push((key, *version)),
            }
        }
        all
    }

    /// The stable sort finds the runs that are sorted, and only merges them.
    fn sorted(mut self) -> Self {
        self.ints.sort_by_key(|(key, _)| *key);
        self.rows.sort_by_key(|(key, _)| *key);
        self
    }
}

/// The rows of the inputs, by key and then in the order of the inputs.
pub fn key_order(inputs: &[Versions]) -> Vec<Version> {
    let Keyed { ints, rows } = Keyed::of(inputs).sorted();
    ints.into_iter().map(|(_, version)| version).chain(rows.into_iter().map(|row| row.1)).collect()
}

/// Calls `visit` with the versions of each key, in key order and then in the order of the inputs.
pub fn for_each_key(
    inputs: &[Versions],
    orders: Option<&[Version]>,
    visit: impl FnMut(&mut Vec<Version>),
) {
    fn group<K: Eq>(rows: &[(K, Version)], mut visit: impl FnMut(&mut Vec<Version>)) {
        let mut versions = Vec::new();
        for same_key in rows.chunk_by(|a, b| a.0 == b.0) {
            versions.clear();
            versions.extend(same_key.iter().map(|(_, version)| *version));
            visit(&mut versions);
        }
    }
    let all = match orders {
        Some(orders) => Keyed::in_order(inputs, orders),
        None => Keyed::of(inputs),
    };
    let Keyed { ints, rows } = all.sorted();
    if rows.is_empty() { group(&ints, visit) } else { group(&rows, visit) }
}
