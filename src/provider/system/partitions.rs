//! `t$partitions`: a row for each partition that has files. The counts are of stored rows.

use futures::FutureExt;
use headwater_base::Result;
use headwater_core::scan::SplitFile;
use headwater_core::table::Table;
use headwater_spec::TypeKind::{self, BigInt, Int};
use itertools::Itertools;

use super::SystemTable;
use super::definition::Rows;
use crate::provider::{Report, row};

pub static TABLE: SystemTable = SystemTable {
    name: "partitions",
    columns: &[
        ("partition", TypeKind::STRING),
        ("record_count", BigInt),
        ("file_size_in_bytes", BigInt),
        ("file_count", BigInt),
        ("last_update_time", Report::TIME),
        ("total_buckets", Int),
        ("deleted_record_count", BigInt),
    ],
    rows: |table, _| rows(table).boxed(),
};

async fn rows(table: Table) -> Result<Rows> {
    let (live, fields) = (table.files().await?, table.schema().partition_fields()?);
    let default_name = table.options().partition_default_name()?;
    let buckets = live.iter().filter(|(_, bucket)| !bucket.files.is_empty());
    let mut rows = Vec::new();
    for (partition, buckets) in &buckets.chunk_by(|(id, _)| &id.partition) {
        let buckets = buckets.map(|(_, bucket)| bucket).collect_vec();
        let files = buckets.iter().flat_map(|bucket| SplitFile::all(bucket)).collect_vec();
        let stored: i64 = files.iter().map(|file| file.meta.row_count).sum();
        let unmarked: Option<i64> = files.iter().map(SplitFile::live_rows).sum();
        let values = fields.iter().zip(partition.decode(&fields)?).map(|(field, value)| {
            let text = match value.is_null() {
                true => default_name.clone(),
                false => value.to_java_text(field.kind())?,
            };
            Result::<_>::Ok(format!("{}={text}", field.name))
        });
        rows.push(row![
            values.process_results(|mut values| values.join("/"))?,
            stored,
            files.iter().map(|file| file.meta.file_size).sum::<u64>(),
            files.len(),
            files.iter().filter_map(|file| file.meta.creation_time).max(),
            buckets.iter().map(|bucket| bucket.total_buckets).max(),
            unmarked.map(|unmarked| stored - unmarked),
        ]);
    }
    Ok(rows)
}
