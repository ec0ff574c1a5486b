//! `CALL rescale`: spreads a table's rows over another number of buckets.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::operation::rescale;
use headwater_spec::TypeKind::{BigInt, Int};

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, row};

pub static PROCEDURE: Procedure = Procedure {
    name: "rescale",
    parameters: &["bucket_num", "partitions"],
    run: |arguments| run(arguments).boxed(),
};

async fn run(arguments: Arguments) -> Result<Report> {
    let table = arguments.flushed_table().await?;
    let filter = super::compact::partition_filter(&arguments, &table)?;
    let done = rescale(arguments.maintenance(), &table, arguments.optional("bucket_num")?, &filter)
        .await?;
    let snapshot = (done.partitions > 0).then(|| done.table.snapshot_id());
    let columns =
        [("snapshot_id", BigInt), ("bucket_num", Int), ("partitions", BigInt), ("rows", BigInt)];
    Ok(Report::new(&columns, vec![row![snapshot, done.buckets, done.partitions, done.rows]]))
}
