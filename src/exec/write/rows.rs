//! Runs a write's query, and hands its rows to the write.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext, execute_stream_partitioned};
use futures::{StreamExt, TryStreamExt};
use headwater_base::{Error, Result};
use headwater_core::commit::Replace;
use headwater_core::memory::{Budget, Spill, Spool};
use headwater_core::operation::{Partitions, Write};
use headwater_core::table::Table;
use headwater_core::write::check_columns;
use headwater_spec::{Datum, Operation, arrow_schema};
use itertools::Itertools;
use parking_lot::Mutex;

use super::plan::{Input, NamedPartitions, WritePlan};
use crate::plans::{Plan, row_inputs};

/// What one attempt has written.
pub struct Applied {
    /// How many rows it wrote, changed or deleted, if it knows.
    pub count: Option<u64>,
    /// For `RETURNING`. They wait, since the attempt may yet come to nothing.
    pub returned: Option<Arc<Spool>>,
}

pub struct Rows<'a> {
    pub plan: &'a WritePlan,
    pub context: &'a Arc<TaskContext>,
    /// For `RETURNING`: the last columns of the query.
    pub returns: Option<&'a SchemaRef>,
}

type Returned = Arc<Mutex<Option<Spool>>>;

impl Rows<'_> {
    /// `None` if one row came twice.
    pub async fn apply(&self, write: &mut Write) -> Result<Option<Applied>> {
        let WritePlan { table, partitions, reads, progress, .. } = self.plan;
        write.operation = Operation::new(self.plan.statement);
        if let Some(transaction) = write.transaction() {
            transaction.depend_on(reads.iter().cloned());
            for progress in progress {
                transaction.record(progress.properties()?);
            }
            if let Some(named) = partitions.as_ref().filter(|named| named.are_emptied) {
                transaction.drop_partitions(&named.filter, false).await?;
            }
        }
        let spool =
            |_| Spool::new(Budget::of(table, "Returning"), Spill::new(table.compute().runtime()));
        let returned = Returned::new(self.returns.map(spool).into());
        let count = match &self.plan.input {
            Input::Rows(query) => {
                let rows = self.start(query, table.schema().fields.len(), &returned)?;
                Some(write.insert(rows).await?)
            }
            Input::Edits(query, edits) => {
                let width = table.schema().fields.len() + 1 + edits.old_fields(table)?.len();
                match write.edit(edits, self.start(query, width, &returned)?).await? {
                    None => return Ok(None),
                    count => count,
                }
            }
            Input::Partitions(filter) | Input::Truncate(filter) => {
                let transaction =
                    write.transaction().ok_or_else(|| Error::internal("a log drops no files"))?;
                let counts = matches!(self.plan.input, Input::Partitions(_));
                write.operation.deleted = transaction.drop_partitions(filter, counts).await?;
                write.operation.deleted
            }
        };
        if self.plan.replace != Replace::Nothing {
            write.operation.deleted = None;
        }
        let returned = returned.lock().take().map(Arc::new);
        Ok(Some(Applied { count, returned }))
    }

    /// The first `width` columns of the query, counted against the rows that it expects to give.
    fn start(&self, query: &Plan, width: usize, returned: &Returned) -> Result<Partitions> {
        let statistics =
            StatisticsContext::new().compute(query.as_ref(), &StatisticsArgs::new()).ok();
        let rows = statistics.as_ref().and_then(|known| known.num_rows.get_value().copied());
        let (table, named) = (self.plan.table.table.clone(), self.plan.partitions.clone());
        let job = table.metrics().job(rows.unwrap_or(0) as u64);
        let (returns, returned) = (self.returns.cloned(), Arc::clone(returned));
        let pass = Arc::new(move |batch: RecordBatch| {
            job.advance(batch.num_rows());
            named.iter().try_for_each(|named| check_partition(&table, named, &batch))?;
            let Some(schema) = &returns else { return Ok(batch) };
            let rows = returned_rows(schema, &batch, width)?;
            returned.lock().iter_mut().try_for_each(|spool| spool.push(rows.clone()))?;
            Ok(batch.project(&(0..width).collect_vec())?)
        });
        let passed = |rows: SendableRecordBatchStream| {
            let pass = Arc::clone(&pass);
            rows.err_into().map(move |batch: Result<_>| pass(batch?)).boxed()
        };
        let streams = execute_stream_partitioned(Arc::clone(query), Arc::clone(self.context))?;
        Ok(Partitions {
            streams: streams.into_iter().map(passed).collect(),
            are_tied: ties_partitions(query),
        })
    }
}

fn returned_rows(schema: &SchemaRef, batch: &RecordBatch, width: usize) -> Result<RecordBatch> {
    let columns = batch.columns()[width..].iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| cast(column, field.data_type())).try_collect()?;
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}

/// A date that is off by one must not overwrite the next day.
fn check_partition(table: &Table, named: &NamedPartitions, rows: &RecordBatch) -> Result<()> {
    let (schema, fields) = (table.schema(), table.schema().partition_fields()?);
    let positions: Vec<_> = fields.iter().map(|f| schema.position(&f.name)).try_collect()?;
    let columns = check_columns(&fields, rows.project(&positions)?.columns());
    let columns = columns.map_err(|error| table.context(error))?;
    let values = RecordBatch::try_new(arrow_schema(&fields), columns)?;
    let Some(row) = named.filter.partition_mask(&fields, &values)?.iter().position(|is| !is) else {
        return Ok(());
    };
    let found = fields.iter().zip(Datum::row(values.columns(), row)?).map(|(field, value)| {
        let value =
            if value == Datum::Null { "NULL".into() } else { value.display(field.kind())? };
        Result::<_>::Ok(format!("{} = {value}", field.name))
    });
    let found = found.collect::<Result<Vec<_>>>()?.join(", ");
    let message = format!(
        "the statement names PARTITION ({}), but has a row with {found}, and nothing was written",
        named.text
    );
    Err(table.context(Error::constraint(&fields[0].name, message)))
}

fn ties_partitions(node: &Plan) -> bool {
    let inputs = row_inputs(node);
    let is_join = inputs.len() > 1 && !node.is::<UnionExec>();
    is_join || node.is::<RepartitionExec>() || inputs.into_iter().any(ties_partitions)
}
