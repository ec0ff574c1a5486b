//! Merges two runs into one, a few keys at a time.

use std::cmp::Ordering;

use headwater_base::Result;

use super::{Compose, RunWriter};
use crate::catalog::Catalog;
use crate::file::compare;
use crate::read::Run;

/// A merge of two runs that are neighbours in age. One unit of work is one key of the output.
#[derive(Debug)]
pub struct MergeJob {
    inputs: Inputs,
    output: Result<RunWriter>,
}

#[derive(Debug)]
struct Inputs {
    older: Input,
    newer: Input,
    compose: Compose,
}

#[derive(Debug)]
struct Input {
    run: Run,
    next: usize,
}

impl MergeJob {
    /// Reserves the output in `catalog`. No record is read yet.
    pub fn new(catalog: &Catalog, older: &Run, newer: &Run, compose: Compose) -> Result<Self> {
        let [older, newer] = [older, newer].map(|run| Input { run: run.clone(), next: 0 });
        Ok(Self { inputs: Inputs { older, newer, compose }, output: Ok(RunWriter::new(catalog)?) })
    }

    /// Does at most `budget` units of work, and returns how many it did.
    pub fn step(&mut self, budget: usize) -> Result<usize> {
        let output = self.output.as_mut().map_err(|failure| failure.clone())?;
        self.inputs.merge(output, budget).inspect_err(|failure| self.output = Err(failure.clone()))
    }

    /// Whether only [`Self::finish`] remains.
    pub fn is_done(&self) -> bool {
        let Inputs { older, newer, .. } = &self.inputs;
        self.output.is_ok() && older.next == older.run.len() && newer.next == newer.run.len()
    }

    /// Does whatever work remains and seals the merged run.
    pub fn finish(mut self) -> Result<Run> {
        self.step(usize::MAX)?;
        self.output?.finish()
    }
}

impl Inputs {
    fn merge(&mut self, output: &mut RunWriter, budget: usize) -> Result<usize> {
        let Self { older, newer, compose: Compose(compose) } = self;
        let (mut old, mut new) = (older.run.record(older.next)?, newer.run.record(newer.next)?);
        let mut composed = Vec::new();
        for done in 0..budget {
            let (order, key, value) = match (old, new) {
                (None, None) => return Ok(done),
                (Some((key, value)), None) => (Ordering::Less, key, value),
                (None, Some((key, value))) => (Ordering::Greater, key, value),
                (Some((old_key, old_value)), Some((key, value))) => match compare(old_key, key) {
                    Ordering::Less => (Ordering::Less, old_key, old_value),
                    Ordering::Greater => (Ordering::Greater, key, value),
                    Ordering::Equal => {
                        composed.clear();
                        compose(key, old_value, value, &mut composed)?;
                        (Ordering::Equal, key, composed.as_slice())
                    }
                },
            };
            output.push(key, value)?;
            if order.is_le() {
                older.next += 1;
                old = older.run.record(older.next)?;
            }
            if order.is_ge() {
                newer.next += 1;
                new = newer.run.record(newer.next)?;
            }
        }
        Ok(budget)
    }
}
