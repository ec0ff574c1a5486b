//! Encodes our operators for a worker, and decodes them there without reading any file.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result as DataFusionResult;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use headwater_base::{Error, Result};
use headwater_core::changes::Span;
use headwater_core::scan::{Predicate, ScanFilter, Split};
use headwater_core::warehouse::Warehouse;
use headwater_spec::{Bucket, BucketId, DataField, output_schema};
use itertools::Itertools;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::deal::Leaf;
use super::failure::encoded;
use super::wire::{WireTable, WireTasks, check_in_table};
use crate::exec::{ChangesExec, ScanExec, ScanParts, Selection, Work};
use crate::plans::Plan;
use crate::sql::corrections::FenceExec;

#[derive(Debug)]
pub struct Codec {
    pub warehouse: Warehouse,
}

#[derive(Serialize, Deserialize)]
struct WireLeaf {
    table: WireTable,
    fields: Vec<DataField>,
    predicate: Predicate,
    /// Over `fields`, as DataFusion encodes them: a scan's dynamic filters, or the condition on changes.
    expressions: Vec<Vec<u8>>,
    work: WireWork,
}

#[derive(Serialize, Deserialize)]
enum WireWork {
    Scan { buckets: Vec<(BucketId, Arc<Bucket>)>, shares: Vec<Vec<Split>> },
    Changes { before: WireTable, returned: usize, tasks: WireTasks },
}

impl Codec {
    fn encode(
        &self,
        leaf: Leaf,
        expression: impl Fn(&Arc<dyn PhysicalExpr>) -> Result<Vec<u8>>,
    ) -> Result<WireLeaf> {
        Ok(match leaf {
            Leaf::Scan(scan) => {
                let ScanParts { table, fields, predicate, dynamic_filters, buckets, shares } =
                    scan.to_parts();
                WireLeaf {
                    table: WireTable::new(&table, &self.warehouse)?,
                    fields,
                    predicate,
                    expressions: dynamic_filters.iter().map(expression).try_collect()?,
                    work: WireWork::Scan { buckets, shares },
                }
            }
            Leaf::Changes(changes, shares) => {
                let (span, _, Selection { fields, returned, filter, condition }) = changes.parts();
                WireLeaf {
                    table: WireTable::new(&span.after, &self.warehouse)?,
                    fields: fields.clone(),
                    // The filter's conditions on partitions are part of `condition` too.
                    predicate: filter.predicate.clone(),
                    expressions: condition.iter().map(expression).try_collect()?,
                    work: WireWork::Changes {
                        before: WireTable::new(&span.before, &self.warehouse)?,
                        returned: *returned,
                        tasks: WireTasks::new(shares, &self.warehouse)?,
                    },
                }
            }
        })
    }

    fn decode(
        &self,
        WireLeaf { table, fields, predicate, expressions, work }: WireLeaf,
        expression: impl Fn(&[u8], &Schema) -> Result<Arc<dyn PhysicalExpr>>,
    ) -> Result<Plan> {
        let table = table.open(&self.warehouse)?;
        let schema = output_schema(&fields);
        let mut expressions: Vec<_> =
            expressions.iter().map(|bytes| expression(bytes, &schema)).try_collect()?;
        Ok(match work {
            WireWork::Scan { mut buckets, shares } => {
                // Without its payload, a file is scanned.
                for (_, bucket) in &mut buckets {
                    Arc::make_mut(bucket).index_files.retain(|file| file.external_path.is_none());
                }
                check_in_table(shares.iter().flatten().flat_map(Split::files))?;
                Arc::new(ScanExec::from_parts(ScanParts {
                    table: Arc::new(table.into()),
                    fields,
                    predicate,
                    dynamic_filters: expressions,
                    buckets,
                    shares,
                })?)
            }
            WireWork::Changes { before, returned, tasks } => {
                let span = Span { before: before.open(&self.warehouse)?, after: table };
                let work = Work::Net(Arc::new(tasks.open(&self.warehouse)?));
                let (returned, filter) = (returned.min(fields.len()), ScanFilter::new(predicate));
                let selection =
                    Selection { fields, returned, filter, condition: expressions.pop() };
                Arc::new(ChangesExec::new(span, work, selection, None))
            }
        })
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<()> {
        // It is the one node with an input, and has nothing else to it.
        if node.is::<FenceExec>() {
            return Ok(());
        }
        let leaf = Leaf::of(&node)
            .ok_or_else(|| Error::internal(format!("{} cannot be sent", node.name())))?;
        let wire = self.encode(leaf, |expr| {
            Ok(converter.physical_expr_to_proto(expr, self)?.encode_to_vec())
        })?;
        Ok(serde_json::to_writer(bytes, &wire).map_err(Error::internal)?)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<Plan> {
        if let [input] = inputs {
            return Ok(Arc::new(FenceExec::new(Arc::clone(input))));
        }
        let context = PhysicalPlanDecodeContext::new(context, self);
        let expression = |bytes: &[u8], schema: &Schema| {
            let expr = PhysicalExprNode::decode(bytes).map_err(Error::internal)?;
            Ok(converter.proto_to_physical_expr(&expr, schema, &context)?)
        };
        let wire = serde_json::from_slice(bytes).map_err(Error::internal);
        wire.and_then(|wire| self.decode(wire, expression)).map_err(encoded)
    }
}
