//! `CALL expire_partitions`: drops the partitions that are older than some age.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::maintenance::expire_partitions;
use headwater_spec::options::keys;
use headwater_spec::{Options, TypeKind};

use super::compact::pairs;
use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "expire_partitions",
    parameters: &[
        "expiration_time",
        "timestamp_formatter",
        "timestamp_pattern",
        "expire_strategy",
        "max_expires",
        "options",
    ],
    run: |arguments| run(arguments).boxed(),
};

/// The table option that each argument stands in for.
const OPTIONS: [(&str, &str); 5] = [
    ("expiration_time", keys::partition_expiration_time),
    ("timestamp_formatter", keys::partition_time_format),
    ("timestamp_pattern", keys::partition_time_pattern),
    ("expire_strategy", keys::partition_age),
    ("max_expires", keys::partition_expiration_limit),
];

async fn run(arguments: Arguments) -> Result<Report> {
    let mut overrides: Options =
        pairs(&arguments.optional::<String>("options")?.unwrap_or_default())?.into_iter().collect();
    let is_relevant = |key: &str| {
        ["partition.expiration-", "partition.timestamp-"].iter().any(|p| key.starts_with(p))
    };
    if let Some((key, _)) = overrides.iter().find(|(key, _)| !is_relevant(key)) {
        return Err(Error::invalid(format!("option '{key}' does not concern partition expiry")));
    }
    for (parameter, key) in OPTIONS {
        if let Some(value) = arguments.optional::<String>(parameter)? {
            overrides.set(key, value);
        }
    }
    overrides.check_definition()?;
    let expired = expire_partitions(&arguments.flushed_table().await?, &overrides).await?;
    let rows = expired.into_iter().map(|partition| row![partition]).collect();
    Ok(Report::new(&[("expired_partitions", TypeKind::STRING)], rows))
}
