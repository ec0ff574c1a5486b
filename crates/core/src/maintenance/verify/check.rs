//! One bucket's check.

use std::collections::HashSet;
use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{Bucket, BucketId};

use crate::storage::Location;
use crate::table::{Job, Table};

/// The checks of one bucket.
pub struct Check {
    pub table: Table,
    pub id: BucketId,
    pub bucket: Arc<Bucket>,
    pub job: Arc<Job>,
    /// The bucket's hash index, once that has been read.
    pub hashes: Option<HashSet<i32>>,
    pub problems: Vec<String>,
}

/// Checks that a file exists and, if its size is recorded, has that size.
pub async fn check_size(file: &Location, recorded: Option<u64>) -> Result<()> {
    match (file.size().await?, recorded) {
        (None, _) => Err(Error::malformed(format!("{file} is missing"))),
        (Some(size), Some(recorded)) if size != recorded => {
            Err(Error::corrupt(file, format!("it has {size} of {recorded} bytes")))
        }
        _ => Ok(()),
    }
}
