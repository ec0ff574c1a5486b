//! A range of a table's changed rows as a `TableProvider`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result as DataFusionResult};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use headwater_base::{Error, Result};
use headwater_core::changes::{Checkpoint, Progress, Span, Start, deal, plan_difference};
use headwater_core::realtime::TableView;
use headwater_core::table::Table;
use headwater_spec::{DataField, arrow_schema, output_schema};

use super::{ChangeRange, Detail};
use crate::exec::{ChangesExec, Selection, Work, change_fields};
use crate::plans::Plan;
use crate::provider::columns::used_columns;
use crate::provider::filters::has_subquery;
use crate::provider::scan_filter;

#[derive(Debug, Clone)]
pub struct ChangesTable {
    source: Source,
    detail: Detail,
    fields: Vec<DataField>,
}

#[derive(Debug, Clone)]
enum Source {
    Range(ChangeRange),
    /// From a checkpoint that a write moves. Only the write knows where it starts.
    Advancing(ChangeRange),
    Fixed(Span),
}

impl ChangesTable {
    /// The changes between two versions that are loaded already.
    pub fn of(span: Span, detail: Detail) -> Self {
        let fields = change_fields(span.schema(), detail == Detail::EachCommit);
        Self { source: Source::Fixed(span), detail, fields }
    }

    /// `span` is what the range stands for now, which decides the columns.
    pub(super) fn over(range: ChangeRange, span: &Span, detail: Detail) -> Self {
        Self { source: Source::Range(range), ..Self::of(span.clone(), detail) }
    }

    pub(super) async fn advancing(range: ChangeRange) -> Result<Self> {
        if let Start::Checkpoint(name) = &range.start {
            Checkpoint::require(&range.table, name).await?;
        }
        let whole =
            Span::starting_at(range.table.at(None), &range.table, range.end.as_ref()).await?;
        Ok(Self { source: Source::Advancing(range), ..Self::of(whole, Detail::Net) })
    }

    pub fn fields(&self) -> &[DataField] {
        &self.fields
    }

    /// Whether a write that reads this is to move its checkpoint.
    pub fn advances(&self) -> bool {
        matches!(self.source, Source::Advancing(_))
    }

    /// Whether both start at one checkpoint.
    pub fn shares_checkpoint(&self, other: &Self) -> bool {
        self.range().zip(other.range()).is_some_and(|(ours, theirs)| {
            ours.start == theirs.start && ours.table.branch_root() == theirs.table.branch_root()
        })
    }

    /// Whether both end at one version.
    pub fn shares_end(&self, other: &Self) -> bool {
        self.range().zip(other.range()).is_some_and(|(ours, theirs)| ours.end == theirs.end)
    }

    /// The changes that a write which builds on `target` has yet to apply.
    pub async fn progress(&self, target: &Table) -> Result<Progress> {
        let Some(ChangeRange { table, start: Start::Checkpoint(name), end, .. }) = self.range()
        else {
            return Err(Error::internal("only a checkpoint can advance"));
        };
        Progress::resume(&table.latest().await?, name, end.as_ref(), target).await
    }

    /// The same columns over these very versions.
    pub fn fixed_to(&self, span: &Span) -> Self {
        Self { source: Source::Fixed(span.clone()), ..self.clone() }
    }

    fn range(&self) -> Option<&ChangeRange> {
        match &self.source {
            Source::Range(range) | Source::Advancing(range) => Some(range),
            Source::Fixed(_) => None,
        }
    }

    async fn span(&self, session: &dyn Session) -> Result<(Span, Option<Arc<TableView>>)> {
        match &self.source {
            Source::Fixed(span) => Ok((span.clone(), None)),
            Source::Range(range) => {
                let latest =
                    range.latest(session.execution_props().query_execution_start_time).await?;
                Ok((range.span(&latest).await?, Some(latest)))
            }
            Source::Advancing(range) => Err(range.table.context(Error::invalid(
                "a checkpoint advances only in an INSERT, UPDATE, DELETE or MERGE on a Paimon \
                 table: leave out 'advance', and CALL save_checkpoint afterwards",
            ))),
        }
    }

    fn select(
        &self,
        session: &dyn Session,
        span: &Span,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Selection> {
        let present = change_fields(span.schema(), true);
        let is_present = |field: &DataField| {
            present
                .iter()
                .any(|now| (now.id, &now.name, now.kind()) == (field.id, &field.name, field.kind()))
        };
        let (fields, returned) = used_columns(&self.fields, projection, filters, is_present)
            .map_err(|error| span.after.context(error))?;
        let schema = DFSchema::try_from(arrow_schema(&fields))?;
        let condition = conjunction(filters.iter().cloned().map(unnormalize_col))
            .map(|condition| session.create_physical_expr(condition, &schema))
            .transpose()?;
        let filter = scan_filter(&span.after, session, filters)?;
        Ok(Selection { fields, returned, filter, condition })
    }
}

#[async_trait]
impl TableProvider for ChangesTable {
    fn schema(&self) -> SchemaRef {
        output_schema(&self.fields)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match filter.is_volatile() || has_subquery(filter) {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Exact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Plan> {
        let (span, latest) = self.span(session).await?;
        let selection = self.select(session, &span, projection, filters)?;
        let work = match self.detail {
            Detail::EachCommit => Work::EachCommit,
            _ => {
                let tasks = plan_difference(&span, &selection.filter).await?;
                Work::Net(Arc::new(deal(tasks, session.config().target_partitions())))
            }
        };
        Ok(Arc::new(ChangesExec::new(span, work, selection, latest)))
    }
}
