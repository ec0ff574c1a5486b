//! `CALL remove_orphan_files`: deletes the files that no snapshot, tag or branch leads to.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::maintenance::cleanup::{find_orphans, remove_orphans, remove_strays};
use headwater_core::operation::orphan_cutoff;
use headwater_spec::TypeKind::{self, BigInt};
use headwater_spec::options::Instant;

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "remove_orphan_files",
    parameters: &["older_than", "dry_run"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let dry_run = arguments.optional("dry_run")?.unwrap_or(false);
    let older_than = arguments.optional::<Instant>("older_than")?;
    let (catalog, mut rows) = (&arguments.session.warehouse().catalog, Vec::new());
    if let Some(database) =
        arguments.required::<String>("table")?.strip_suffix(".*").filter(|_| !dry_run)
    {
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
    Ok(Report::new(&[("file_path", TypeKind::STRING), ("file_size_in_bytes", BigInt)], rows))
}
