//! The default store: a synced log for each segment, and a COLA over it.
//!
//! ```text
//! <offset>.log      a segment whose rows start at or after that offset; the last is building
//! <offset>.index/   its COLA, once the log is large enough to need one
//! started           empty; there has been a log, and so there must be one
//! ```
//!
//! The files are the whole state, so a process learns of the others' work by looking at them.

mod codec;
#[cfg(test)]
mod fuzz;
mod index;
mod log;
mod segment;
mod view;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use headwater_base::disk::{cannot, optional};
use headwater_base::{Error, Result};
use itertools::Itertools;
use parking_lot::Mutex;

use self::codec::Codec;
use self::index::Index;
use self::log::Log;
use self::segment::{Contents, READER_SLACK, Segment, WRITER_SLACK};
use self::view::View;
use super::disk::{numbered, remove_folder, sync_folder};
use super::{RealtimeStore, RealtimeStoreFactory, RealtimeView, StoreRequest, StoreWrite};

/// Opens stores whose rows survive a crash and are shared by the processes of one host. Their
/// memory is bounded, however many rows they hold.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct DurableStoreFactory;

impl RealtimeStoreFactory for DurableStoreFactory {
    fn open(&self, request: StoreRequest) -> Result<Arc<dyn RealtimeStore>> {
        Ok(Arc::new(DurableStore {
            folder: request.folder().to_owned(),
            codec: Arc::new(Codec::new(&request)?),
            is_read_only: request.is_read_only(),
            open: Mutex::default(),
        }))
    }
}

#[derive(Debug)]
struct DurableStore {
    folder: PathBuf,
    codec: Arc<Codec>,
    is_read_only: bool,
    open: Mutex<BTreeMap<i64, Arc<Segment>>>,
}

impl DurableStore {
    fn log_path(&self, first_offset: i64) -> PathBuf {
        self.folder.join(format!("{first_offset:020}.log"))
    }

    fn marker(&self) -> PathBuf {
        self.folder.join("started")
    }

    /// The segments that the folder has now, oldest first.
    fn segments(&self) -> Result<Vec<Arc<Segment>>> {
        let mut open = self.open.lock();
        'listing: loop {
            let listed = numbered(&self.folder, "log")?;
            if listed.is_empty() && self.marker().exists() {
                // The first log may have come since the listing.
                if numbered(&self.folder, "log")?.is_empty() {
                    return Err(Error::corrupt(self.folder.display(), "its .log file is missing"));
                }
                continue;
            }
            open.retain(|first_offset, _| listed.contains(first_offset));
            for first_offset in listed {
                if open.contains_key(&first_offset) {
                    continue;
                }
                let path = self.log_path(first_offset);
                let log = match Log::open(&path)? {
                    Some(log) => log,
                    None if path.is_symlink() => {
                        return Err(Error::corrupt(path.display(), "it links to nothing"));
                    }
                    // It was flushed just now, and may have a successor that we did not see.
                    None => continue 'listing,
                };
                let segment = Segment::new(log, &self.codec, first_offset, self.is_read_only);
                open.insert(first_offset, Arc::new(segment));
            }
            return Ok(open.values().cloned().collect());
        }
    }

    /// Each segment with its rows, once it is sure that none is missing between them.
    fn contents(&self) -> Result<Vec<(Arc<Segment>, Contents)>> {
        let refresh = |segment: Arc<Segment>| segment.refresh(READER_SLACK).map(|c| (segment, c));
        let all: Vec<_> = self.segments()?.into_iter().map(refresh).try_collect()?;
        for ((sealed, contents), (next, _)) in all.iter().tuple_windows() {
            let expected = self.log_path(sealed.summary(contents).end_offset);
            if next.log.path() != expected {
                let detail = format!("it ends without reaching {}", next.log.path().display());
                return Err(sealed.log.damaged(contents.mark.position, detail));
            }
        }
        Ok(all)
    }

    fn start_segment(&self, first_offset: i64) -> Result<()> {
        let path = self.log_path(first_offset);
        File::create_new(&path).map(drop).map_err(cannot("create", &path))
    }
}

impl RealtimeStore for DurableStore {
    fn write(&self, write: &StoreWrite) -> Result<()> {
        let Some(building) = self.segments()?.pop() else {
            self.start_segment(0)?;
            return self.write(write);
        };
        let contents = building.refresh(READER_SLACK)?;
        write.check_follows(building.summary(&contents).end_offset)?;
        if contents.mark.position == 0 {
            // The first row needs the file's name to be durable too.
            sync_folder(&self.folder)?;
            let marker = self.marker();
            File::create(&marker).map_err(cannot("create", &marker))?;
        }
        building.log.append(contents.mark.position, &self.codec.schema, write)?;
        if let Err(error) = building.refresh(WRITER_SLACK) {
            tracing::warn!("the rows are stored, but cannot be read back: {error}");
        }
        Ok(())
    }

    fn seal(&self) -> Result<()> {
        let Some(building) = self.segments()?.pop() else { return Ok(()) };
        let mark = building.refresh(READER_SLACK)?.mark;
        if mark.summary.rows == 0 {
            return Ok(());
        }
        building.log.close(mark.position)?;
        self.start_segment(mark.summary.end_offset)
    }

    fn sealed_segments(&self) -> Result<Vec<Arc<dyn RealtimeView>>> {
        let sealed = self.contents()?.into_iter().dropping_back(1);
        Ok(sealed.map(|segment| Arc::new(View::new(vec![segment])) as _).collect())
    }

    fn view(&self) -> Result<Arc<dyn RealtimeView>> {
        Ok(Arc::new(View::new(self.contents()?)))
    }

    fn advance_committed_offset(&self, end: i64) -> Result<()> {
        let listed = numbered(&self.folder, "log")?.into_iter().tuple_windows();
        for (first_offset, _) in listed.take_while(|(_, next)| *next <= end) {
            // A power cut must leave neither a gap between segments, nor none at all.
            sync_folder(&self.folder)?;
            let path = self.log_path(first_offset);
            optional(fs::remove_file(&path)).map_err(cannot("delete", &path))?;
        }
        self.segments()?;
        for first_offset in numbered(&self.folder, "index")? {
            let log = self.log_path(first_offset);
            if !log.exists() {
                remove_folder(&Index::folder(&log))?;
            }
        }
        Ok(())
    }

    fn memory_usage(&self) -> usize {
        self.open.lock().values().map(|segment| segment.memory_usage()).sum()
    }

    fn verify(&self) -> Result<()> {
        self.contents()?.iter().try_for_each(|(segment, _)| segment.log.verify())
    }
}
