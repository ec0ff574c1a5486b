//! `CALL restore`: brings back the rows of an earlier version, as a new commit.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::operation::restore;
use headwater_core::table::Version;
use headwater_spec::TypeKind::BigInt;
use headwater_spec::options::Instant;

use super::procedure::{Arguments, Procedure};
use super::rollback::version;
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "restore",
    parameters: &["version", "snapshot", "tag", "timestamp"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let table = arguments.flushed_table().await?;
    let version = match arguments.optional::<Instant>("timestamp")? {
        Some(time) if arguments.values.len() == 2 => Version::Timestamp(time.0),
        Some(_) => return Err(Error::invalid("give a 'timestamp' or a version, not both")),
        None => version(&arguments, &table).await?,
    };
    let done = restore(arguments.maintenance(), &table, &version).await?;
    let columns =
        [("snapshot_id", BigInt), ("restored_snapshot_id", BigInt), ("rows_written", BigInt)];
    Ok(Report::new(&columns, vec![row![done.snapshot_id, done.restored_id, done.rows]]))
}
