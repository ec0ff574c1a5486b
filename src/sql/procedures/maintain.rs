//! `CALL maintain`: the maintenance that a writer would do, for a table or a database.

use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_spec::TypeKind::{self, BigInt};
use itertools::Itertools;

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure =
    Procedure { name: "maintain", parameters: &[], run: |arguments| run(arguments).boxed() };

async fn run(arguments: Arguments) -> Result<Report> {
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    // One table's trouble does not keep the others from being maintained.
    for name in arguments.table_names().await? {
        let maintained = async {
            let table = arguments.session.table(&name).await?;
            Ok::<_, Error>((
                table.name().to_string(),
                arguments.maintenance().catch_up(&table).await?,
            ))
        };
        match maintained.await {
            Ok((name, done)) => rows.push(row![
                name,
                done.files_compacted,
                done.partitions_expired,
                done.consumers_expired,
                done.expired.snapshots,
                done.expired.files
            ]),
            Err(error) => failures.push(error),
        }
    }
    if let Some(first) = failures.first() {
        return Err(Error::new(first.kind(), failures.iter().join("\n")));
    }
    let columns = [
        ("table_name", TypeKind::STRING),
        ("files_compacted", BigInt),
        ("partitions_expired", BigInt),
        ("consumers_expired", BigInt),
        ("snapshots_expired", BigInt),
        ("files_deleted", BigInt),
    ];
    Ok(Report::new(&columns, rows))
}
