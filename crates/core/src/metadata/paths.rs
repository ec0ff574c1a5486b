//! Where a table's data and index files lie.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use headwater_base::{Error, Result};
use headwater_spec::options::ExternalPathStrategy;
use headwater_spec::{
    BinaryRow, BucketId, DataFileMeta, IndexFileMeta, Options, PartitionNames, TableSchema,
};
use itertools::Itertools;

use crate::storage::{Location, Storage};

/// Computes the locations of a table's files.
#[derive(Debug)]
pub struct TablePaths {
    storage: Arc<Storage>,
    root: Location,
    partitions: PartitionNames,
    data_directory: Option<String>,
    index_in_data_directory: bool,
}

impl TablePaths {
    pub fn new(storage: &Arc<Storage>, root: &Location, schema: &TableSchema) -> Result<Self> {
        let data_directory = schema.options.data_file_directory()?;
        for segment in data_directory.iter().flat_map(|path| path.split_terminator('/')) {
            crate::storage::check_name("folder of 'data-file.path-directory'", segment)?;
        }
        Ok(Self {
            storage: Arc::clone(storage),
            root: root.clone(),
            partitions: PartitionNames::new(schema.partition_fields()?, &schema.options)?,
            data_directory: data_directory.map(|path| format!("{}/", path.trim_end_matches('/'))),
            index_in_data_directory: schema.options.index_in_data_directory()?,
        })
    }

    /// Each partition column with its value as Java prints it.
    pub fn partition_spec(&self, partition: &BinaryRow) -> Result<Vec<(String, String)>> {
        self.partitions.spec(partition)
    }

    /// A bucket's folder, relative to the table or to an external path.
    pub fn bucket_path(&self, id: &BucketId) -> Result<String> {
        let directory = self.data_directory.as_deref().unwrap_or_default();
        let partition = self.partitions.path(&id.partition)?;
        Ok(match id.bucket {
            -2 => format!("{directory}{partition}bucket-postpone"),
            bucket => format!("{directory}{partition}bucket-{bucket}"),
        })
    }

    pub fn bucket(&self, id: &BucketId) -> Result<Location> {
        Ok(self.root.join(self.bucket_path(id)?))
    }

    pub fn data_file(&self, id: &BucketId, file: &DataFileMeta) -> Result<Location> {
        match &file.external_path {
            Some(url) => self.storage.locate(url),
            None => file_in(&self.bucket(id)?, &file.file_name),
        }
    }

    /// Like [`Self::data_file`], also for a file whose folder a JVM has spelt in its own zone.
    pub async fn find_data_file(&self, id: &BucketId, file: &DataFileMeta) -> Result<Location> {
        let usual = self.data_file(id, file)?;
        if !self.depends_on_zone() || file.is_ours() || usual.exists().await? {
            return Ok(usual);
        }
        // Whole hours first.
        let offsets = (-12 * 60..=14 * 60_i64).step_by(15).sorted_by_key(|offset| offset % 60 != 0);
        for offset in offsets {
            let partition = self.partitions.shifted(&id.partition, offset)?;
            let other = self.data_file(&BucketId { partition, bucket: id.bucket }, file)?;
            if other.exists().await? {
                return Ok(other);
            }
        }
        Ok(usual)
    }

    pub fn depends_on_zone(&self) -> bool {
        self.partitions.depends_on_zone()
    }

    /// The folder that new index files of a bucket go to.
    pub fn index_folder(&self, id: &BucketId) -> Result<Location> {
        if self.index_in_data_directory { self.bucket(id) } else { Ok(self.root.join("index")) }
    }

    pub fn index_file(&self, id: &BucketId, file: &IndexFileMeta) -> Result<Location> {
        match &file.external_path {
            Some(url) => self.storage.locate(url),
            None => file_in(&self.index_folder(id)?, &file.file_name),
        }
    }
}

/// A file that metadata names. A name that would leave the folder is damage.
pub fn file_in(folder: &Location, name: &str) -> Result<Location> {
    if name.contains(['/', '\\']) || matches!(name, "" | "." | "..") {
        let detail = format!("it names a file {name:?}");
        return Err(Error::corrupt(format_args!("the metadata of {folder}"), detail));
    }
    Ok(folder.join(name))
}

/// The roots outside the table that new data files go to, in turn.
#[derive(Debug)]
pub struct ExternalPaths {
    roots: Vec<Location>,
    next: AtomicUsize,
}

impl ExternalPaths {
    pub fn new(storage: &Storage, options: &Options) -> Result<Self> {
        let mut urls = options.external_paths()?.0;
        if let Some(url) = urls.iter().find(|url| !url.contains(":/")) {
            return Err(Error::invalid(format!(
                "'{url}' in 'data-file.external-paths' needs a scheme, such as file:// or s3://"
            )));
        }
        let strategy = options.external_path_strategy()?;
        match strategy {
            ExternalPathStrategy::None => urls.clear(),
            ExternalPathStrategy::RoundRobin => {}
            ExternalPathStrategy::SpecificFs => {
                let scheme = options.external_path_scheme()?.unwrap_or_default().to_lowercase();
                urls.retain(|url| url.to_lowercase().starts_with(&format!("{scheme}:")));
            }
        }
        if urls.is_empty() && strategy != ExternalPathStrategy::None {
            return Err(Error::invalid(
                "'data-file.external-paths' has no path that its '.strategy' can use",
            ));
        }
        let roots = urls.iter().map(|url| storage.locate(url)).collect::<Result<_>>()?;
        // Each write starts at another root, or small writes would all go to the first.
        Ok(Self { roots, next: AtomicUsize::new(storage.unique_id().as_bytes()[0].into()) })
    }

    /// The root of the next file, or `None` for the table's own.
    pub fn next(&self) -> Option<&Location> {
        self.roots.get(self.next.fetch_add(1, Ordering::Relaxed).checked_rem(self.roots.len())?)
    }
}
