//! Dropping partitions that are older than `partition.expiration-time`.

use std::sync::Arc;

use chrono::{DateTime, Local};
use headwater_base::{Error, Result};
use headwater_spec::options::{PartitionAge, TimeFormat};
use headwater_spec::{
    BinaryRow, CommitKind, DataField, Datum, Files, Operation, Options, stored_text,
};
use itertools::Itertools;

use super::FlushedTable;
use crate::commit::{Commit, redo};
use crate::scan::{Predicate, ScanFilter, ValueSet};
use crate::table::Table;

/// When this process last looked for expired partitions of a table.
struct LastCheck(i64);

/// The expiry that follows a commit, once per `partition.expiration-check-interval`.
pub async fn expire_partitions_if_due(table: Table) -> Result<Table> {
    if table.options().partition_expiration_time()?.is_none() {
        return Ok(table);
    }
    let (cache, key) = (table.storage().cache(), table.branch_root().to_string());
    let (now, interval) =
        (table.storage().now_millis(), table.options().partition_check_interval()?);
    if cache.get::<LastCheck>(&key).is_some_and(|last| now - last.0 < interval.0) {
        return Ok(table);
    }
    let (expired, _) = drop_expired_partitions(&table).await?;
    cache.insert(&key, Arc::new(LastCheck(now)), 0);
    Ok(expired)
}

/// Drops the partitions that have expired under these options, and returns each as `k=v/…`.
pub async fn expire_partitions(table: &FlushedTable, overrides: &Options) -> Result<Vec<String>> {
    Ok(drop_expired_partitions(&table.table.clone().with_options(overrides)).await?.1)
}

/// Does so in one commit, and returns the table too.
pub(super) async fn drop_expired_partitions(table: &Table) -> Result<(Table, Vec<String>)> {
    table.check_writable()?;
    let refuse = |why: &str| table.context(Error::invalid(why));
    let fields = table.schema().partition_fields()?;
    if fields.is_empty() {
        return Err(refuse("it has no partitions"));
    }
    let lifetime = table.options().partition_expiration_time()?.ok_or_else(|| {
        refuse("give 'expiration_time', or set the option 'partition.expiration-time'")
    })?;
    let cutoff = table.storage().now_millis().saturating_sub(lifetime.0);
    let fields = &fields;
    let drop = |table: Table, retry| async move {
        let files = table.files().await?;
        let expired = expired_partitions(&table, &files, cutoff)?;
        let buckets = expired.iter().flat_map(|(_, partition)| files.partition(partition));
        let changes = buckets.map(|(id, bucket)| (id.clone(), bucket.removal())).collect();
        let mut commit = Commit::new(&table, CommitKind::Overwrite, changes);
        commit.operation = Operation { deleted: None, ..Operation::new("EXPIRE PARTITIONS") };
        // A partition goes whole or not at all, so a write to it means looking again.
        let selected = expired.iter().map(|(values, _)| having(fields, values));
        commit.reads.push(ScanFilter::new(Predicate::or(selected)));
        let names = expired.iter().map(|(values, _)| describe(fields, values)).try_collect()?;
        Ok(commit.run(&retry).await?.committed().map(|table| (table, names)))
    };
    redo(table.clone(), drop).await
}

/// The first `partition.expiration-max-num` partitions from before `cutoff`, with their values.
fn expired_partitions<'a>(
    table: &Table,
    files: &'a Files,
    cutoff: i64,
) -> Result<Vec<(Vec<Datum>, &'a BinaryRow)>> {
    let (options, fields) = (table.options(), table.schema().partition_fields()?);
    let (age, pattern) = (options.partition_age()?, options.partition_time_pattern()?);
    let format = options.partition_time_format()?.unwrap_or_else(TimeFormat::standard);
    // Values are wall-clock times, which Java compares with the local clock.
    let local_cutoff = DateTime::from_timestamp_millis(cutoff)
        .map(|cutoff| cutoff.with_timezone(&Local).naive_local());
    let (mut expired, mut timeless) = (Vec::new(), None);
    for partition in files.iter().map(|(id, _)| &id.partition).dedup() {
        let values = partition.decode(&fields)?;
        let is_expired = match age {
            PartitionAge::Values => {
                let text = time_text(pattern.as_deref(), &fields, &values)?;
                let time = text.as_ref().and_then(|text| format.read(text));
                timeless = timeless.or(text.filter(|_| time.is_none()));
                time.zip(local_cutoff).is_some_and(|(time, cutoff)| time < cutoff)
            }
            PartitionAge::LastUpdate => files
                .partition(partition)
                .flat_map(|(_, bucket)| &bucket.files)
                .all(|file| file.created_millis().is_some_and(|created| created < cutoff)),
        };
        expired.extend(is_expired.then_some((values, partition)));
    }
    if let Some(text) = timeless {
        tracing::warn!(
            "table {}: partitions such as '{text}' stay, as in Java, since that is no time under \
             'partition.timestamp-formatter'. A DATE counts as its number of days: let it expire by \
             'partition.expiration-strategy' = 'update-time'",
            table.name()
        );
    }
    expired.sort();
    expired.truncate(options.partition_expiration_limit()?.0 as usize);
    Ok(expired)
}

/// The pattern with each `$column` filled in, or else the first value. `None` if one is null.
fn time_text(
    pattern: Option<&str>,
    fields: &[DataField],
    values: &[Datum],
) -> Result<Option<String>> {
    let first = fields.first().map(|field| format!("${}", field.name)).unwrap_or_default();
    let mut pieces = pattern.unwrap_or(&first).split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let named = fields.iter().zip(values).filter(|(field, _)| piece.starts_with(&field.name));
        match named.max_by_key(|(field, _)| field.name.len()) {
            Some((_, Datum::Null)) => return Ok(None),
            Some((field, value)) => {
                text.extend([&stored_text(field.kind(), value)?, &piece[field.name.len()..]]);
            }
            None => text.extend(["$", piece]),
        }
    }
    Ok(Some(text))
}

fn having(fields: &[DataField], values: &[Datum]) -> Predicate {
    let pairs = fields.iter().zip(values);
    Predicate::and(
        pairs.map(|(field, value)| Predicate::column(field.id, ValueSet::only(value.clone()))),
    )
}

fn describe(fields: &[DataField], values: &[Datum]) -> Result<String> {
    let pair = |(field, value): (&DataField, &Datum)| {
        value.display(field.kind()).map(|text| format!("{}={text}", field.name))
    };
    fields.iter().zip(values).map(pair).process_results(|mut pairs| pairs.join("/"))
}
