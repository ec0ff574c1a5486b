//! Which files of a bucket overlap in key range, and so have to be merged.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{ColumnStats, DataField, Datum, TableSchema};
use itertools::Itertools;

use super::SplitFile;
use crate::table::Table;

/// A file of a key table, with its first and last key decoded.
#[derive(Debug, Clone)]
pub struct KeyedFile {
    pub file: SplitFile,
    /// The schema that it was written in.
    pub written: Arc<TableSchema>,
    pub min_key: Vec<Datum>,
    pub max_key: Vec<Datum>,
}

pub async fn keyed_files(table: &Table, files: Vec<SplitFile>) -> Result<Vec<KeyedFile>> {
    let key = table.schema().key_fields()?;
    let mut keyed = Vec::with_capacity(files.len());
    for file in files {
        let written = table.schemas().get(file.meta.schema_id).await?;
        let written_key = written.key_fields()?;
        let same = |(old, new): (&DataField, &DataField)| old.kind().keeps_values_as(new.kind());
        if written_key.len() != key.len() || !written_key.iter().zip(&key).all(same) {
            return Err(table.context(Error::unsupported("the type of a key column was changed")));
        }
        let damaged =
            |error: Error| error.in_file(format_args!("the entry of {}", file.meta.file_name));
        let min_key = file.meta.min_key.decode(&written_key).map_err(damaged)?;
        let max_key = file.meta.max_key.decode(&written_key).map_err(damaged)?;
        keyed.push(KeyedFile { file, written, min_key, max_key });
    }
    Ok(keyed)
}

impl KeyedFile {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.min_key <= other.max_key && other.min_key <= self.max_key
    }

    /// What is known of the key column with this id. Of any other column, nothing.
    pub fn key_stats(&self, key: &[DataField], id: i32) -> ColumnStats {
        let known = |min: &Datum, max: &Datum| ColumnStats {
            min: min.clone(),
            max: max.clone(),
            null_count: Some(0),
        };
        match key.iter().position(|field| field.id == id).zip(self.written.field_by_id(id)) {
            Some((0, _)) => known(&self.min_key[0], &self.max_key[0]),
            Some((index, written)) => self.file.meta.key_stats.column(index, written.kind()),
            None => ColumnStats::default(),
        }
    }
}

/// Whether several levels have files from before deletion vectors were switched on, as after a
/// rollback to that time. No vector then marks the rows that a newer level has replaced.
pub fn has_unmarked_levels(files: &[KeyedFile]) -> bool {
    let is_unmarked = |file: &&KeyedFile| {
        file.file.meta.level > 0 && !file.written.has_independent_levels().unwrap_or(false)
    };
    !files.iter().filter(is_unmarked).map(|file| file.file.meta.level).all_equal()
}

/// Groups files so that no two groups overlap. Groups, and the files in each, are in key order.
pub fn sections(mut files: Vec<KeyedFile>) -> Vec<Vec<KeyedFile>> {
    files.sort_by(|a, b| a.min_key.cmp(&b.min_key));
    let mut sections: Vec<Vec<KeyedFile>> = Vec::new();
    let mut reach = Vec::new();
    for file in files {
        match sections.last_mut() {
            Some(section) if file.min_key <= reach => {
                reach = reach.max(file.max_key.clone());
                section.push(file);
            }
            _ => {
                reach = file.max_key.clone();
                sections.push(vec![file]);
            }
        }
    }
    sections
}

/// Chains files of one level that do not overlap into runs, oldest run first.
pub fn sorted_runs(files: Vec<KeyedFile>) -> Vec<super::Run> {
    let mut chains: Vec<Vec<KeyedFile>> = Vec::new();
    for file in files.into_iter().sorted_by(|a, b| a.min_key.cmp(&b.min_key)) {
        let continues = |chain: &&mut Vec<KeyedFile>| {
            chain.last().is_some_and(|last| {
                last.file.meta.level == file.file.meta.level && last.max_key < file.min_key
            })
        };
        match chains.iter_mut().find(continues) {
            Some(chain) => chain.push(file),
            None => chains.push(vec![file]),
        }
    }
    let runs =
        chains.into_iter().map(|chain| super::Run(chain.into_iter().map(|k| k.file).collect()));
    runs.sorted_by_key(|run| (-run.level(), *run.sequence_numbers().end())).collect()
}
