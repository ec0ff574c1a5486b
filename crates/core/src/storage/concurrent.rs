//! Many small requests at once.

use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::{Error, Result};

use super::Location;

/// How many small files are read or deleted at once.
pub const CONCURRENCY: usize = 16;

/// The results of some reads, in their order. The first failure stops the rest.
pub async fn read_all<T>(reads: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(reads).buffered(CONCURRENCY).try_collect().await
}

/// Tries every file, and returns those that could not be deleted. No request is still on its way
/// by then.
pub async fn delete_all(files: Vec<Location>) -> Vec<(Location, Error)> {
    let delete = |file: Location| async move { file.delete().await.err().map(|e| (file, e)) };
    let outcomes = stream::iter(files).map(delete).buffer_unordered(CONCURRENCY);
    outcomes.filter_map(std::future::ready).collect().await
}
