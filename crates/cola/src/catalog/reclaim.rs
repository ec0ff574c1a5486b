//! Frees what nobody needs: the pins of dead owners, old history, and unreachable files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use headwater_base::Result;
use headwater_base::disk::optional;

use super::database::{Commit, Sql};
use super::{Catalog, FILES, OWNERS, list};
use crate::file::{Id, cannot};
use crate::pin::Owner;

const FORGET_GENERATIONS: &str = "
    DELETE FROM generations WHERE number IN (
        SELECT number FROM (
            SELECT number, row_number() OVER (PARTITION BY timeline ORDER BY number DESC) - 1 AS age
            FROM generations)
        WHERE age > ?)";

const FORGET_OPERATIONS: &str =
    "DELETE FROM operations WHERE serial <= (SELECT max(serial) FROM operations) - ?";

const NEEDED_FILES: &str = "
    WITH RECURSIVE needed(id) AS (
        SELECT file FROM pins
        UNION SELECT head FROM saves
        UNION SELECT head FROM generations
        UNION SELECT main FROM levels
        UNION SELECT secondary FROM levels
        UNION SELECT shadow FROM levels
        UNION SELECT native FROM needed JOIN files USING (id)
        UNION SELECT main FROM needed JOIN files USING (id)
        UNION SELECT secondary FROM needed JOIN files USING (id))
    SELECT id FROM needed WHERE id IS NOT NULL";

/// What [`Catalog::reclaim`] freed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reclaimed {
    /// Pins whose process had died or had closed the catalog.
    pub pins: usize,
    /// Past generations.
    pub generations: usize,
    /// Files, finished or not.
    pub files: usize,
    /// The total length of those files.
    pub bytes: u64,
}

impl Catalog {
    /// Deletes every file that no save, kept generation or live pin leads to. It is safe beside
    /// any other call of any process, and nothing is deleted without it.
    ///
    /// A handle gives up the pins that it has dropped with its next write or acquisition, or once
    /// it and all its pins are dropped.
    pub fn reclaim(&self) -> Result<Reclaimed> {
        let options = &self.0.options;
        // Rows go first, and durably: a crash in between leaves garbage, never a dangling name.
        let (mut reclaimed, garbage) = self.write(Commit::Durable, |sql| {
            let pins = self.release_dead_owners(sql)?;
            let generations = sql.execute(FORGET_GENERATIONS, [options.keep_generations])?;
            sql.execute(FORGET_OPERATIONS, [options.keep_operations])?;
            Ok((Reclaimed { pins, generations, ..Reclaimed::default() }, self.forget_files(sql)?))
        })?;
        for path in garbage {
            if let Some(length) = remove(&path)? {
                reclaimed.files += 1;
                reclaimed.bytes += length;
            }
        }
        Ok(reclaimed)
    }

    fn release_dead_owners(&self, sql: Sql<'_>) -> Result<usize> {
        let mut alive = HashSet::new();
        for (owner, path) in list(&self.folder().join(OWNERS))? {
            if Owner::is_alive(&path)? {
                alive.insert(owner);
            } else {
                remove(&path)?;
            }
        }
        let owners = sql.column::<Id>("SELECT DISTINCT owner FROM pins", ())?;
        let dead = owners.into_iter().filter(|owner| !alive.contains(owner));
        dead.map(|owner| sql.execute("DELETE FROM pins WHERE owner = ?", [owner])).sum()
    }

    /// Deletes the rows of the files that nobody needs, and lists all that is to be removed.
    fn forget_files(&self, sql: Sql<'_>) -> Result<Vec<PathBuf>> {
        let ids = |query| sql.column(query, ()).map(HashSet::<Id>::from_iter);
        let (needed, known) = (ids(NEEDED_FILES)?, ids("SELECT id FROM files")?);
        if let Some(id) = needed.difference(&known).next() {
            return Err(sql.damaged(format_args!("it needs file {id} but does not list it")));
        }
        for id in known.difference(&needed) {
            sql.execute("DELETE FROM files WHERE id = ?", [id])?;
        }
        let files = list(&self.folder().join(FILES))?.into_iter();
        Ok(files.filter(|(id, _)| !needed.contains(id)).map(|(_, path)| path).collect())
    }
}

/// Removes a file and returns its length, unless another process was quicker.
fn remove(path: &Path) -> Result<Option<u64>> {
    let removed = fs::metadata(path).and_then(|file| fs::remove_file(path).map(|()| file.len()));
    optional(removed).map_err(cannot("remove", path))
}
