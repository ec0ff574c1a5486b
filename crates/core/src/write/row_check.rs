//! Checks incoming rows against their table, before any of them is stored.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int8Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use headwater_base::{Error, Result};
use headwater_spec::{Operation, RowKind, TableSchema, arrow_schema};

use super::{Constraints, check_columns};
use crate::merge::{Layout, Merger, release_unused, system_fields};
use crate::table::Table;

#[derive(Clone)]
pub struct RowCheck {
    schema: Arc<TableSchema>,
    /// `None` for an append table.
    pub(super) merger: Option<Arc<Merger>>,
    output: SchemaRef,
    constraints: Option<Arc<Constraints>>,
}

impl RowCheck {
    pub fn new(table: &Table) -> Result<Self> {
        let schema = table.schema();
        let constraints = Constraints::of(table).map_err(|error| table.context(error))?;
        let merger =
            schema.has_primary_key().then(|| Merger::new(schema, &schema.fields)).transpose()?;
        let [_, kind] = system_fields();
        let output = arrow_schema(schema.fields.iter().chain(merger.as_ref().map(|_| &kind)));
        Ok(Self { schema: Arc::clone(schema), merger: merger.map(Arc::new), output, constraints })
    }

    /// Like [`Self::apply`], for rows that are new to the table and so must meet its constraints.
    pub fn admit(&self, columns: &[ArrayRef], kinds: Option<Int8Array>) -> Result<RecordBatch> {
        let rows = self.apply(columns, kinds)?;
        self.constraints.iter().try_for_each(|constraints| constraints.check(&rows))?;
        Ok(rows)
    }

    /// Counts rows that it has passed.
    pub fn count(&self, rows: &RecordBatch, operation: &mut Operation) {
        match self.merger {
            Some(_) => operation.count_kinds(Layout::kinds(rows)),
            None => operation.count(RowKind::Insert, rows.num_rows()),
        }
    }

    /// The table's columns and then, in a key table, the kinds, less the rows that the table
    /// ignores. Without `kinds`, rows are `+I` or what `rowkind.field` says.
    pub fn apply(&self, columns: &[ArrayRef], kinds: Option<Int8Array>) -> Result<RecordBatch> {
        let schema = &self.schema;
        let mut columns = check_columns(&schema.fields, columns)?;
        let kinds = match (kinds, schema.options.rowkind_field()?) {
            (Some(kinds), _) => kinds,
            (None, Some(name)) => parse_kinds(&name, &columns[schema.position(&name)?])?,
            (None, None) => {
                vec![RowKind::Insert as i8; columns.first().map_or(0, |c| c.len())].into()
            }
        };
        let (ignore_delete, ignore_before) =
            (schema.options.ignore_delete()?, schema.options.ignore_update_before()?);
        let is_ignored = |kind: i8| {
            ignore_delete && RowKind::retracts(kind)
                || ignore_before && kind == RowKind::UpdateBefore as i8
        };
        if kinds.values().iter().any(|kind| RowKind::retracts(*kind) && !is_ignored(*kind)) {
            let no_key = || Error::invalid("a table with no PRIMARY KEY takes no -U or -D rows");
            self.merger.as_ref().ok_or_else(no_key)?.check_retractable()?;
        }
        let kept = (ignore_delete || ignore_before)
            .then(|| BooleanArray::from_unary(&kinds, |k| !is_ignored(k)));
        columns.extend(self.merger.is_some().then(|| Arc::new(kinds) as ArrayRef));
        let batch = RecordBatch::try_new(Arc::clone(&self.output), columns)?;
        release_unused(&match kept {
            Some(kept) => filter_record_batch(&batch, &kept)?,
            None => batch,
        })
    }
}

fn parse_kinds(column: &str, texts: &ArrayRef) -> Result<Int8Array> {
    let parse = |text: Option<&str>| {
        let is_it = |kind: &RowKind| text.is_some_and(|t| t.eq_ignore_ascii_case(kind.as_str()));
        RowKind::ALL.into_iter().find(is_it).map(|kind| kind as i8).ok_or_else(|| {
            let found = text.map_or("NULL".to_owned(), |text| format!("'{text}'"));
            let advice = format!("is the 'rowkind.field': use +I, -U, +U or -D, not {found}");
            Error::constraint(column, format!("column '{column}' {advice}"))
        })
    };
    texts.as_string_view().iter().map(parse).collect::<Result<Vec<_>>>().map(Into::into)
}
