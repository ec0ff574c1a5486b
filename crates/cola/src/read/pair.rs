//! A pair: an index file, together with the exact files that it was built over.

use std::sync::Arc;

use headwater_base::Result;

use super::Run;
use crate::file::{Id, MappedFile, Targets};

/// The longest chain of main routes. A scheduler needs one pair for each doubling, so only a
/// mistake or a damaged file comes near it.
pub(crate) const MAX_DEPTH: usize = 256;

/// What an index is built over. Each part is optional; without a native run it makes a *carrier*,
/// which only routes.
///
/// Queries report the native run first, then the secondary run, then all that the main route
/// leads to. Assign them from newest to oldest, and a query's first hit is the newest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sources {
    pub(crate) native: Option<Run>,
    pub(crate) main: Option<Pair>,
    pub(crate) secondary: Option<Run>,
}

impl Sources {
    /// No run and no routes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the pair's own run.
    #[must_use]
    pub fn native(self, run: &Run) -> Self {
        Self { native: Some(run.clone()), ..self }
    }

    /// Sets the main route, along which a search goes on.
    #[must_use]
    pub fn main(self, pair: &Pair) -> Self {
        Self { main: Some(pair.clone()), ..self }
    }

    /// Sets the secondary route. A search ends in that run, so it needs no index of its own.
    #[must_use]
    pub fn secondary(self, run: &Run) -> Self {
        Self { secondary: Some(run.clone()), ..self }
    }

    /// The length of the augmented order.
    pub(crate) fn entries(&self) -> usize {
        self.native.as_ref().map_or(0, Run::len)
            + self.main.as_ref().map_or(0, Pair::groups)
            + self.secondary.as_ref().map_or(0, Run::blocks)
    }

    pub(crate) fn targets(&self) -> Targets {
        Targets {
            native: self.native.as_ref().map(Run::id),
            main: self.main.as_ref().map(Pair::id),
            secondary: self.secondary.as_ref().map(Run::id),
        }
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.native.iter().chain(&self.secondary)
    }
}

/// A run and its index, made by an [`IndexJob`](crate::IndexJob). It keeps every file that
/// it leads to mapped and pinned.
///
/// Two pairs are equal when they have the same index file.
#[derive(Clone, derive_more::Debug)]
#[debug("Pair({index:?})")]
pub struct Pair {
    index: Arc<MappedFile>,
    sources: Arc<Sources>,
}

impl Pair {
    pub(crate) fn new(index: Arc<MappedFile>, sources: Sources) -> Result<Self> {
        if index.entries() != sources.entries() {
            return Err(index.damaged("its length does not fit the files that it indexes"));
        }
        Ok(Self { index, sources: Arc::new(sources) })
    }

    pub(crate) fn id(&self) -> Id {
        self.index.id()
    }

    pub(crate) fn sources(&self) -> &Sources {
        &self.sources
    }

    pub(crate) fn groups(&self) -> usize {
        self.index.blocks()
    }

    /// This pair and those along its main route.
    pub(crate) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |pair| pair.sources.main.as_ref())
    }

    pub(super) fn index(&self) -> &MappedFile {
        &self.index
    }
}

impl PartialEq for Pair {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Pair {}
