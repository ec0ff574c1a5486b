//! `CALL maintain`: the upkeep that a writer would do, for a table or a database.

use futures::FutureExt;
use itertools::Itertools;

use super::{Arguments, Procedure};
use crate::error::{Error, Result};
use crate::format::TypeKind::{self, BigInt};
use crate::operation::maintain;
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure =
    Procedure { name: "maintain", parameters: &[], run: |arguments| run(arguments).boxed() };

async fn run(arguments: Arguments) -> Result<Report> {
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    // One table's trouble does not keep the others from being tended.
    for name in arguments.table_names().await? {
        let tended = async {
            let table = arguments.session.table(&name).await?;
            Ok::<_, Error>((table.name().to_string(), maintain(&table).await?))
        };
        match tended.await {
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
