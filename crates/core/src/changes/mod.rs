//! Two versions in, changed rows out: net differences, changelogs and checkpoints.
//!
//! A [`Span`] is two versions of a table. Planning compares their files and deletion vectors, and
//! leaves a [`Task`] for each stretch of keys that may have changed. If compaction has rewritten
//! files in between, the commits themselves tell which few rows can differ.

mod changelog;
mod checkpoint;
mod compare;
mod delta;
mod follow;
mod history;
mod keyed;
mod multiset;
mod narrowed;
mod planner;
mod progress;
mod read;
mod span;
mod task;
mod view;

use arrow::array::{ArrayRef, Int8Array};
use futures::stream::BoxStream;
use headwater_base::Result;

pub use self::changelog::commit_changes;
pub use self::checkpoint::Checkpoint;
pub use self::delta::{Delta, Piece};
pub use self::follow::follow;
pub use self::keyed::Side;
pub use self::planner::plan_difference;
pub use self::progress::Progress;
pub use self::read::ChangeRead;
pub use self::span::{Span, Start};
pub use self::task::{Task, deal};
pub use self::view::View;

/// Some changed rows. A `-U` row is followed by its `+U` row, in the same batch.
pub struct ChangeBatch {
    pub columns: Vec<ArrayRef>,
    /// Each row's [`RowKind`](headwater_spec::RowKind).
    pub kinds: Int8Array,
}

pub type ChangeStream = BoxStream<'static, Result<ChangeBatch>>;
