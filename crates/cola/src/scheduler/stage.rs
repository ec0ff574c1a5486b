//! The three stages of a merge out of a level: which is due, and what each leaves in the slots.
//!
//! The stage that is due follows from the slots alone. That is all there is to recovery.

use headwater_base::Result;

use crate::build::{Compose, IndexJob, MergeJob};
use crate::catalog::Catalog;
use crate::read::{Run, Sources};
use crate::state::{Level, Shadow};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Stage {
    /// Merges the level's two runs into the next level's shadow.
    Merge { older: Run, newer: Run },
    /// Indexes the merged run. It is skipped if that run is to be a secondary.
    Index(Sources),
    /// Builds the carrier that replaces the two inputs, and moves the shadow into its slot.
    Carrier(Sources),
}

/// The levels, smallest first. Those past the end are empty.
#[derive(Debug, Clone, Default)]
pub(super) struct Levels(pub(super) Vec<Level>);

impl Levels {
    pub(super) fn get_mut(&mut self, level: usize) -> &mut Level {
        if self.0.len() <= level {
            self.0.resize_with(level + 1, Level::default);
        }
        &mut self.0[level]
    }

    pub(super) fn routes(&self, level: usize) -> Sources {
        self.0.get(level).map(Level::routes).unwrap_or_default()
    }

    pub(super) fn is_unsafe(&self, level: usize) -> bool {
        self.0.get(level).and_then(Level::unmerged).is_some()
    }

    pub(super) fn next_stage(&self) -> Option<(usize, Stage)> {
        (0..self.0.len()).find_map(|level| Some((level, self.stage(level)?)))
    }

    /// The stage that is due out of `level`, if it is unsafe and the next level has room.
    pub(super) fn stage(&self, level: usize) -> Option<Stage> {
        let (older, newer) = self.0.get(level)?.unmerged()?;
        if self.is_unsafe(level + 1) {
            return None;
        }
        let next = self.0.get(level + 1);
        let next_has_main = next.and_then(Level::main_run).is_some();
        Some(match next.and_then(|next| next.shadow.as_ref()) {
            None => Stage::Merge { older: older.clone(), newer: newer.clone() },
            Some(Shadow::Merged(run)) if next_has_main => {
                Stage::Carrier(self.routes(level + 1).secondary(run))
            }
            Some(Shadow::Merged(run)) => Stage::Index(self.routes(level + 2).native(run)),
            Some(Shadow::Indexed(pair)) => Stage::Carrier(Sources::new().main(pair)),
        })
    }

    /// The most records that any run holds for each arrival that went into it.
    pub(super) fn records_per_arrival(&self) -> usize {
        let masses = (0..usize::BITS).map(|level| 1 << level);
        let densities = self.0.iter().zip(masses).flat_map(|(level, mass)| {
            let runs = level.main_run().into_iter().chain(&level.secondary);
            runs.map(move |run| run.len().div_ceil(mass))
        });
        densities.max().unwrap_or(0)
    }
}

/// A stage under way.
#[derive(Debug)]
pub(super) struct Job {
    pub(super) stage: Stage,
    work: Work,
}

#[derive(Debug)]
enum Work {
    Merge(MergeJob),
    Index(IndexJob),
}

impl Job {
    pub(super) fn start(stage: Stage, catalog: &Catalog, compose: &Compose) -> Result<Self> {
        let work = match &stage {
            Stage::Merge { older, newer } => {
                Work::Merge(MergeJob::new(catalog, older, newer, compose.clone())?)
            }
            Stage::Index(sources) | Stage::Carrier(sources) => {
                Work::Index(IndexJob::new(catalog, sources.clone())?)
            }
        };
        Ok(Self { stage, work })
    }

    pub(super) fn step(&mut self, budget: usize) -> Result<usize> {
        match &mut self.work {
            Work::Merge(job) => job.step(budget),
            Work::Index(job) => job.step(budget),
        }
    }

    pub(super) fn is_done(&self) -> bool {
        match &self.work {
            Work::Merge(job) => job.is_done(),
            Work::Index(job) => job.is_done(),
        }
    }

    /// Seals the product of a stage out of `level` and puts it in its slot.
    pub(super) fn finish(self, level: usize, levels: &mut Levels) -> Result<()> {
        match (self.work, self.stage) {
            (Work::Merge(job), _) => {
                let run = job.finish()?;
                levels.get_mut(level + 1).shadow = Some(Shadow::Merged(run));
            }
            (Work::Index(job), Stage::Carrier(Sources { main, secondary, .. })) => {
                let carrier = job.finish()?;
                *levels.get_mut(level) = Level { main: Some(carrier), ..Level::default() };
                *levels.get_mut(level + 1) = Level { main, secondary, shadow: None };
            }
            (Work::Index(job), _) => {
                let pair = job.finish()?;
                levels.get_mut(level + 1).shadow = Some(Shadow::Indexed(pair));
            }
        }
        Ok(())
    }
}
