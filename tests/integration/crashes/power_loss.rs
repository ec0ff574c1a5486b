//! What a power cut could leave at any sync must be a sound table with every acknowledged write.
//!
//! The storage layer reports each sync, from which [`Disk`] knows the bytes and names that are
//! safe. Of all else it keeps just what does the most harm: the names that publish something, and
//! the deletions of what was published.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use bytes::Bytes;
use headwater::{Clock, Headwater};
use itertools::Itertools;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::{mode, replacement};
use crate::model::{Model, Row};
use crate::support::{TestWarehouse, run, try_rows};

/// The files that survive, by their paths in the warehouse.
type Image = BTreeMap<PathBuf, Bytes>;
/// The inodes of a folder's entries.
type Names = BTreeMap<OsString, u64>;

struct Disk {
    root: PathBuf,
    files: HashMap<u64, Bytes>,
    folders: HashMap<PathBuf, Names>,
    /// Links to the synced files, so that no inode is used again.
    links: TempDir,
    /// For each kind of cut, the images since the last statement.
    images: [Vec<Image>; 2],
}

thread_local!(static DISK: RefCell<Option<Disk>> = const { RefCell::new(None) });

fn names(folder: &Path) -> Names {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), entry.metadata().unwrap().ino())).collect()
}

fn holds_metadata(folder: &Path) -> bool {
    ["snapshot", "schema", "tag", "consumer", "metadata"].iter().any(|name| folder.ends_with(name))
}

fn holds_logs(folder: &Path) -> bool {
    folder.extension().is_some_and(|extension| extension == "store")
}

impl Disk {
    fn synced(&mut self, path: &Path) {
        // Until this moment, the sync had not happened.
        self.cut_power();
        if path.is_dir() {
            self.folders.insert(path.to_owned(), names(path));
        } else if let Ok(status) = path.metadata() {
            fs::hard_link(path, self.links.path().join(status.ino().to_string())).ok();
            self.files.insert(status.ino(), fs::read(path).unwrap().into());
        }
    }

    /// Either the metadata is as new as it can be and the realtime log as old, or the reverse.
    fn cut_power(&mut self) {
        for (kind, is_new) in [holds_metadata, holds_logs].into_iter().enumerate() {
            let mut image = Image::new();
            self.collect(&self.root, is_new, &mut image);
            // The files of a commit only add to an image until they are published.
            let adds_only = |last: &Image| {
                let is_published = |path: &Path| {
                    let folder = path.parent().unwrap();
                    holds_metadata(folder) || holds_logs(folder)
                };
                last.iter().all(|(path, bytes)| image.get(path) == Some(bytes))
                    && image.keys().all(|path| last.contains_key(path) || !is_published(path))
            };
            if !self.images[kind].last().is_some_and(adds_only) {
                self.images[kind].push(image);
            }
        }
    }

    fn collect(&self, folder: &Path, is_new: fn(&Path) -> bool, image: &mut Image) {
        let (live, mut kept) =
            (names(folder), self.folders.get(folder).cloned().unwrap_or_default());
        if is_new(folder) {
            kept = live;
        } else if !holds_metadata(folder) && !holds_logs(folder) {
            kept.retain(|name, _| live.contains_key(name));
        }
        for (name, inode) in kept {
            let path = folder.join(&name);
            if self.folders.contains_key(&path) || path.is_dir() {
                // A realtime store is found by its folder, even if that is empty.
                image.insert(path.strip_prefix(&self.root).unwrap().join(".folder"), Bytes::new());
                self.collect(&path, is_new, image);
            } else if path.extension().is_none_or(|extension| extension != "tmp") {
                let bytes = self.files.get(&inode).cloned().unwrap_or_default();
                image.insert(path.strip_prefix(&self.root).unwrap().to_owned(), bytes);
            }
        }
    }
}

