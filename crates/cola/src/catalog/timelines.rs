//! Timelines: names whose state moves forward by compare-and-swap.

use headwater_base::{Error, Result};

use super::Catalog;
use super::database::{Commit, Sql};
use super::operations::{Outcome, Request};
use crate::file::{Id, Kind};
use crate::state::{Level, Shadow, State};

/// One published state of a timeline, pinned and mapped.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Generation {
    /// Numbers rise across the whole catalog and are never reused, so a timeline's have gaps.
    pub number: u64,
    /// What was published.
    pub state: State,
}

/// The outcome of a compare-and-swap on a timeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "another writer may have won"]
#[non_exhaustive]
pub enum Publication {
    /// The timeline moved to the new generation with this number.
    Won(u64),
    /// Nothing changed, because the timeline was at this generation, or did not exist.
    Lost(Option<u64>),
}

impl Publication {
    /// Whether the timeline moved.
    pub fn is_won(self) -> bool {
        matches!(self, Self::Won(_))
    }
}

impl Catalog {
    /// Makes `state` the latest generation of a timeline that is at generation `expected`. With
    /// `None` it creates the timeline, which must not exist.
    pub fn publish(
        &self,
        operation: &str,
        timeline: &str,
        expected: Option<u64>,
        state: &State,
    ) -> Result<Publication> {
        let files =
            || [state.root.id()].into_iter().chain(state.levels.iter().flat_map(Level::ids));
        let request =
            Request::new("publish", timeline).word(expected).bytes(state.note()).files(files());
        self.swap(operation, request, timeline, expected, |sql| {
            self.require_sealed(sql, files())?;
            let row = (timeline, state.root.id(), state.note());
            sql.execute("INSERT INTO generations (timeline, head, note) VALUES (?, ?, ?)", row)?;
            let number = latest(sql, timeline)?;
            for (depth, level) in state.levels.iter().enumerate() {
                let [main, secondary, shadow] = level.ids();
                let row = (number, depth, main, secondary, shadow);
                sql.execute("INSERT INTO levels VALUES (?, ?, ?, ?, ?)", row)?;
            }
            Ok(())
        })
    }

    /// Creates a timeline from any generation that has not been reclaimed. No file is copied.
    pub fn fork(&self, operation: &str, timeline: &str, generation: u64) -> Result<Publication> {
        let request = Request::new("fork", timeline).word(Some(generation));
        self.swap(operation, request, timeline, None, |sql| {
            let copy = "INSERT INTO generations (timeline, head, note)
                        SELECT ?, head, note FROM generations WHERE number = ?";
            if sql.execute(copy, (timeline, generation))? == 0 {
                return Err(Error::invalid(format_args!(
                    "{} has no generation {generation}. Fork from one that has not been reclaimed",
                    self.folder().display()
                )));
            }
            let copy = "INSERT INTO levels SELECT ?, level, main, secondary, shadow
                        FROM levels WHERE generation = ?";
            sql.execute(copy, (latest(sql, timeline)?, generation)).map(drop)
        })
    }

    /// Calls `append` to add a generation, if the timeline is where the caller expects it.
    fn swap(
        &self,
        operation: &str,
        request: Request,
        timeline: &str,
        expected: Option<u64>,
        append: impl FnOnce(Sql<'_>) -> Result<()>,
    ) -> Result<Publication> {
        let outcome = self.once(operation, request, |sql| {
            let applied = latest(sql, timeline)? == expected;
            if applied {
                append(sql)?;
            }
            Ok(Outcome { applied, generation: latest(sql, timeline)? })
        })?;
        Ok(match outcome {
            Outcome { applied: true, generation: Some(number) } => Publication::Won(number),
            Outcome { generation, .. } => Publication::Lost(generation),
        })
    }

    /// The number of a timeline's latest generation. This writes nothing, so it suits polling.
    pub fn find_timeline(&self, timeline: &str) -> Result<Option<u64>> {
        self.read(|sql| latest(sql, timeline))
    }

    /// Pins and maps the latest generation of a timeline.
    pub fn acquire_timeline(&self, timeline: &str) -> Result<Option<Generation>> {
        self.write(Commit::Lazy, |sql| match latest(sql, timeline)? {
            Some(number) => self.load_generation(sql, number),
            None => Ok(None),
        })
    }

    /// Pins and maps a generation of any timeline, unless it has been reclaimed.
    pub fn acquire_generation(&self, number: u64) -> Result<Option<Generation>> {
        self.write(Commit::Lazy, |sql| self.load_generation(sql, number))
    }

    /// Forgets a timeline, and tells whether there was one. Its readers are not disturbed.
    pub fn drop_timeline(&self, operation: &str, timeline: &str) -> Result<bool> {
        let query = "DELETE FROM generations WHERE timeline = ?";
        let delete = |sql: Sql<'_>| sql.execute(query, [timeline]).map(Outcome::of_rows);
        Ok(self.once(operation, Request::new("drop-timeline", timeline), delete)?.applied)
    }

    /// The names of all timelines, in order.
    pub fn timelines(&self) -> Result<Vec<String>> {
        self.read(|sql| sql.column("SELECT DISTINCT timeline FROM generations ORDER BY 1", ()))
    }

    fn load_generation(&self, sql: Sql<'_>, number: u64) -> Result<Option<Generation>> {
        let query = "SELECT head, note FROM generations WHERE number = ?";
        let Some((head, note)) = sql.row::<(_, Vec<u8>)>(query, [number])? else { return Ok(None) };
        let query =
            "SELECT main, secondary, shadow FROM levels WHERE generation = ? ORDER BY level";
        let levels = sql.rows(query, [number])?.into_iter().map(|ids| self.load_level(sql, ids));
        let state = State {
            root: self.load_root(sql, head)?,
            note: note.into(),
            levels: levels.collect::<Result<_>>()?,
        };
        Ok(Some(Generation { number, state }))
    }

    fn load_level(
        &self,
        sql: Sql<'_>,
        (main, secondary, shadow): (Option<Id>, Option<Id>, Option<Id>),
    ) -> Result<Level> {
        let load_shadow = |id| {
            let file = self.load(sql, id)?;
            match file.kind() {
                Kind::Run => self.load_run(sql, id).map(Shadow::Merged),
                Kind::Index => self.load_pair(sql, id).map(Shadow::Indexed),
            }
        };
        let level = Level {
            main: main.map(|id| self.load_pair(sql, id)).transpose()?,
            secondary: secondary.map(|id| self.load_run(sql, id)).transpose()?,
            shadow: shadow.map(load_shadow).transpose()?,
        };
        if level.secondary.is_some() && level.main_run().is_none() {
            return Err(sql.damaged("a level has a secondary run but no main run"));
        }
        Ok(level)
    }
}

fn latest(sql: Sql<'_>, timeline: &str) -> Result<Option<u64>> {
    let query = "SELECT number FROM generations WHERE timeline = ? ORDER BY number DESC LIMIT 1";
    Ok(sql.column(query, [timeline])?.pop())
}
