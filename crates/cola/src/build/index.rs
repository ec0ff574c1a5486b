//! Builds an index over mapped files, a few entries at a time, and stacks carriers into a root.

use headwater_base::{Error, Result};

use crate::catalog::Catalog;
use crate::file::{FileWriter, Kind};
use crate::read::{Grouper, MAX_DEPTH, Pair, Root, Sources};

/// The build of one index. One unit of work is one native or borrowed key.
#[derive(Debug)]
pub struct IndexJob {
    catalog: Catalog,
    sources: Sources,
    grouper: Grouper,
    output: Result<FileWriter>,
}

impl IndexJob {
    /// Reserves the index file in `catalog`. No key is read yet.
    pub fn new(catalog: &Catalog, sources: Sources) -> Result<Self> {
        if sources.main.iter().flat_map(Pair::chain).count() >= MAX_DEPTH {
            return Err(Error::invalid(format_args!(
                "a chain of main routes cannot exceed {MAX_DEPTH} pairs. Merge some of its runs"
            )));
        }
        let output = Ok(catalog.reserve(Kind::Index)?);
        Ok(Self { catalog: catalog.clone(), sources, grouper: Grouper::default(), output })
    }

    /// Does at most `budget` units of work, and returns how many it did.
    pub fn step(&mut self, budget: usize) -> Result<usize> {
        let output = self.output.as_mut().map_err(|failure| failure.clone())?;
        let before = self.grouper.walked();
        self.grouper
            .advance(&self.sources, budget, |group| output.append(group))
            .inspect_err(|failure| self.output = Err(failure.clone()))?;
        Ok(self.grouper.walked() - before)
    }

    /// Whether only [`Self::finish`] remains.
    pub fn is_done(&self) -> bool {
        self.output.is_ok() && self.grouper.walked() == self.sources.entries()
    }

    /// Does whatever work remains, then seals the index and registers its routes.
    pub fn finish(mut self) -> Result<Pair> {
        self.step(usize::MAX)?;
        let index = self.output?.finish(self.sources.entries(), self.sources.targets())?;
        Pair::new(self.catalog.seal(index)?, self.sources)
    }
}

impl Root {
    /// Indexes `sources`, then adds a routing prefix: carriers, each a sixteenth of the one below,
    /// until one fits in a single group.
    pub fn build(catalog: &Catalog, sources: Sources) -> Result<Self> {
        let mut head = IndexJob::new(catalog, sources)?.finish()?;
        while head.groups() > 1 {
            head = IndexJob::new(catalog, Sources::new().main(&head))?.finish()?;
        }
        Self::from_head(head)
    }
}
