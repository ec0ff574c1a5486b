//! Spreads merging over arrivals, so that none of them waits for a whole merge.
//!
//! Runs enter level 0. A level with two runs is *unsafe*: they are merged into the shadow slot of
//! the next level, in the stages of [`stage`], while queries go on reading them. Work always goes
//! to the smallest unsafe level whose next level has room.
//!
//! Every pair leads to all that arrived before its own run, and never changes. So whichever
//! versions of the deeper levels a root reaches, it sees each arrival exactly once, and a finished
//! merge simply turns visible when the levels above it are next rebuilt.

mod stage;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use headwater_base::{Error, Result};

use self::stage::{Job, Levels, Stage};
use super::build::{Compose, IndexJob};
use super::catalog::Catalog;
use super::read::{Root, Run};
use super::state::State;

/// The units of work that an arrival pays for each of its records and each level. A level's three
/// stages need about 2.5 on average; the rest is slack, to finish before the next merge is due.
const WORK_PER_RECORD_AND_LEVEL: usize = 4;

/// Keeps a COLA of `O(log n)` runs as new runs arrive.
///
/// It changes nothing that others can see until its [`state`](Self::state) is
/// [published](Catalog::publish). All writers of a timeline must use the same [`Compose`].
#[derive(Debug)]
pub struct Scheduler {
    catalog: Catalog,
    compose: Compose,
    root: Root,
    levels: Levels,
    /// The stage under way out of each unsafe level. Only these are lost in a crash.
    jobs: HashMap<usize, Job>,
}

impl Scheduler {
    /// Starts with an empty root.
    pub fn new(catalog: &Catalog, compose: Compose) -> Self {
        let (root, levels, jobs) = Default::default();
        Self { catalog: catalog.clone(), compose, root, levels, jobs }
    }

    /// Goes on from the state of any scheduler, as after a restart or another writer's turn.
    ///
    /// Stages that the state had finished are kept. So is this scheduler's own unfinished work,
    /// where the state still needs it.
    pub fn resume(&mut self, state: &State) -> Result<()> {
        if state.levels.is_empty() && state.root.runs().next().is_some() {
            return Err(Error::invalid(
                "no scheduler made this root. Push its runs to a new scheduler, oldest first",
            ));
        }
        self.root = state.root.clone();
        self.set_levels(Levels(state.levels.clone()));
        Ok(())
    }

    /// Adds a run that is newer than all before it, does its share of merging, and makes a new
    /// root. If it fails, the run has not been added.
    ///
    /// The share is proportional to the number of levels and to the size of the larger arrivals,
    /// so keep arrivals of a similar size.
    pub fn push(&mut self, run: &Run) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        let before = self.levels.clone();
        self.root = self.admit(run).inspect_err(|_| self.set_levels(before))?;
        Ok(())
    }

    /// Does at most `budget` units of merging ahead of need, and returns how many it did. The next
    /// roots benefit; the present one stays as it is.
    pub fn step(&mut self, budget: usize) -> Result<usize> {
        let mut spent = 0;
        while spent < budget
            && let Some((level, stage)) = self.levels.next_stage()
        {
            spent += self.advance(level, stage, budget - spent)?;
        }
        Ok(spent)
    }

    /// Whether no merging remains to be done.
    pub fn is_idle(&self) -> bool {
        self.levels.next_stage().is_none()
    }

    /// The root that holds every run pushed so far.
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// The root and the finished stages, to publish or to [resume](Self::resume) from.
    pub fn state(&self) -> State {
        State { levels: self.levels.0.clone(), ..State::new(self.root.clone()) }
    }

    fn admit(&mut self, run: &Run) -> Result<Root> {
        // A debt, which arises only if restarts keep throwing unfinished stages away.
        while self.levels.is_unsafe(0)
            && let Some((level, stage)) = self.levels.next_stage()
        {
            self.advance(level, stage, usize::MAX)?;
        }
        self.place(run)?;
        self.step(self.share())?;
        Root::build(&self.catalog, self.levels.routes(0))
    }

    /// Puts a run in the free slot of level 0.
    fn place(&mut self, run: &Run) -> Result<()> {
        let first = self.levels.get_mut(0);
        if first.main_run().is_some() {
            first.secondary = Some(run.clone());
        } else {
            let pair = IndexJob::new(&self.catalog, self.levels.routes(1).native(run))?.finish()?;
            self.levels.get_mut(0).main = Some(pair);
        }
        Ok(())
    }

    /// The work that one arrival pays for.
    fn share(&self) -> usize {
        let levels = self.levels.0.len() + 1;
        self.levels.records_per_arrival().saturating_mul(WORK_PER_RECORD_AND_LEVEL * levels)
    }

    /// Works on one stage. A job that fails is dropped, so the next call starts it afresh.
    fn advance(&mut self, level: usize, stage: Stage, budget: usize) -> Result<usize> {
        let mut job = match self.jobs.remove(&level) {
            Some(job) if job.stage == stage => job,
            _ => Job::start(stage, &self.catalog, &self.compose)?,
        };
        let spent = job.step(budget)?;
        if job.is_done() {
            job.finish(level, &mut self.levels)?;
        } else {
            self.jobs.insert(level, job);
        }
        Ok(spent)
    }

    fn set_levels(&mut self, levels: Levels) {
        self.jobs.retain(|&level, job| levels.stage(level).as_ref() == Some(&job.stage));
        self.levels = levels;
    }
}
