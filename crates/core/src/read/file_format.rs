//! The formats that data files come in, behind one set of calls.

use std::ops::Range;
use std::sync::Arc;

use datafusion::physical_plan::metrics::Count;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, DataFileMeta, TableSchema};

use super::Rows;
use super::evolve::{ScalarCast, conform_scalar};
use super::orc::{self, OrcFile};
use super::orc_zone::WriterZone;
use super::parquet::ParquetFile;
use super::zones::Zone;
use crate::merge::BatchStream;
use crate::storage::{Cache, Location, Storage};

pub enum FileFormat {
    Parquet(Arc<ParquetFile>),
    Orc(Arc<OrcFile>, Option<WriterZone>),
}

/// Refuses a data file whose name ends with a format that cannot be read.
pub fn check_format(name: &str) -> Result<()> {
    match name.rsplit('.').next().unwrap_or_default() {
        "parquet" | "orc" => Ok(()),
        other => Err(Error::unsupported(format!(
            "{name}: {other} data files are not supported, only Parquet and ORC"
        ))),
    }
}

impl FileFormat {
    /// Reads the footer, in the format that the file's name ends with.
    pub async fn open(
        cache: &Cache,
        location: &Location,
        meta: &DataFileMeta,
        written: &TableSchema,
    ) -> Result<Self> {
        check_format(&meta.file_name).map_err(|error| error.context(location.parent()))?;
        match meta.file_name.ends_with(".orc") {
            true => {
                let file = OrcFile::open(cache, location, meta.file_size).await?;
                file.shift(meta, written).map(|shift| Self::Orc(file, shift))
            }
            false => ParquetFile::open(cache, location, meta.file_size).await.map(Self::Parquet),
        }
    }

    /// The stretches of rows that can be decoded apart from the others.
    pub fn row_groups(&self) -> &[Range<u32>] {
        match self {
            Self::Parquet(file) => file.row_groups(),
            Self::Orc(file, _) => file.stripes(),
        }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        match self {
            Self::Parquet(file) => file.column(name),
            Self::Orc(file, _) => file.column(name),
        }
    }

    /// An ORC file is pruned only as a whole, by the statistics in its manifest entry.
    pub fn zones(&self, field: &DataField) -> Option<Arc<[Zone]>> {
        match self {
            Self::Parquet(file) => file.zones(field),
            Self::Orc(..) => None,
        }
    }

    /// Whether finding a few values in this column first would save decoding the other columns.
    pub fn is_selective(&self, name: &str) -> bool {
        matches!(self, Self::Parquet(file) if !file.has_dictionary(name))
    }

    pub fn reader_memory(&self, columns: &[usize]) -> usize {
        match self {
            Self::Parquet(file) => file.reader_memory(columns),
            Self::Orc(file, _) => file.reader_memory(columns),
        }
    }

    /// About how wide a decoded row is.
    pub fn row_bytes(&self, meta: &DataFileMeta) -> usize {
        match self {
            Self::Parquet(file) => file.row_bytes(),
            Self::Orc(..) => (4 * meta.file_size / meta.row_count.max(1) as u64) as usize,
        }
    }

    pub fn read(
        &self,
        storage: &Arc<Storage>,
        columns: &[usize],
        rows: &Rows,
        bytes_read: Count,
    ) -> Result<BatchStream> {
        match self {
            Self::Parquet(file) => file.read(storage, columns, rows, bytes_read),
            Self::Orc(file, shift) => Ok(file.read(columns, rows, shift.clone(), bytes_read)),
        }
    }

    /// What takes the scalars that [`Self::read`] gives to the table's types.
    pub fn scalar_cast(&self) -> ScalarCast {
        match self {
            Self::Parquet(_) => conform_scalar,
            Self::Orc(..) => |values, written, wanted| {
                conform_scalar(&orc::as_written(values, written)?, written, wanted)
            },
        }
    }
}
