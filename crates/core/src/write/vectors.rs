//! Brings a bucket's files of deletion vectors up to date with a change.

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::deletion_vector::{self as codec, DeletionVector, FILE_VERSION};
use headwater_spec::{
    Bucket, BucketChange, BucketId, BucketMode, DeletionVectorMeta, IndexFileMeta,
};

use super::Destination;
use crate::read::load_vector;

/// Rows that are newly deleted, by the name of their data file.
pub type DeletedRows = BTreeMap<String, DeletionVector>;

/// Adds `deleted_rows` to the bucket's vectors, and drops those of the files that `change` does away with.
pub async fn update_vectors(
    destination: &Destination,
    id: &BucketId,
    bucket: &Bucket,
    mut deleted_rows: DeletedRows,
    change: &mut BucketChange,
) -> Result<()> {
    let table = &destination.table;
    let upgraded: HashSet<_> = change.added.iter().map(|file| &file.file_name).collect();
    let gone =
        change.removed.iter().map(|file| &file.file_name).filter(|name| !upgraded.contains(name));
    let gone: HashSet<_> = gone.collect();
    deleted_rows.retain(|name, _| !gone.contains(name));

    let is_changed = |name: &String| gone.contains(name) || deleted_rows.contains_key(name);
    let is_touched = |index: &&Arc<IndexFileMeta>| {
        index.deletion_vectors.iter().any(|v| is_changed(&v.data_file))
    };
    let all = || bucket.index_files_of(IndexFileMeta::DELETION_VECTORS);
    let mut replaced: Vec<_> = all().filter(is_touched).cloned().collect();
    if replaced.is_empty() && deleted_rows.is_empty() {
        return Ok(());
    }
    // A real bucket has exactly one file of vectors. Only an unaware one spreads them out.
    let mut file_limit = table.options().deletion_vector_file_size()?.0 as usize;
    if table.schema().bucket_mode()? != BucketMode::Unaware {
        (replaced, file_limit) = (all().cloned().collect(), usize::MAX);
    }
    for index in &replaced {
        for meta in index.deletion_vectors.iter().filter(|meta| !gone.contains(&meta.data_file)) {
            let stored = load_vector(table, id, index, meta).await?;
            *deleted_rows.entry(meta.data_file.clone()).or_default() |= &*stored;
        }
    }
    change.removed_index.extend(replaced);

    let bitmap64 = table.options().deletion_vectors_bitmap64()?;
    let (mut content, mut vectors) = (vec![FILE_VERSION], Vec::new());
    while let Some((data_file, vector)) = deleted_rows.pop_first() {
        let (offset, length) = codec::append(&mut content, &vector, bitmap64)?;
        let cardinality = Some(vector.len() as i64);
        vectors.push(DeletionVectorMeta { data_file, offset, length, cardinality });
        if deleted_rows.is_empty() || content.len() >= file_limit {
            let content = mem::replace(&mut content, vec![FILE_VERSION]);
            let index_type = IndexFileMeta::DELETION_VECTORS;
            let mut file =
                destination.put_index_file(id, index_type, vectors.len(), content).await?;
            file.deletion_vectors = mem::take(&mut vectors);
            change.added_index.push(Arc::new(file));
        }
    }
    Ok(())
}
