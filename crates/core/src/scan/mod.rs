//! A snapshot and a filter in, splits out: what has to be read, and what must be merged.

mod dynamic;
mod filter;
mod planner;
mod predicate;
mod sections;
mod split;
#[cfg(test)]
mod tests;
mod translate;
mod value_set;

pub use self::dynamic::DynamicFilter;
pub use self::filter::ScanFilter;
pub use self::planner::{Level0, Pruning, ScanPlan, plan_bucket, plan_scan};
pub use self::predicate::Predicate;
pub use self::sections::{KeyedFile, has_unmarked_levels, keyed_files, sections, sorted_runs};
pub use self::split::{Part, Run, Split, SplitFile, spread};
pub use self::translate::UNPADDED_NAME;
pub use self::value_set::{Cut, Side, ValueSet};
