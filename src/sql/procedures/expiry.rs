//! The procedures that delete what is old, or is no longer needed.

use headwater_base::{Error, Result};
use headwater_core::maintenance;
use headwater_core::maintenance::cleanup::{
    self, Retention, expire_consumers, find_orphans, remove_orphans, remove_strays,
};
use headwater_core::operation::{self, orphan_cutoff};
use headwater_spec::Options;
use headwater_spec::options::{Count, Instant, keys};

use super::arguments::{Arguments, Rows};
use super::compaction::overrides;
use crate::provider::row;

/// Deletes old snapshots, and the files that only they used.
pub async fn expire_snapshots(arguments: Arguments) -> Result<Rows> {
    let table = arguments.table().await?;
    table.check_writable()?;
    let count = |name| arguments.optional::<Count>(name).map(|count| count.map(|n| n.0 as i64));
    let usual = Retention::of(&table)?;
    let older_than = arguments.optional::<Instant>("older_than")?;
    // What a new table keeps for undoing gives way to a time that is asked for.
    let usual = match older_than.is_some() && table.options().has_default_snapshots() {
        true => Retention { min: Options::default().snapshots_retained_min()?.0 as i64, ..usual },
        false => usual,
    };
    // A bound that is given overrules the table's other bound.
    let (min, max) = match (count("retain_min")?, count("retain_max")?) {
        (Some(min), Some(max)) if min > max => {
            return Err(Error::invalid("'retain_max' cannot be below 'retain_min'"));
        }
        (Some(min), max) => (min, max.unwrap_or(usual.max.max(min))),
        (None, Some(max)) => (usual.min.min(max), max),
        (None, None) => (usual.min, usual.max),
    };
    let retention = Retention {
        min,
        max,
        older_than_millis: older_than.map_or(usual.older_than_millis, |time| time.0),
        limit: count("max_deletes")?.unwrap_or(i64::MAX),
        leaves_tags: older_than.is_none() && (min, max) == (usual.min, usual.max),
    };
    expire_consumers(&table).await?;
    let expired = cleanup::expire_snapshots(&table, &retention).await?;
    Ok(vec![row![expired.snapshots, expired.files]])
}

/// Expiry by the table's own options, and then the removal of orphans.
pub async fn vacuum(arguments: Arguments) -> Result<Rows> {
    let mut rows = Vec::new();
    for name in arguments.table_names().await? {
        let table = arguments.session.table(&name).await?;
        table.check_writable()?;
        expire_consumers(&table).await?;
        let expired = cleanup::expire_snapshots(
            &table,
            &Retention { limit: i64::MAX, ..Retention::of(&table)? },
        )
        .await?;
        remove_strays(&table).await?;
        let orphans = remove_orphans(&table.latest().await?, orphan_cutoff(&table)).await?;
        rows.push(row![table.name().to_string(), expired.snapshots, expired.files + orphans.len()]);
    }
    Ok(rows)
}

/// The table option that each argument stands in for.
const OPTIONS: [(&str, &str); 5] = [
    ("expiration_time", keys::partition_expiration_time),
    ("timestamp_formatter", keys::partition_time_format),
    ("timestamp_pattern", keys::partition_time_pattern),
    ("expire_strategy", keys::partition_age),
    ("max_expires", keys::partition_expiration_limit),
];

/// Drops the partitions that are older than some age.
pub async fn expire_partitions(arguments: Arguments) -> Result<Rows> {
    let mut overrides = overrides(&arguments)?;
    let is_relevant = |key: &str| {
        ["partition.expiration-", "partition.timestamp-"].iter().any(|p| key.starts_with(p))
    };
    if let Some((key, _)) = overrides.iter().find(|(key, _)| !is_relevant(key)) {
        return Err(Error::invalid(format!("option '{key}' does not concern partition expiry")));
    }
    for (parameter, key) in OPTIONS {
        if let Some(value) = arguments.text(parameter)? {
            overrides.set(key, value);
        }
    }
    overrides.check_definition()?;
    let expired =
        maintenance::expire_partitions(&arguments.flushed_table().await?, &overrides).await?;
    let rows = expired.into_iter().map(|partition| row![partition]).collect();
    Ok(rows)
}

/// Deletes the files that no snapshot, tag or branch leads to.
pub async fn remove_orphan_files(arguments: Arguments) -> Result<Rows> {
    let dry_run = arguments.optional("dry_run")?.unwrap_or(false);
    let older_than = arguments.optional::<Instant>("older_than")?;
    let (catalog, mut rows) = (&arguments.session.warehouse().catalog, Vec::new());
    let tables: String = arguments.required("table")?;
    if let Some(database) = tables.strip_suffix(".*").filter(|_| !dry_run) {
        catalog.finish_abandoned(database).await?;
    }
    for name in arguments.table_names().await? {
        let table = arguments.session.table(&name).await?;
        let cutoff = older_than.map_or_else(|| orphan_cutoff(&table), |time| time.0);
        if cutoff > table.storage().now_millis() {
            return Err(Error::invalid(
                "'older_than' cannot be in the future: that would take the files of running writes",
            ));
        }
        let orphans = if dry_run {
            table.check_readable()?;
            find_orphans(&table, cutoff).await?
        } else {
            table.check_writable()?;
            remove_strays(&table).await?;
            remove_orphans(&table, cutoff).await?
        };
        rows.extend(orphans.iter().map(|file| row![file.location.to_string(), file.size]));
    }
    Ok(rows)
}

/// Takes deleted rows off the disk, and names whatever still holds one.
pub async fn purge(arguments: Arguments) -> Result<Rows> {
    let (table, dry_run) =
        (arguments.flushed_table().await?, arguments.optional("dry_run")?.unwrap_or(false));
    let done = operation::purge(&table, dry_run).await?;
    let unnamed = None::<&str>;
    let mut rows = vec![
        row!["files rewritten", unnamed, done.files_rewritten],
        row!["snapshots expired", unnamed, done.expired.snapshots],
        row!["files deleted", unnamed, (!dry_run).then_some(done.expired.files)],
    ];
    for holder in done.holders {
        rows.push(row![format!("files held by {}", holder.kind), holder.name, holder.files]);
    }
    if done.young_orphans > 0 {
        rows.push(row!["orphan files under a day old", unnamed, done.young_orphans]);
    }
    Ok(rows)
}
