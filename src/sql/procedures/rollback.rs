//! `CALL rollback`: makes an earlier version the latest.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::maintenance::{Discarded, rollback};
use headwater_core::table::{Table, Version};
use headwater_spec::TypeKind::{self, BigInt};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "rollback",
    parameters: &["snapshot", "tag", "version"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let table = arguments.flushed_table().await?;
    let discarded = rollback(&table, &version(&arguments, &table).await?).await?;
    if let Err(error) = arguments.maintenance().compact_own_level_0(&table).await {
        table.warn_of_maintenance(
            "it is rolled back, but other engines lack rows until the next write",
            &error,
        );
    }
    Ok(report(discarded))
}

/// The version that one of the arguments `snapshot`, `tag` and `version` names.
pub(super) async fn version(arguments: &Arguments, table: &Table) -> Result<Version> {
    let given = (
        arguments.optional("snapshot")?,
        arguments.optional("tag")?,
        arguments.optional::<String>("version")?,
    );
    Ok(match given {
        (Some(id), None, None) => Version::Snapshot(id),
        (None, Some(tag), None) => Version::Tag(tag),
        // As in time travel, a tag whose name is a number comes before that snapshot.
        (None, None, Some(text)) => match text.parse() {
            Ok(id) if table.tags().get(&text).await?.is_none() => Version::Snapshot(id),
            _ => Version::Tag(text),
        },
        _ => return Err(Error::invalid("give exactly one of 'snapshot', 'tag' and 'version'")),
    })
}

/// A row for each snapshot and tag that was deleted.
pub(super) fn report(Discarded { snapshots, tags }: Discarded) -> Report {
    let snapshots = snapshots.into_iter().map(|id| row!["snapshot", id, None::<&str>]);
    let tags = tags.into_iter().map(|(name, id)| row!["tag", id, name]);
    let columns =
        [("deleted", TypeKind::STRING), ("snapshot_id", BigInt), ("tag_name", TypeKind::STRING)];
    Report::new(&columns, snapshots.chain(tags).collect())
}
