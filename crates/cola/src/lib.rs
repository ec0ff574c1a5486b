//! A cache-oblivious lookahead array (COLA) over byte keys, kept in immutable mapped files.
//!
//! Records live in sorted [`Run`]s. A [`Pair`] joins a run to an index that borrows every
//! sixteenth key of the next level, so a lookup reads one small window of each run instead of
//! searching it. A [`Root`] is one unchanging state of the whole array. The [`Scheduler`] turns a
//! stream of runs into a stream of roots, merging a little on each arrival, and the [`Catalog`]
//! lets the processes of one host save, publish and reclaim them.
//!
//! Keys compare as unsigned bytes. Every run that holds a key supplies one [`Contribution`] for
//! it, until a merge joins two of them with a [`Compose`] function. All calls block.
//!
//! ```
//! # use headwater_cola as cola;
//! use cola::{Catalog, Compose, Run, Scheduler};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let catalog = Catalog::open(&folder)?;
//! let mut scheduler = Scheduler::new(&catalog, Compose::newest());
//! scheduler.push(&Run::write(&catalog, [("apple", "green"), ("pear", "ripe")])?)?;
//! scheduler.push(&Run::write(&catalog, [("apple", "red")])?)?;
//! assert!(catalog.publish("first try", "fruit", None, &scheduler.state())?.is_won());
//!
//! // Any process on the host can now read it.
//! let generation = Catalog::open(&folder)?.acquire_timeline("fruit")?.ok_or("no timeline")?;
//! let newest = generation.state.root().lookup(b"apple").next().ok_or("no apple")??;
//! assert_eq!(newest.value, "red");
//! # Ok(())
//! # }
//! ```

#![deny(missing_docs)]
#![warn(missing_debug_implementations)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod build;
mod catalog;
mod file;
mod pin;
mod read;
mod scheduler;
mod state;
#[cfg(test)]
mod testing;

pub use build::{Compose, IndexJob, MergeJob, RunWriter};
pub use catalog::{Catalog, CatalogBuilder, Generation, Publication, Reclaimed};
pub use read::{Contribution, Cursor, Pair, Root, Run, Scan, Sources, Step};
pub use scheduler::Scheduler;
pub use state::State;

/// The records in a block of a run and the entries in a group of an index, and so the distance
/// between two borrowed keys. It is part of the file format.
const STRIDE: usize = 16;
