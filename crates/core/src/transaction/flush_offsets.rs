//! The offsets that the snapshot of a flush records.

use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::{Changes, to_json};

use crate::commit::{Properties, inherited_properties};
use crate::metadata::offsets::{BUCKET_OFFSETS, BucketOffsets, FLUSHED_OFFSET};
use crate::storage::Staging;
use crate::table::Table;
use crate::write::Destination;

/// Records a flush's end offset: for the table, and in a new file for each bucket that it wrote.
pub async fn flush_properties(
    Destination { table, staging, .. }: &Destination,
    changes: &Changes,
    end_offset: i64,
) -> Result<Properties> {
    let earlier = BucketOffsets::file(table.branch_root(), &inherited_properties(table).await?)?;
    let mut offsets = BucketOffsets::load(earlier.as_ref()).await?;
    let written =
        changes.keys().map(|id| Ok((table.paths().partition_spec(&id.partition)?, id.bucket)));
    offsets.advance(written.collect::<Result<_>>()?, end_offset);
    let mut properties = write_offsets(table, staging, &offsets).await?;
    properties.insert(FLUSHED_OFFSET.to_owned(), end_offset.to_string());
    Ok(properties)
}

/// Writes a file of offsets, and returns the property that names it.
pub async fn write_offsets(
    table: &Table,
    staging: &Arc<Staging>,
    offsets: &BucketOffsets,
) -> Result<Properties> {
    let name = format!("{}.offsets", table.storage().unique_id());
    let file = BucketOffsets::folder(table.branch_root()).join(name);
    staging.put(file.clone(), to_json(offsets)?.into()).await?;
    Ok(Properties::from([(BUCKET_OFFSETS.to_owned(), file.to_string())]))
}
