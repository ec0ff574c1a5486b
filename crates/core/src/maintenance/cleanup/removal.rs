//! Deleting files so that nobody sees a version with some of them gone, and none is forgotten.
//!
//! The snapshots or tags go first and their files second. In between, only a note in the table's
//! `cleanup` folder knows those files. A note proves nothing: whoever finishes it checks each of
//! its files against the whole history.

use std::collections::BTreeMap;

use headwater_base::Result;
use headwater_spec::{from_json, to_json};
use itertools::Itertools;

use super::{History, UsedFiles};
use crate::catalog::within_territory;
use crate::storage::{Location, delete_all};
use crate::table::Table;

pub(super) const NOTES: &str = "cleanup";

/// Why the files of a note are still there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unfinished {
    /// A deletion failed.
    Failed,
    /// They are being deleted, or the process that did so was killed.
    Started,
    /// A rollback or fast-forward left them. They are orphans, but known not to be a writer's.
    Abandoned,
}

impl Unfinished {
    const ALL: [Self; 3] = [Self::Failed, Self::Started, Self::Abandoned];

    fn prefix(self) -> &'static str {
        match self {
            Self::Failed => "failed-",
            Self::Started => "started-",
            Self::Abandoned => "abandoned-",
        }
    }
}

/// Files that are to be deleted.
pub struct Removal {
    table: Table,
    files: BTreeMap<String, Location>,
    notes: Vec<Location>,
}

impl Removal {
    pub async fn of(table: &Table, files: &UsedFiles) -> Result<Self> {
        let files = files.iter().map(|(name, file)| file.locate(table, name)).try_collect()?;
        Self::of_locations(table, files).await
    }

    async fn of_locations(table: &Table, files: Vec<Location>) -> Result<Self> {
        let files = within_territory(table.storage(), table.root(), files).await?;
        let files = files.into_iter().map(|file| (file.name().to_owned(), file)).collect();
        Ok(Self { table: table.clone(), files, notes: Vec::new() })
    }

    /// The files of these notes, which are deleted with them.
    pub(super) async fn of_notes(table: &Table, notes: Vec<Location>) -> Result<Self> {
        let mut files = Vec::new();
        for note in &notes {
            let Some(bytes) = note.read_if_present().await? else { continue };
            // A note is not synced. The files of one that a power cut tore are ordinary orphans.
            for path in from_json::<Vec<String>>(note, &bytes).unwrap_or_default() {
                files.push(match path.strip_prefix("./") {
                    Some(relative) => table.root().join(relative),
                    None => table.storage().locate(&path)?,
                });
            }
        }
        Ok(Self { notes, ..Self::of_locations(table, files).await? })
    }

    pub(super) fn into_files(self) -> impl Iterator<Item = Location> {
        self.files.into_values()
    }

    pub fn spare(&mut self, needed: &UsedFiles) {
        self.files.retain(|name, _| !needed.contains_key(name));
    }

    /// Writes the files down, before the metadata that leads to them is deleted.
    pub async fn note(&mut self, why: Unfinished) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let root = self.table.root();
        let path = |file: &Location| match file.relative_to(root) {
            Some(relative) => format!("./{relative}"),
            None => file.to_url(),
        };
        let name = format!("{NOTES}/{}{}", why.prefix(), self.table.storage().unique_id());
        let note = root.join(name);
        note.overwrite_hint(to_json(&self.files.values().map(path).collect_vec())?).await?;
        self.notes.push(note);
        Ok(())
    }

    /// Deletes as many of the files as it can, and counts them. The rest are the next run's.
    pub async fn run(mut self) -> Result<usize> {
        let (count, notes) = (self.files.len(), std::mem::take(&mut self.notes));
        let mut failures = delete_all(self.files.values().cloned().collect()).await;
        self.files = failures.iter().map(|(file, _)| (file.name().into(), file.clone())).collect();
        self.note(Unfinished::Failed).await?;
        failures.extend(delete_all(notes).await);
        match failures.pop() {
            Some((_, error)) => Err(error.context("some files are left for the next run")),
            None => Ok(count),
        }
    }
}

/// Deletes what earlier runs left for any reason up to `most`, and counts the files.
pub async fn finish_removals(table: &Table, most: Unfinished) -> Result<usize> {
    /// A run that started longer ago than this is taken to have been killed.
    const PATIENCE_MILLIS: i64 = 60_000;
    let stale = table.storage().now_millis().saturating_sub(PATIENCE_MILLIS);
    let mut notes = Vec::new();
    for note in table.root().join(NOTES).list().await?.files {
        let name = note.location.name();
        let why = match Unfinished::ALL.into_iter().find(|why| name.starts_with(why.prefix())) {
            Some(Unfinished::Started) if note.modified_millis < stale => Some(Unfinished::Failed),
            why => why,
        };
        notes.extend(why.is_some_and(|why| why <= most).then_some(note.location));
    }
    if notes.is_empty() {
        return Ok(0);
    }
    // A fast-forward moves snapshots between branches, where a look at one after another could
    // miss them.
    let finish = |table: Table| async move {
        let mut removal = Removal::of_notes(&table, notes).await?;
        removal.spare(&History::needed_files(&table).await?);
        // Whoever left the notes may have died before its deletion of snapshots was durable.
        table.snapshots().folder().sync_names().await?;
        removal.run().await
    };
    table.sharing(finish).await
}