/// Tells the thread's [`Disk`] of each sync.
struct Listener;

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "headwater::sync"
    }

    fn event(&self, event: &Event<'_>) {
        let mut path = String::new();
        event.record(&mut |_: &_, value: &dyn std::fmt::Debug| path = format!("{value:?}"));
        DISK.with_borrow_mut(|disk| {
            let disk = disk.as_mut().filter(|disk| Path::new(&path).starts_with(&disk.root));
            disk.map(|disk| disk.synced(path.as_ref()))
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Does the syncs on the test's own thread, late and out of order.
#[derive(Debug)]
struct SlowSyncs(Mutex<StdRng>);

impl Clock for SlowSyncs {
    fn now_millis(&self) -> i64 {
        chrono::Utc::now().timestamp_millis()
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let turns = self.0.lock().random_range(0..100);
        tokio::spawn(async move {
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
            work();
        });
    }
}

/// The rows of `t` in an image, once each of its versions has proved whole.
async fn recover(image: &Image) -> headwater::Result<Vec<String>> {
    let warehouse = TestWarehouse::new();
    for (path, bytes) in image {
        let path = Path::new(warehouse.path()).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let db = warehouse.connect().await;
    try_rows(&db, "CALL verify('t')").await?;
    for path in image.keys() {
        let version = match path.file_name().unwrap().to_str().unwrap().split_once('-') {
            Some(("snapshot", id)) => id.to_owned(),
            Some(("tag", name)) => format!("'{name}'"),
            _ => continue,
        };
        try_rows(&db, &format!("SELECT * FROM t VERSION AS OF {version}")).await?;
    }
    Ok(try_rows(&db, "SELECT * FROM t").await?.into_iter().sorted().collect())
}

/// Runs the script, in which a word in capitals stands for statements of its kind. `PARTITIONS`
/// writes so many files that they are synced together.
async fn check(name: &str, options: &str, script: &[&str]) {
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| tracing::subscriber::set_global_default(Listener).unwrap());
    let (warehouse, mut model) = (TestWarehouse::new(), Model::new(mode(name), 3));
    let (root, links) = (PathBuf::from(warehouse.path()), TempDir::new().unwrap());
    // A writer that was killed has left these folders, and never synced them.
    fs::create_dir_all(root.join("default.db/t/p=0/bucket-0")).unwrap();
    let (files, folders, images) = Default::default();
    DISK.set(Some(Disk { root, files, folders, links, images }));
    let take_images = || {
        DISK.with_borrow_mut(|disk| {
            let disk = disk.as_mut().unwrap();
            let during = std::mem::take(&mut disk.images).concat();
            disk.cut_power();
            (during, disk.images.concat())
        })
    };
    let clock = Arc::new(SlowSyncs(Mutex::new(StdRng::seed_from_u64(0))));
    let db = Headwater::builder(warehouse.path()).clock(clock).open().await.unwrap();
    let retention = "snapshot.num-retained.min=1 snapshot.num-retained.max=2";
    let create = model.mode.create_table_with(&format!("{retention} {options}"));
    run(&db, &create).await;
    take_images();

    let mut recovered = HashMap::new();
    for sql in script {
        let before = model.expected(|_| true);
        let sql = match *sql {
            "WRITE" => model.next_write().0,
            "TRANSACTION" => {
                format!("BEGIN; {}; {}; COMMIT", model.next_write().0, model.next_write().0)
            }
            "REPLACEMENT" => replacement(&mut model, &create),
            "PARTITIONS" => {
                let row = |p| Row { p, id: 1, n: None, s: None, rev: 0 };
                model.rows.extend((2..62).map(row));
                "INSERT INTO t SELECT value, 1, NULL AS n, NULL, 0 FROM range(2, 62)".to_owned()
            }
            other => other.to_owned(),
        };
        run(&db, &sql).await;
        let ((during, after), written) = (take_images(), model.expected(|_| true));
        for image in during.iter().chain(&after) {
            if !recovered.contains_key(image) {
                recovered.insert(image.clone(), recover(image).await);
            }
            let is_right = recovered[image]
                .as_ref()
                .is_ok_and(|found| *found == written || *found == before && !after.contains(image));
            assert!(is_right, "{name}: {sql}\n{:?}\nfrom {:#?}", recovered[image], image.keys());
        }
    }
    assert!(recovered.len() > script.len(), "the syncs were not seen");
}

#[tokio::test]
async fn commits_and_cleanup_survive_a_power_cut() {
    let script = [
        "WRITE",
        "CALL create_tag('t', 'v')",
        "WRITE",
        "WRITE",
        "CALL delete_tag('t', 'v')",
        "CALL purge('t')",
    ];
    check("indexes", "", &script).await;
}

#[tokio::test]
async fn the_realtime_log_and_its_flushes_survive_a_power_cut() {
    let flush = "CALL flush('t')";
    let alter = "ALTER TABLE t SET TBLPROPERTIES ('snapshot.expire.limit' = '9')";
    let script = ["WRITE", "TRANSACTION", flush, "WRITE", alter, "WRITE", flush];
    check("fixed buckets", "realtime.enabled=true", &script).await;
}

#[tokio::test]
async fn a_commit_of_many_files_survives_a_power_cut() {
    check("fixed buckets", "", &["PARTITIONS"]).await;
}

#[tokio::test]
async fn a_transaction_and_a_replacement_survive_a_power_cut() {
    check("vectors", "", &["WRITE", "TRANSACTION", "REPLACEMENT"]).await;
}
