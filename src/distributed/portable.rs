//! Which plans mean the same on a worker as here.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SessionStateDefaults as Defaults, TaskContext};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion_distributed::BroadcastExec;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::PhysicalPlanNode;
use headwater_core::changes::Task;
use headwater_core::scan::Split;
use headwater_core::storage::Location;
use prost::Message;

use super::deal::Leaf;
use super::wire::{files_of, is_in_table};
use crate::plans::{Plan, has_operator};
use crate::sql::corrections::{FenceExec, aggregate_functions, scalar_functions, windows_of};

/// Rows in memory travel inside the plan, up to this size.
const MAX_MEMORY_BYTES: usize = 16 << 20;

/// The functions that every worker has. An application may have given one of their names to another.
static BUILT_IN: LazyLock<HashSet<(String, TypeId)>> = LazyLock::new(|| {
    let mut all = HashSet::new();
    let mut add = |name: &str, function: &dyn Any| {
        all.insert((name.to_owned(), function.type_id()));
    };
    let scalars = [Defaults::default_scalar_functions(), scalar_functions()].concat();
    let aggregates = [Defaults::default_aggregate_functions(), aggregate_functions()].concat();
    scalars.iter().for_each(|f| add(f.name(), f.inner().as_ref()));
    aggregates.iter().for_each(|f| add(f.name(), f.inner().as_ref()));
    Defaults::default_window_functions().iter().for_each(|f| add(f.name(), f.inner().as_ref()));
    let higher_order = Defaults::default_higher_order_functions();
    higher_order.iter().for_each(|f| add(f.name(), f.inner().as_ref()));
    all
});

/// Whether a worker of this warehouse can run all of a plan.
pub fn is_portable(plan: &Plan, warehouse: &Location) -> bool {
    let trial = || physical_plan_to_bytes_with_extension_codec(Arc::clone(plan), &Trial);
    // Decoding has a limit on depth, which encoding has not.
    !has_operator(plan, |node| !has_portable_input(node, warehouse) || is_encoded_in_part(node))
        && trial().is_ok_and(|bytes| PhysicalPlanNode::decode(bytes).is_ok())
}

/// Whether DataFusion's encoding of an operator silently leaves out some of its meaning.
fn is_encoded_in_part(node: &Plan) -> bool {
    // These fields of a window are private, so only `Debug` shows them.
    let has_lost_field = |window: &Arc<dyn WindowExpr>| {
        let fields = format!("{window:?}");
        ["filter: Some(", "ignore_nulls: true", "is_reversed: true"]
            .iter()
            .any(|field| fields.contains(field))
    };
    let offset = node.downcast_ref().map(GlobalLimitExec::skip);
    windows_of(node).is_some_and(|windows| windows.iter().any(has_lost_field))
        || node.fetch().max(offset).is_some_and(|rows| u32::try_from(rows).is_err())
}

/// Whether all that an operator itself reads is in the warehouse, or can be sent along.
fn has_portable_input(node: &Plan, warehouse: &Location) -> bool {
    if let Some(source) = node.downcast_ref::<DataSourceExec>() {
        return source.data_source().downcast_ref::<MemorySourceConfig>().is_some_and(|memory| {
            let sizes =
                memory.partitions().iter().flatten().map(RecordBatch::get_array_memory_size);
            sizes.sum::<usize>() <= MAX_MEMORY_BYTES
        });
    }
    match Leaf::of(node) {
        Some(Leaf::Scan(scan)) => {
            scan.table().root().is_within(warehouse)
                && scan.shares().iter().flatten().flat_map(Split::files).all(is_in_table)
        }
        Some(Leaf::Changes(changes, shares)) => {
            let is_inside = |task: &Task| files_of(task).into_iter().all(is_in_table);
            changes.parts().0.after.root().is_within(warehouse)
                && shares.iter().flatten().all(is_inside)
        }
        None => true,
    }
}

/// Fails where a real encoding would, or would lose the meaning. It leaves out the splits.
#[derive(Debug)]
struct Trial;

impl PhysicalExtensionCodec for Trial {
    fn try_decode(
        &self,
        _: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        not_impl_err!("a trial encoding holds no plan")
    }

    fn try_encode(
        &self,
        node: Plan,
        _: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if Leaf::of(&node).is_none() && !node.is::<BroadcastExec>() && !node.is::<FenceExec>() {
            return not_impl_err!("{} cannot be sent", node.name());
        }
        let encoded = node.apply_expressions(&mut |expr| {
            converter.physical_expr_to_proto(expr, self).map(|_| TreeNodeRecursion::Continue)
        });
        encoded.map(drop)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, _: &mut Vec<u8>) -> Result<()> {
        require_built_in(function.name(), function.inner().as_ref())
    }

    fn try_encode_higher_order_function(
        &self,
        function: &HigherOrderUDF,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        require_built_in(function.name(), function.inner().as_ref())
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, _: &mut Vec<u8>) -> Result<()> {
        require_built_in(function.name(), function.inner().as_ref())
    }

    fn try_encode_udwf(&self, function: &WindowUDF, _: &mut Vec<u8>) -> Result<()> {
        require_built_in(function.name(), function.inner().as_ref())
    }
}

fn require_built_in(name: &str, function: &dyn Any) -> Result<()> {
    match BUILT_IN.contains(&(name.to_owned(), function.type_id())) {
        true => Ok(()),
        false => not_impl_err!("workers lack the function {name}"),
    }
}
