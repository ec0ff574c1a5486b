//! The partitions in each block of a large manifest, so that a query of few partitions decodes few
//! entries. They are in the Avro header, as JSON. A manifest without them is read whole.

use bytes::Bytes;
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::avro;
use super::container::{self, BLOCK_RECORDS};
use crate::{ColumnStats, DataField, ManifestEntry, SimpleStats};

/// A manifest that is not decoded yet.
pub struct ManifestBlocks {
    content: Bytes,
    /// Empty if the writer recorded none.
    pub partitions: Vec<SimpleStats>,
}

impl ManifestBlocks {
    pub fn encode(partition_fields: &[DataField], entries: &[ManifestEntry]) -> Result<Vec<u8>> {
        if partition_fields.is_empty() || entries.len() <= BLOCK_RECORDS {
            return avro::encode(&avro::MANIFEST, entries);
        }
        let blocks = entries.chunks(BLOCK_RECORDS);
        let partitions: Vec<_> =
            blocks.map(|block| partition_stats(partition_fields, block)).try_collect()?;
        let summaries = serde_json::to_string(&partitions).map_err(Error::internal)?;
        container::encode(avro::MANIFEST.as_ref().map_err(Error::clone)?, entries, Some(summaries))
    }

    pub fn open(content: Bytes) -> Result<Self> {
        let partitions = match &*container::summaries(&content)? {
            "" => return Ok(Self { content: Bytes::new(), partitions: Vec::new() }),
            json => serde_json::from_str(json).map_err(Error::malformed)?,
        };
        Ok(Self { content, partitions })
    }

    pub fn entries(&self, block: usize) -> Result<Vec<ManifestEntry>> {
        avro::decode_blocks(&self.content, |number| number == block)
    }

    /// The memory that this holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.content.len()
    }
}

pub fn partition_stats(fields: &[DataField], entries: &[ManifestEntry]) -> Result<SimpleStats> {
    let partitions: Vec<_> = entries.iter().map(|e| e.partition.decode(fields)).try_collect()?;
    let column =
        |index: usize| ColumnStats::of(partitions.iter().map(move |values| &values[index]));
    Ok(SimpleStats::encode(fields, (0..fields.len()).map(column).collect()))
}
