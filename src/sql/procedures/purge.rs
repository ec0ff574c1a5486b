//! `CALL purge`: takes deleted rows off the disk, and names whatever still holds one.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::operation::purge;
use headwater_spec::TypeKind::{self, BigInt};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure =
    Procedure { name: "purge", parameters: &["dry_run"], run: |arguments| run(arguments).boxed() };

async fn run(arguments: Arguments) -> Result<Report> {
    let (table, dry_run) =
        (arguments.flushed_table().await?, arguments.optional("dry_run")?.unwrap_or(false));
    let done = purge(&table, dry_run).await?;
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
    let columns = [("outcome", TypeKind::STRING), ("name", TypeKind::STRING), ("count", BigInt)];
    Ok(Report::new(&columns, rows))
}
