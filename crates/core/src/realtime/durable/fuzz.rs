//! Any bytes, as a log.

use std::sync::{Arc, LazyLock};

use arrow::array::{Int64Array, RecordBatch};
use headwater_noise::variants;
use tempfile::NamedTempFile;

use super::log::{Log, Mark};
use crate::realtime::{OFFSET_COLUMN, StoreWrite};

fn batch(offset: i64) -> RecordBatch {
    let offsets = Arc::new(Int64Array::from(vec![offset]));
    RecordBatch::try_from_iter([(OFFSET_COLUMN, offsets as _)]).unwrap()
}

/// Three records of one row each.
static SAMPLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let file = NamedTempFile::new().unwrap();
    let log = Log::open(file.path()).unwrap().unwrap();
    for offset in 0..3 {
        let write = StoreWrite::new(vec![batch(offset)], 0).unwrap();
        log.append(log.length().unwrap(), &batch(offset).schema(), &write).unwrap();
    }
    std::fs::read(file).unwrap()
});

/// Whatever is read before the end, or before an error, is the first records as they were written.
pub fn realtime_log(input: &[u8]) {
    for bytes in variants(&SAMPLE, input) {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let (log, mut mark) = (Log::open(file.path()).unwrap().unwrap(), Mark::default());
        while let Ok(Some(batches)) = log.next(&mut mark) {
            assert_eq!(batches, [batch(mark.summary.rows as i64 - 1)]);
            assert!(log.has(&mark).unwrap());
        }
    }
}

#[test]
fn no_bytes_make_a_log_give_other_rows() {
    headwater_noise::check(300, realtime_log);
}
