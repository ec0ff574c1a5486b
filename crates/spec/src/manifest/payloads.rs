//! Which payloads of a BTree index count, and which rows their ids stand for.
//!
//! A *payload* indexes one column in one level of one bucket. It counts for as long as the level's
//! *sources*, its compacted files, are exactly those that it was built from. Row ids run through
//! the sources in the order of their names, deleted rows included, so a new deletion vector never
//! outdates a payload.

use std::sync::Arc;

use itertools::Itertools;

use super::GlobalIndexMeta;
use crate::btree::{KeyBounds, SourceMeta};
use crate::{Bucket, DataFileMeta, FileSource, IndexFileMeta};

/// The files of one level that payloads are built from.
#[derive(Debug)]
pub struct Sources {
    pub level: i32,
    pub files: Vec<Arc<DataFileMeta>>,
    encoded: Vec<u8>,
}

impl DataFileMeta {
    /// Whether payloads cover it. Java leaves out a file that it moved up without a rewrite.
    pub fn is_index_source(&self) -> bool {
        self.level > 0 && self.file_source == Some(FileSource::Compact)
    }
}

impl IndexFileMeta {
    pub const BTREE: &str = "btree";

    /// The field id and the sources, if this is a payload of a key table's index on one column.
    pub fn as_payload(&self) -> Option<(i32, SourceMeta<'_>)> {
        let global = self.global_index.as_ref().filter(|_| self.index_type == Self::BTREE)?;
        let sources = SourceMeta(global.source_meta.as_ref()?);
        let is_composite = global.extra_field_ids.as_ref().is_some_and(|ids| !ids.is_empty());
        (!is_composite && !sources.is_of_data_evolution())
            .then_some((global.index_field_id, sources))
    }
}

impl Bucket {
    /// The sources of each level that has any.
    pub fn index_sources(&self) -> Vec<Sources> {
        // Java orders names by their UTF-16 units.
        let files = self.files.iter().filter(|file| file.is_index_source()).sorted_by(|a, b| {
            let by_name = || a.file_name.encode_utf16().cmp(b.file_name.encode_utf16());
            a.level.cmp(&b.level).then_with(by_name)
        });
        let levels = files.cloned().chunk_by(|file| file.level);
        levels.into_iter().map(|(level, files)| Sources::new(level, files.collect())).collect()
    }

    /// The payload that counts for a column in a level. Of two that fit, neither does.
    pub fn payload(&self, field_id: i32, sources: &Sources) -> Option<&Arc<IndexFileMeta>> {
        let wanted = Some((field_id, SourceMeta(&sources.encoded)));
        let only =
            self.index_files.iter().filter(|f| f.as_payload() == wanted).exactly_one().ok()?;
        let (global, rows) = (only.global_index.as_ref()?, sources.row_count());
        let ids = (global.row_range_start, global.row_range_end);
        (only.row_count == rows && ids == (0, rows - 1)).then_some(only)
    }
}

impl Sources {
    fn new(level: i32, files: Vec<Arc<DataFileMeta>>) -> Self {
        let named = files.iter().map(|file| (file.file_name.as_str(), file.row_count));
        Self { level, encoded: SourceMeta::encode(level, named), files }
    }

    pub fn row_count(&self) -> i64 {
        self.files.iter().map(|file| file.row_count.max(0)).fold(0, i64::saturating_add)
    }

    /// The oldest schema in which a payload of these sources can have been built.
    pub fn schema_id(&self) -> i64 {
        self.files.iter().map(|file| file.schema_id).max().unwrap_or(0)
    }

    /// What the index manifest records of a new payload of these sources.
    pub fn describe(&self, field_id: i32, bounds: &KeyBounds) -> GlobalIndexMeta {
        GlobalIndexMeta {
            row_range_start: 0,
            row_range_end: self.row_count() - 1,
            index_field_id: field_id,
            extra_field_ids: None,
            index_meta: Some(bounds.encode()),
            source_meta: Some(self.encoded.clone()),
        }
    }
}
