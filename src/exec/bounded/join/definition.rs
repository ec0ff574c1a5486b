//! What a join matches and gives, and what its left rows take in memory.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use headwater_core::memory::{Budget, Stored};
use parking_lot::Mutex;

use crate::plans::Plan;

pub type Key = Arc<dyn PhysicalExpr>;

/// What a hash table takes for a row, at most.
pub const TABLE_BYTES_PER_ROW: usize = 48;

/// What a table of these rows takes: them, their copy in one batch, and the table.
pub fn need(stored: &Stored) -> usize {
    2 * stored.bytes + TABLE_BYTES_PER_ROW * stored.rows
}

/// What a join means.
pub struct Join {
    pub left: Plan,
    pub right: Plan,
    pub left_keys: Vec<Key>,
    pub right_keys: Vec<Key>,
    pub filter: Option<JoinFilter>,
    pub join_type: JoinType,
    pub nulls_match: bool,
    /// Whether it stands for `NOT IN`.
    pub is_null_aware: bool,
    pub columns: Vec<ColumnIndex>,
    /// Whether every partition of the right input meets all of the left one.
    pub shares_left: bool,
}

impl Join {
    /// Whether some left rows come out only once all right rows are seen.
    pub(super) fn ends_with_left_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.join_type, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    /// Whether the plan may count on the output being in the order of the right input.
    pub(super) fn keeps_order(&self, plan: &Plan) -> bool {
        // The columns that the rows were sorted by may be gone by now.
        fn is_ordered(plan: &Plan) -> bool {
            let mut inputs = plan.children().into_iter().zip(plan.maintains_input_order());
            plan.output_ordering().is_some()
                || inputs.any(|(input, kept)| kept && is_ordered(input))
        }
        plan.maintains_input_order().last() == Some(&true) && is_ordered(&self.right)
    }

    /// What DataFusion's join holds for some left rows: their table, and the NULLs that it pads all
    /// unmatched ones with at once.
    pub(super) fn need(&self, left: &Stored) -> usize {
        let is_padded = matches!(self.join_type, JoinType::Left | JoinType::Full);
        let padding = if is_padded { 16 * self.right.schema().fields().len() } else { 0 };
        need(left) + left.rows * padding
    }
}

pub struct Collected {
    pub batches: Mutex<Vec<Stored>>,
    pub budget: Budget,
    pub fits: bool,
    /// The bytes of the widest row, which every right row may match.
    pub width: usize,
    /// The widest rows that DataFusion's join may make full batches of.
    pub most_width: usize,
}
