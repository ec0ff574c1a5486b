//! A table's `CHECK` constraints, which every new row must meet.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::util::display::array_value_to_string;
use datafusion::common::cast::as_boolean_array;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use futures::TryStreamExt;
use headwater_base::{Error, Result, sqlstate};
use headwater_spec::options::MergeEngine;
use headwater_spec::{RowKind, TableSchema, arrow_schema};
use itertools::Itertools;

use crate::merge::Layout;
use crate::read::TableRead;
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::table::Table;

pub struct Constraints {
    schema: Arc<TableSchema>,
    checks: Vec<Check>,
}

struct Check {
    name: String,
    sql: String,
    condition: Arc<dyn PhysicalExpr>,
    /// The positions of the columns that it reads.
    columns: Vec<usize>,
}

impl Constraints {
    /// `None` if the table has none.
    pub fn of(table: &Table) -> Result<Option<Arc<Self>>> {
        let schema = table.schema();
        if schema.checks().next().is_none() {
            return Ok(None);
        }
        let (cache, name) = (table.storage().cache(), format!("checks of {}", table.branch_root()));
        if let Some(known) = cache.get::<Self>(&name).filter(|known| known.schema == *schema) {
            return Ok(Some(known));
        }
        let checks = schema.checks().map(|(name, sql)| {
            let condition = table.expressions()?.condition(sql, &schema.fields);
            let condition =
                condition.map_err(|e| e.context(format_args!("constraint '{name}'")))?;
            let columns = collect_columns(&condition).iter().map(|c| c.index()).sorted().collect();
            Result::<_>::Ok(Check { name: name.into(), sql: sql.into(), condition, columns })
        });
        let all = Arc::new(Self { schema: Arc::clone(schema), checks: checks.try_collect()? });
        cache.insert(&name, Arc::clone(&all), 4 << 10);
        Ok(Some(all))
    }

    /// Refuses a constraint that each written row could meet, and their merged row fail.
    pub fn check_definitions(table: &Table) -> Result<()> {
        let Some(constraints) = Self::of(table)? else { return Ok(()) };
        let (schema, options) = (table.schema(), table.options());
        let most = match options.merge_engine()? {
            _ if !schema.has_primary_key() => return Ok(()),
            MergeEngine::Deduplicate | MergeEngine::FirstRow => return Ok(()),
            MergeEngine::PartialUpdate => 1,
            MergeEngine::Aggregation => 0,
        };
        for Check { name, columns, .. } in &constraints.checks {
            let names = columns.iter().map(|column| &schema.fields[*column].name);
            let merged = names.filter(|name| !schema.primary_keys.contains(name)).collect_vec();
            let is_aggregated = |name: &&String| {
                options.get(&format!("fields.{name}.aggregate-function")).is_some()
                    || options.default_aggregate_function().is_ok_and(|all| all.is_some())
            };
            if merged.len() > most || merged.iter().any(is_aggregated) {
                return Err(Error::unsupported(format!(
                    "constraint '{name}' cannot be kept, since the 'merge-engine' makes {} of several \
                     rows after they are checked: leave it out",
                    merged.iter().join(" and ")
                )));
            }
        }
        Ok(())
    }

    /// Checks the rows that a table has.
    pub async fn check_table(table: &Table) -> Result<()> {
        let Some(constraints) = Self::of(table)? else { return Ok(()) };
        let splits = plan_scan(table, &ScanFilter::default(), Level0::Always).await?.splits;
        let mut batches = TableRead::new(table, &table.schema().fields).splits(splits);
        while let Some(batch) = batches.try_next().await? {
            constraints.check_columns(batch.columns()).map_err(|error| table.context(error))?;
        }
        Ok(())
    }

    /// Checks rows of the table's columns and then, perhaps, their kinds. A retraction passes.
    pub fn check(&self, rows: &RecordBatch) -> Result<()> {
        let width = self.schema.fields.len();
        let retracts = |kind: &i8| RowKind::retracts(*kind);
        if rows.num_columns() == width || !Layout::kinds(rows).iter().any(retracts) {
            return self.check_columns(&rows.columns()[..width]);
        }
        let adds = Layout::kinds(rows).iter().map(|kind| !retracts(kind)).collect_vec();
        let added = filter_record_batch(rows, &BooleanArray::from(adds))?;
        self.check_columns(&added.columns()[..width])
    }

    pub fn check_columns(&self, columns: &[ArrayRef]) -> Result<()> {
        let rows = RecordBatch::try_new(arrow_schema(&self.schema.fields), columns.to_vec())?;
        for Check { name, sql, condition, columns: read } in &self.checks {
            let outcome = condition.evaluate(&rows).and_then(|met| met.into_array(rows.num_rows()));
            let in_check = |error| Error::from(error).context(format_args!("constraint '{name}'"));
            let outcome = outcome.map_err(|error| in_check(error).into_constraint())?;
            // NULL is not a failure.
            let fails = |met: Option<bool>| met == Some(false);
            let Some(row) = as_boolean_array(&outcome)?.iter().position(fails) else { continue };
            let cell = |at: &usize| {
                let value = match columns[*at].is_null(row) {
                    true => "NULL".to_owned(),
                    false => array_value_to_string(&columns[*at], row).unwrap_or_default(),
                };
                format!("{} = {value}", self.schema.fields[*at].name)
            };
            let values = read.iter().map(cell).join(", ");
            let column = read.first().map_or("", |at| &self.schema.fields[*at].name);
            let message =
                format!("a row with {values} fails the constraint '{name}', CHECK ({sql})");
            return Err(Error::constraint(column, message).with_sqlstate(sqlstate::CHECK_VIOLATION));
        }
        Ok(())
    }
}
