//! The procedures that rewrite a table's files.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use headwater_base::{Error, Result, Subject};
use headwater_core::maintenance::{
    self, Clustering, CompactRequest, Eagerness, OrderStrategy, partition_predicate, reindex,
    with_overrides,
};
use headwater_core::scan::{Predicate, ScanFilter};
use headwater_core::table::Table;
use headwater_spec::options::{Millis, Names};
use headwater_spec::{IndexFileMeta, Options, choice};
use itertools::Itertools;

use super::arguments::{Arguments, Rows};
use crate::provider::{is_partition_filter, row, scan_filter};

choice!(Strategy { Full = "full", Minor = "minor" });

/// Merges a table's files, and can cluster an append table's rows.
pub async fn compact(arguments: Arguments) -> Result<Rows> {
    let overrides = overrides(&arguments)?;
    let table = with_overrides(&arguments.table().await?, &overrides)?;
    let eagerness = match arguments.optional("compact_strategy")? {
        Some(Strategy::Full) => Eagerness::Full,
        None if table.schema().has_primary_key() => Eagerness::Full,
        _ => Eagerness::Asked,
    };
    let request = CompactRequest {
        filter: partition_filter(&arguments, &table)?,
        idle_millis: arguments.optional::<Millis>("partition_idle_time")?.map(|idle| idle.0),
        clustering: clustering(&arguments, &table)?,
        ..CompactRequest::new(eagerness)
    };
    let done = maintenance::compact(&table, &request).await?;
    let snapshot =
        (done.files_removed() + done.files_added() > 0).then(|| done.table.snapshot_id());
    Ok(vec![row![snapshot, done.files_removed(), done.files_added()]])
}

fn clustering(arguments: &Arguments, table: &Table) -> Result<Option<Clustering>> {
    let columns = arguments.optional::<Names>("order_by")?;
    if columns.is_none() && arguments.text("order_strategy")?.is_none_or(|name| name == "none") {
        return Ok(None);
    }
    let strategy = arguments.optional("order_strategy")?.unwrap_or(OrderStrategy::Order);
    let clustering = Clustering::new(table, strategy, &columns.unwrap_or_default().0);
    clustering.map(Some).map_err(|error| table.context(error))
}

/// The partitions that both `partitions` and `where` select.
fn partition_filter(arguments: &Arguments, table: &Table) -> Result<ScanFilter> {
    let specs = arguments.text("partitions")?.unwrap_or_default();
    let specs: Vec<_> =
        specs.split(';').filter(|spec| !spec.trim().is_empty()).map(pairs).try_collect()?;
    let named = partition_predicate(table, &specs)?;
    let Some(text) = arguments.text("where")? else {
        return Ok(ScanFilter::new(named));
    };

    let expr = DFParser::parse_sql_into_expr_with_dialect(&text, &GenericDialect)?.expr;
    let condition =
        arguments.session.expression(expr, DFSchema::try_from(table.schema().to_arrow())?)?;
    if !is_partition_filter(table, &condition) {
        let keys = table.schema().partition_keys.join(", ");
        return Err(table.context(Error::invalid(format!(
            "'where' can use only the partition columns ({keys})"
        ))));
    }
    let filter = scan_filter(table, &arguments.session.context.state(), &[condition])?;
    Ok(ScanFilter { predicate: Predicate::and([named, filter.predicate]), ..filter })
}

/// The table options that the argument `options` sets for this call.
pub fn overrides(arguments: &Arguments) -> Result<Options> {
    Ok(pairs(&arguments.text("options")?.unwrap_or_default())?.into_iter().collect())
}

/// `a=1,b='x'` as pairs.
fn pairs(text: &str) -> Result<Vec<(String, String)>> {
    let pair = |pair: String| {
        let (key, value) = pair
            .split_once('=')
            .ok_or_else(|| Error::invalid(format!("'{pair}' is not of the form name=value")))?;
        let value = value.trim();
        let unquoted =
            ['\'', '"'].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        Ok((key.trim().to_owned(), unquoted.unwrap_or(value).to_owned()))
    };
    Names::split(text).0.into_iter().map(pair).collect()
}

/// Spreads a table's rows over another number of buckets.
pub async fn rescale(arguments: Arguments) -> Result<Rows> {
    let table = arguments.table().await?;
    let filter = partition_filter(&arguments, &table)?;
    let done =
        arguments.maintenance().rescale(&table, arguments.optional("bucket_num")?, &filter).await?;
    let snapshot = (done.partitions > 0).then(|| done.table.snapshot_id());
    Ok(vec![row![snapshot, done.buckets, done.partitions, done.rows]])
}

/// Builds an index's payloads anew, or those of every index.
pub async fn rebuild_index(arguments: Arguments) -> Result<Rows> {
    let (table, column) = (arguments.table().await?, arguments.text("column")?);
    table.check_writable()?;
    let mut fields = table.schema().indexed_fields().into_iter().cloned().collect_vec();
    fields.retain(|field| column.as_ref().is_none_or(|name| field.name == *name));
    if fields.is_empty() {
        let on = column.as_ref().map(|name| format!(" on '{name}'")).unwrap_or_default();
        let message = format!("there is no index{on}: use CREATE INDEX");
        let missing = Error::not_found(Subject::Index, column.unwrap_or_default(), message);
        return Err(table.context(missing));
    }
    let done = reindex(&table, &fields).await?;
    let payloads =
        |files: &[Arc<IndexFileMeta>]| files.iter().filter_map(|f| f.as_payload()).count();
    let removed: usize = done.changes.iter().map(|change| payloads(&change.removed_index)).sum();
    let added: usize = done.changes.iter().map(|change| payloads(&change.added_index)).sum();
    let snapshot = (removed + added > 0).then(|| done.table.snapshot_id());
    Ok(vec![row![snapshot, removed, added]])
}
