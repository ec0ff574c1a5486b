//! `CALL expire_snapshots`: deletes old snapshots, and the files that only they used.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::maintenance::cleanup::{Retention, expire_consumers, expire_snapshots};
use headwater_spec::Options;
use headwater_spec::TypeKind::BigInt;
use headwater_spec::options::{Count, Instant};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "expire_snapshots",
    parameters: &["retain_max", "retain_min", "older_than", "max_deletes"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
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
        limit: count("max_deletes")?.unwrap_or(usual.limit),
        leaves_tags: older_than.is_none() && (min, max) == (usual.min, usual.max),
    };
    expire_consumers(&table).await?;
    let expired = expire_snapshots(&table, &retention).await?;
    let columns = [("snapshots_expired", BigInt), ("files_deleted", BigInt)];
    Ok(Report::new(&columns, vec![row![expired.snapshots, expired.files]]))
}
