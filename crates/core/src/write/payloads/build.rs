//! Writes the payload of one column and level.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::partition;
use arrow::datatypes::UInt64Type;
use futures::TryStreamExt;
use headwater_base::{Error, Result};
use headwater_spec::btree::{KeyBounds, PayloadEncoder, encode_key};
use headwater_spec::{BucketId, IndexDefinition, IndexFileMeta, Sources, TypeKind};

use super::sort::sort_with_row_ids;
use crate::read::TableRead;
use crate::scan::SplitFile;
use crate::storage::Location;
use crate::write::Destination;

pub async fn build_payload(
    destination: &Destination,
    id: &BucketId,
    index: &IndexDefinition,
    sources: &Sources,
) -> Result<IndexFileMeta> {
    let file_name = destination.staging.next_name("index-");
    let external = external_folder(destination, id)?.map(|folder| folder.join(&file_name));
    let location = match &external {
        Some(location) => location.clone(),
        None => destination.table.paths().index_folder(id)?.join(&file_name),
    };
    let written = write(destination, id, index, sources, &location).await;
    if written.is_err() {
        // The rest of the staging is still committed. If this fails too, the file is an orphan.
        let _ = destination.staging.discard(&location).await;
    }
    let (file_size, bounds) = written?;
    Ok(IndexFileMeta {
        index_type: IndexFileMeta::BTREE.to_owned(),
        file_name,
        file_size,
        row_count: sources.row_count(),
        deletion_vectors: Vec::new(),
        external_path: external.as_ref().map(Location::to_url),
        global_index: Some(sources.describe(index.field.id, &bounds)),
    })
}

/// The folder outside the table that the bucket's next payload goes to, if any.
fn external_folder(destination: &Destination, id: &BucketId) -> Result<Option<Location>> {
    let table = &destination.table;
    if table.options().index_in_data_directory()? {
        let bucket = table.paths().bucket_path(id)?;
        return Ok(destination.external_paths.next().map(|root| root.join(bucket)));
    }
    table.options().index_external_path()?.map(|url| table.storage().locate(&url)).transpose()
}

/// Returns the file's size and its keys.
async fn write(
    destination: &Destination,
    id: &BucketId,
    index: &IndexDefinition,
    sources: &Sources,
    location: &Location,
) -> Result<(u64, KeyBounds)> {
    let (table, field) = (&destination.table, &index.field);
    let files = sources.files.iter().cloned().map(SplitFile::whole).collect();
    let values = TableRead::new(table, std::slice::from_ref(field)).files(id, files);
    let mut sorted = sort_with_row_ids(table, field.kind(), values).await?;

    let mut sink = destination.staging.create(location.clone())?;
    let (mut encoder, mut rows) = (PayloadEncoder::new(index.block_size, index.codec), 0);
    while let Some(batch) = sorted.try_next().await? {
        rows += batch.num_rows() as i64;
        encode(&mut encoder, field.kind(), &batch)?;
        destination.job.advance(batch.num_rows());
        sink.write(encoder.take_output()).await?;
    }
    let expected = sources.row_count();
    if rows != expected {
        return Err(Error::malformed(format!("its files have {rows} of {expected} rows")));
    }
    let (rest, bounds) = encoder.finish()?;
    sink.write(rest).await?;
    Ok((sink.finish().await?, bounds))
}

fn encode(encoder: &mut PayloadEncoder, kind: &TypeKind, sorted: &RecordBatch) -> Result<()> {
    let (values, ids) = (sorted.column(0), sorted.column(1).as_primitive::<UInt64Type>().values());
    let mut key = Vec::new();
    for equal in partition(&sorted.columns()[..1])?.ranges() {
        if values.is_null(equal.start) {
            encoder.push_nulls(&ids[equal]);
        } else {
            key.clear();
            encode_key(&mut key, kind, values, equal.start)?;
            encoder.push(&key, &ids[equal])?;
        }
    }
    Ok(())
}
