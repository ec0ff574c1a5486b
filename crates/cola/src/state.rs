//! What a timeline publishes: a root, the caller's note, and the scheduler's slots.

use bytes::Bytes;

use super::file::Id;
use super::read::{Pair, Root, Run, Sources};

/// A root, together with what a writer needs to go on from it.
#[derive(Debug, Clone, Default)]
pub struct State {
    pub(super) root: Root,
    pub(super) note: Bytes,
    pub(super) levels: Vec<Level>,
}

impl State {
    /// The state of a root that was built without a [`Scheduler`](super::Scheduler).
    pub fn new(root: Root) -> Self {
        Self { root, ..Self::default() }
    }

    /// Attaches bytes that are published atomically with the root, such as a position in a log.
    #[must_use]
    pub fn with_note(self, note: impl Into<Bytes>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// The root to query.
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// The bytes given to [`Self::with_note`], or none.
    pub fn note(&self) -> &[u8] {
        &self.note
    }
}

/// The three slots of one level. Each run of level `i` stands for `2^i` arrivals.
#[derive(Debug, Clone, Default)]
pub(super) struct Level {
    /// The older run, or a carrier waiting for one. Either way it leads to all deeper levels.
    pub(super) main: Option<Pair>,
    /// The newer run. It is only ever set beside a main run.
    pub(super) secondary: Option<Run>,
    /// What the merge into this level has finished so far.
    pub(super) shadow: Option<Shadow>,
}

/// The product of a merge that no root reaches yet.
#[derive(Debug, Clone)]
pub(super) enum Shadow {
    Merged(Run),
    Indexed(Pair),
}

impl Level {
    pub(super) fn main_run(&self) -> Option<&Run> {
        self.main.as_ref()?.sources().native.as_ref()
    }

    /// The older and the newer run, if the level is unsafe: it cannot take a third.
    pub(super) fn unmerged(&self) -> Option<(&Run, &Run)> {
        self.main_run().zip(self.secondary.as_ref())
    }

    /// The routes by which an index above reaches this level.
    pub(super) fn routes(&self) -> Sources {
        Sources { native: None, main: self.main.clone(), secondary: self.secondary.clone() }
    }

    /// The files in the main, secondary and shadow slots.
    pub(super) fn ids(&self) -> [Option<Id>; 3] {
        let shadow = self.shadow.as_ref().map(|shadow| match shadow {
            Shadow::Merged(run) => run.id(),
            Shadow::Indexed(pair) => pair.id(),
        });
        [self.main.as_ref().map(Pair::id), self.secondary.as_ref().map(Run::id), shadow]
    }
}
