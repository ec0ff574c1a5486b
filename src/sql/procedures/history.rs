//! The procedures that go back to an earlier version.

use headwater_base::{Error, Result};
use headwater_core::maintenance::{self, Discarded};
use headwater_core::operation;
use headwater_core::table::{Table, Version};
use headwater_spec::options::Instant;

use super::arguments::{Arguments, Rows};
use crate::provider::{row, version_named};

/// Makes an earlier version the latest.
pub async fn rollback(arguments: Arguments) -> Result<Rows> {
    let table = arguments.flushed_table().await?;
    let discarded = maintenance::rollback(&table, &version(&arguments, &table).await?).await?;
    arguments.maintenance().after_rewind(table).await;
    Ok(report(discarded))
}

/// The version that one of the arguments `snapshot`, `tag` and `version` names.
async fn version(arguments: &Arguments, table: &Table) -> Result<Version> {
    let (snapshot, tag) = (arguments.optional("snapshot")?, arguments.optional("tag")?);
    Ok(match (snapshot, tag, arguments.text("version")?) {
        (Some(id), None, None) => Version::Snapshot(id),
        (None, Some(tag), None) => Version::Tag(tag),
        (None, None, Some(text)) => version_named(table, text).await?,
        _ => return Err(Error::invalid("give exactly one of 'snapshot', 'tag' and 'version'")),
    })
}

/// A row for each snapshot and tag that was deleted.
pub fn report(Discarded { snapshots, tags }: Discarded) -> Rows {
    let snapshots = snapshots.into_iter().map(|id| row!["snapshot", id, None::<&str>]);
    let tags = tags.into_iter().map(|(name, id)| row!["tag", id, name]);
    snapshots.chain(tags).collect()
}

/// Brings back the rows of an earlier version, as a new commit.
pub async fn restore(arguments: Arguments) -> Result<Rows> {
    let table = arguments.flushed_table().await?;
    let version = match arguments.optional::<Instant>("timestamp")? {
        Some(time) if arguments.values.len() == 2 => Version::Timestamp(time.0),
        Some(_) => return Err(Error::invalid("give a 'timestamp' or a version, not both")),
        None => version(&arguments, &table).await?,
    };
    let done = operation::restore(arguments.maintenance(), &table, &version).await?;
    Ok(vec![row![done.snapshot_id, done.restored_id, done.rows]])
}
