//! Spares repeated scans their merge, by remembering which rows it leaves out.
//!
//! Where a key's newest row simply wins, that follows from the files' keys alone. Once a split has
//! been merged from end to end, the next read works it out and caches it. Its files are then read
//! each on its own, as if they had deletion vectors, and filters on values reach into them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::Result;
use headwater_spec::RowKind;
use itertools::Itertools;

use super::data_file::rows_in;
use super::{Rows, TableRead, row_id_fields};
use crate::merge::{BatchStream, Layout, Merger, Versions, windows};
use crate::scan::{Predicate, Run, Split, SplitFile};

/// Each is compared with each, and all are open at once.
const MOST_RUNS: usize = 32;

/// The rows of a file that fall to one part of a split, and those among them that do not count.
#[derive(Default)]
struct LiveRows {
    range: Range<u32>,
    replaced: Arc<Rows>,
}

/// By the name of the file.
pub(super) struct LiveFiles(HashMap<String, LiveRows>);

/// A merge has gone through most rows of the split.
struct WasMerged;

/// What the cache knows a part of a split by.
pub(super) struct SplitName(String);

impl TableRead {
    /// `None` unless the order of the split's runs alone decides between the rows of a key.
    pub(super) fn name_of(&self, split: &Split, merger: &Merger) -> Result<Option<SplitName>> {
        let numbers = split.runs.iter().map(Run::sequence_numbers);
        let are_in_order =
            numbers.tuple_windows().all(|(older, newer)| older.end() < newer.start());
        if !are_in_order
            || split.runs.len() > MOST_RUNS
            || !merger.newest_replaces()
            || self.table.options().ignore_delete()?
        {
            return Ok(None);
        }
        let names = split.files().map(|file| {
            (&file.meta.file_name, file.deletions.as_ref().map(|(index, _)| &index.file_name))
        });
        // Two hashes, since a collision would be a wrong answer.
        let mut hashers = [DefaultHasher::new(), DefaultHasher::new()];
        hashers[1].write_u8(1);
        names.for_each(|names| hashers.iter_mut().for_each(|hasher| names.hash(hasher)));
        let ([first, second], root) = (hashers.map(|hasher| hasher.finish()), self.table.root());
        Ok(Some(SplitName(format!(
            "{root} {first} {second} {} {}",
            split.part.start, split.part.end
        ))))
    }

    /// Notes that a merge of this many rows has come to its end.
    pub(super) fn note_merge(&self, name: &SplitName, split: &Split, rows: usize) {
        let all = split.files().map(|file| file.meta.row_count.max(0) as usize).sum();
        if rows >= split.part.of(all).len() / 2 {
            self.table.storage().cache().insert(&name.0, Arc::new(WasMerged), 0);
        }
    }

    /// `None` unless the split is worth it.
    pub(super) async fn live_files(
        &self,
        name: &SplitName,
        split: &Split,
    ) -> Result<Option<Arc<LiveFiles>>> {
        let cache = self.table.storage().cache();
        if let Some(known) = cache.get(&name.0) {
            return Ok(Some(known));
        }
        if self.is_lookup()? || cache.get::<WasMerged>(&name.0).is_none() {
            return Ok(None);
        }
        let part = self.keys_of_part(split).await?;
        let files = Arc::new(self.find_live_rows(split, &part).await?);
        let bytes = files.0.iter().map(|(name, rows)| name.len() + rows.replaced.serialized_size());
        cache.insert(&name.0, Arc::clone(&files), 2 * bytes.sum::<usize>());
        Ok(Some(files))
    }

    /// The rows that a merge would give, file by file.
    pub(super) fn unmerged(&self, split: &Split, live: Arc<LiveFiles>) -> BatchStream {
        let (read, bucket) = (self.clone(), split.bucket.clone());
        let open = move |file: SplitFile| {
            let (read, bucket, live) = (read.clone(), bucket.clone(), Arc::clone(&live));
            async move {
                let Some(LiveRows { range, replaced }) = live.0.get(&file.meta.file_name) else {
                    return Ok(stream::empty().boxed());
                };
                let (opened, deleted) = read.open(&bucket, &file).await?;
                let deleted = match deleted {
                    Some(deleted) => Some(Arc::new(&*deleted | &**replaced)),
                    None => (!replaced.is_empty()).then(|| Arc::clone(replaced)),
                };
                read.scan(&opened, rows_in(range.clone()), deleted).await
            }
        };
        stream::iter(split.files().cloned().collect_vec()).then(open).try_flatten().boxed()
    }

    async fn find_live_rows(&self, split: &Split, part: &Predicate) -> Result<LiveFiles> {
        let layout = Arc::new(Layout::new(self.table.schema(), &row_id_fields())?);
        let runs = self.keys_of_runs(&split.bucket, &split.runs, &layout, part);
        let mut found = HashMap::<String, (Range<u32>, Rows)>::new();
        let mut windows = windows(Arc::clone(&layout), runs).boxed();
        while let Some(window) = windows.try_next().await? {
            for (age, Versions { batch, keys, .. }) in window.iter().enumerate() {
                let kinds = Layout::kinds(batch).iter();
                let mut is_replaced = kinds.map(|kind| RowKind::retracts(*kind)).collect_vec();
                for newer in &window[age + 1..] {
                    keys.find_all(&newer.keys, |row, _| is_replaced[row] = true);
                }
                // A batch is of one file.
                let name = batch.column(0).as_string_view().value(0);
                let positions = batch.column(1).as_primitive::<Int64Type>().values();
                let (first, last) = (positions[0] as u32, positions[positions.len() - 1] as u32);
                let (range, rows) =
                    found.entry(name.to_owned()).or_insert((first..first, Rows::new()));
                range.end = last + 1;
                let replaced = is_replaced.into_iter().positions(|is| is);
                rows.extend(replaced.map(|row| positions[row] as u32));
            }
        }
        let live = |(name, (range, rows)): (_, (_, Rows))| {
            (name, LiveRows { range, replaced: rows.into() })
        };
        Ok(LiveFiles(found.into_iter().map(live).collect()))
    }
}
