//! Where the files of a write go.

use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{BucketId, Changes, CommitKind, FileId, IndexFileMeta, validate_indexes};

use crate::commit::CommitMessage;
use crate::metadata::ExternalPaths;
use crate::storage::Staging;
use crate::table::{Job, Table};

/// A version of a table, and where the files that are written against it go.
#[derive(Debug, Clone)]
pub struct Destination {
    pub table: Table,
    pub staging: Arc<Staging>,
    /// Counts the rows that go into data files and payloads.
    pub job: Arc<Job>,
    pub(super) external_paths: Arc<ExternalPaths>,
}

impl Destination {
    pub fn new(table: &Table) -> Result<Self> {
        table.check_writable()?;
        validate_indexes(table.schema()).map_err(|error| table.context(error))?;
        let id =
            FileId::new(table.storage().unique_id()).for_table(table.checksum_in(table.schema()));
        Ok(Self {
            table: table.clone(),
            staging: Staging::with_id(table.storage(), id),
            job: Arc::default(),
            external_paths: Arc::new(ExternalPaths::new(table.storage(), table.options())?),
        })
    }

    pub fn with_job(self, job: Arc<Job>) -> Self {
        Self { job, ..self }
    }

    /// For more files of a message that was prepared earlier.
    pub fn with_staging(self, staging: Arc<Staging>) -> Self {
        Self { staging, ..self }
    }

    /// What was written here, ready to be committed.
    pub fn into_message(self, kind: CommitKind, changes: impl Into<Changes>) -> CommitMessage {
        self.job.end();
        CommitMessage { base: self.table, kind, changes: changes.into(), staging: self.staging }
    }

    /// Writes a file of the bucket's index. The caller fills in what is particular to its type.
    pub async fn put_index_file(
        &self,
        bucket: &BucketId,
        index_type: &str,
        row_count: usize,
        content: Vec<u8>,
    ) -> Result<IndexFileMeta> {
        // A hash index has no room for a checksum, so that is the number in its name.
        let file_name = match index_type {
            IndexFileMeta::HASH => {
                let id = FileId::new(self.table.storage().unique_id());
                format!("index-{id}-{}", crc32fast::hash(&content))
            }
            _ => self.staging.next_name("index-"),
        };
        let location = self.table.paths().index_folder(bucket)?.join(&file_name);
        Ok(IndexFileMeta {
            index_type: index_type.to_owned(),
            file_name,
            file_size: self.staging.put(location, content).await?,
            row_count: row_count as i64,
            deletion_vectors: Vec::new(),
            external_path: None,
            global_index: None,
        })
    }
}
