//! Keeps up with the drafts of large folders by inotify, so that a commit need not list every snapshot.
//!
//! The kernel queues an event before the call that caused it returns. Whoever has read the queue
//! therefore knows of every draft that its writer could have acted on.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use headwater_base::disk::is_kernel_file_system;
use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::listing::{as_draft, list_drafts};

/// Closing a watcher takes milliseconds, so a process lists this many entries before it has one.
const LISTED_BEFORE_WATCHING: usize = 50_000;

/// One for the process, since a user may have only a few.
static WATCHER: Mutex<State> = Mutex::new(State { listed: 0, watcher: None });

struct State {
    listed: usize,
    watcher: Option<Watcher>,
}

struct Watcher {
    queue: OwnedFd,
    /// A forked child shares the queue, and must not take its parent's events.
    process: u32,
    /// For each watch.
    drafts: HashMap<i32, BTreeSet<String>>,
}

/// The names of a folder's drafts. One that cannot be watched, as on NFS, is listed.
pub fn drafts_in(folder: &Path) -> io::Result<Vec<String>> {
    if let Some(drafts) = WATCHER.lock().watched(folder) {
        return Ok(drafts);
    }
    let (drafts, entries) = list_drafts(folder)?;
    let mut state = WATCHER.lock();
    state.listed = state.listed.saturating_add(entries);
    Ok(drafts)
}

impl State {
    fn watched(&mut self, folder: &Path) -> Option<Vec<String>> {
        if self.listed < LISTED_BEFORE_WATCHING || !is_kernel_file_system(folder).ok()? {
            return None;
        }
        let ours = self.watcher.take().filter(|watcher| watcher.process == std::process::id());
        self.watcher.insert(ours.or_else(|| Watcher::new().ok())?).drafts_in(folder).ok()
    }
}

impl Watcher {
    fn new() -> io::Result<Self> {
        let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        Ok(Self { queue, process: std::process::id(), drafts: HashMap::new() })
    }

    fn drafts_in(&mut self, folder: &Path) -> io::Result<Vec<String>> {
        // The same folder gets the same watch, and a new one under its name gets another.
        let events = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let watch = inotify::add_watch(&self.queue, folder, events)?;
        self.catch_up().inspect_err(|_| self.drafts.clear())?;
        if let Some(drafts) = self.drafts.get(&watch) {
            return Ok(drafts.iter().cloned().collect());
        }
        let (drafts, _) = list_drafts(folder)?;
        self.drafts.insert(watch, drafts.iter().cloned().collect());
        Ok(drafts)
    }

    fn catch_up(&mut self) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
        loop {
            let event = match reader.next() {
                Err(Errno::WOULDBLOCK) => return Ok(()),
                event => event?,
            };
            let name = event.file_name().and_then(|n| as_draft(OsStr::from_bytes(n.to_bytes())));
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.drafts.clear();
            } else if event.events().contains(ReadFlags::IGNORED) {
                self.drafts.remove(&event.wd());
            } else if let Some((drafts, name)) = self.drafts.get_mut(&event.wd()).zip(name) {
                match event.events().intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
                    true => drafts.insert(name.to_owned()),
                    false => drafts.remove(name),
                };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    const NAMES: [&str; 4] = [".a.1.tmp", ".a.2.tmp", ".b.1.tmp", "a"];

    fn assert_knows(watcher: &mut Watcher, folder: &Path) {
        let sorted = |names: Vec<String>| names.into_iter().sorted().collect_vec();
        assert_eq!(
            sorted(watcher.drafts_in(folder).unwrap()),
            sorted(list_drafts(folder).unwrap().0)
        );
    }

    proptest! {
        #![proptest_config(headwater_noise::seeded(32))]

        #[test]
        fn knows_what_a_listing_finds(steps in prop::collection::vec((0..9, 0..4_usize, 0..4_usize), 40)) {
            let root = tempfile::tempdir().unwrap();
            let (folder, mut watcher) = (root.path().join("f"), Watcher::new().unwrap());
            fs::create_dir(&folder).unwrap();
            for (number, (step, from, to)) in steps.into_iter().enumerate() {
                let (from, to) = (folder.join(NAMES[from]), folder.join(NAMES[to]));
                let renew = |()| fs::create_dir(&folder);
                // A step on a file that is not there changes nothing.
                let _ = match step {
                    0 | 1 => fs::write(to, ""),
                    2 => fs::remove_file(from),
                    3 => fs::rename(from, to),
                    4 => fs::hard_link(from, to),
                    5 => fs::remove_dir_all(&folder).and_then(renew),
                    6 => fs::rename(&folder, root.path().join(number.to_string())).and_then(renew),
                    _ => {
                        assert_knows(&mut watcher, &folder);
                        continue;
                    }
                };
            }
            assert_knows(&mut watcher, &folder);
        }
    }

    #[test]
    fn a_draft_is_found_though_its_event_did_not_fit_the_queue() {
        let (folder, mut watcher) = (tempfile::tempdir().unwrap(), Watcher::new().unwrap());
        let [here, there, draft] = ["here", "there", NAMES[0]].map(|name| folder.path().join(name));
        fs::write(&here, "").unwrap();
        assert_knows(&mut watcher, folder.path());
        let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        for _ in 0..=room.trim().parse::<usize>().unwrap() / 4 {
            fs::rename(&here, &there).and_then(|()| fs::rename(&there, &here)).unwrap();
        }
        fs::write(draft, "").unwrap();
        assert_eq!(watcher.drafts_in(folder.path()).unwrap(), [NAMES[0]]);
    }
}
