//! The window functions that DataFusion would run in the wrong way.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{AggregateUDF, ReversedUDAF, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use crate::plans::{Plan, replace_operators};

type Window = Arc<dyn WindowExpr>;

pub fn windows_of(node: &Plan) -> Option<&[Window]> {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or(node.downcast_ref().map(WindowAggExec::window_expr))
}

fn aggregate_of(window: &Window) -> Option<&AggregateUDF> {
    let plain = window.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let sliding =
        window.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
    plain.or(sliding).map(|call| call.fun())
}

/// Whether its results may be said to be in an order that they are not in.
pub fn claims_false_order(window: &Window) -> bool {
    match aggregate_of(window).map(AggregateUDF::name) {
        Some("min" | "max") => true,
        Some("count") => window.as_any().is::<SlidingAggregateWindowExpr>(),
        _ => false,
    }
}

/// Over rows that are sorted the other way, an `array_agg` would be run backwards.
pub fn shows_its_order(window: &Window) -> bool {
    aggregate_of(window).is_some_and(|call| matches!(call.reverse_udf(), ReversedUDAF::Reversed(_)))
}

/// A range that ends at `1 PRECEDING` is taken for complete at the end of a batch. That of a NULL
/// or a NaN ends with the last of them, so these windows wait for all their rows.
pub fn with_whole_ranges(plan: Plan) -> Result<Plan> {
    replace_operators(plan, |node| match node.downcast_ref::<BoundedWindowAggExec>() {
        Some(running)
            if running.input_order_mode == InputOrderMode::Sorted
                && running.window_expr().iter().any(may_end_early) =>
        {
            let (windows, input) = (running.window_expr().to_vec(), Arc::clone(running.input()));
            let is_partitioned = !running.partition_keys().is_empty();
            Ok(Some(Arc::new(WindowAggExec::try_new(windows, input, is_partitioned)?)))
        }
        _ => Ok(None),
    })
}

fn may_end_early(window: &Window) -> bool {
    let frame = window.get_window_frame();
    frame.units == WindowFrameUnits::Range
        && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
        && aggregate_of(window).is_some()
}
