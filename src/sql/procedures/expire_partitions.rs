//! `CALL expire_partitions`: drops the partitions that are older than some age.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::maintenance::expire_partitions;
use headwater_spec::{Options, TypeKind};

use super::compact::pairs;
use super::{Arguments, Procedure};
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
    ("expiration_time", "partition.expiration-time"),
    ("timestamp_formatter", "partition.timestamp-formatter"),
    ("timestamp_pattern", "partition.timestamp-pattern"),
    ("expire_strategy", "partition.expiration-strategy"),
    ("max_expires", "partition.expiration-max-num"),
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
    let (_, expired) =
        expire_partitions(&arguments.table().await?.with_options(&overrides)).await?;
    let rows = expired.into_iter().map(|partition| row![partition]).collect();
    Ok(Report::new(&[("expired_partitions", TypeKind::STRING)], rows))
}
