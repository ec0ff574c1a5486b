//! Data files with their deletion vectors, and splits of them.

use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_core::scan::{Part, Run, Split, SplitFile};
use headwater_spec::{BucketId, IndexFileMeta};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct WireFile(SplitFile);

#[derive(Serialize, Deserialize)]
pub struct WireSplit {
    bucket: BucketId,
    runs: Vec<Vec<WireFile>>,
    needs_merge: bool,
    part: Part,
}

/// Whether a file and its vector are in their table's folder, rather than at an external path.
pub fn is_in_table(file: &SplitFile) -> bool {
    file.meta.external_path.is_none()
        && file.deletions.as_ref().is_none_or(|(index, _)| index.external_path.is_none())
}

impl WireFile {
    pub fn new(file: &SplitFile) -> Self {
        // An index file lists the vectors of a whole bucket, which each file would repeat.
        let deletions = file.deletions.as_ref().map(|(index, vector)| {
            let index = IndexFileMeta {
                index_type: index.index_type.clone(),
                file_name: index.file_name.clone(),
                deletion_vectors: Vec::new(),
                external_path: index.external_path.clone(),
                global_index: None,
                ..**index
            };
            (Arc::new(index), vector.clone())
        });
        Self(SplitFile { meta: Arc::clone(&file.meta), deletions })
    }

    pub fn open(self) -> Result<SplitFile> {
        if !is_in_table(&self.0) {
            let name = &self.0.meta.file_name;
            return Err(Error::invalid(format!(
                "it reads only its own warehouse, and {name} has an external path"
            )));
        }
        Ok(self.0)
    }
}

impl WireSplit {
    pub fn new(Split { bucket, runs, needs_merge, part }: &Split) -> Self {
        let runs = runs.iter().map(|run| run.0.iter().map(WireFile::new).collect()).collect();
        Self { bucket: bucket.clone(), runs, needs_merge: *needs_merge, part: *part }
    }

    pub fn open(self) -> Result<Split> {
        let Self { bucket, runs, needs_merge, part } = self;
        let run =
            |files: Vec<WireFile>| files.into_iter().map(WireFile::open).try_collect().map(Run);
        Ok(Split { bucket, runs: runs.into_iter().map(run).try_collect()?, needs_merge, part })
    }
}
