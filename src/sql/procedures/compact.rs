//! `CALL compact`: merges a table's files, and can cluster an append table's rows.

use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use futures::FutureExt;
use headwater_base::{Error, Result};
use headwater_core::maintenance::{
    Clustering, CompactRequest, Eagerness, OrderStrategy, compact, partition_predicate,
    with_overrides,
};
use headwater_core::scan::{Predicate, ScanFilter};
use headwater_core::table::Table;
use headwater_spec::TypeKind::BigInt;
use headwater_spec::choice;
use headwater_spec::options::{Millis, Names};
use itertools::Itertools;

use super::procedure::{Arguments, Procedure};
use crate::provider::{Report, is_partition_filter, row, scan_filter};

pub static PROCEDURE: Procedure = Procedure {
    name: "compact",
    parameters: &[
        "partitions",
        "where",
        "compact_strategy",
        "order_strategy",
        "order_by",
        "options",
        "partition_idle_time",
    ],
    run: |arguments| run(arguments).boxed(),
};

choice!(Strategy { Full = "full", Minor = "minor" });

async fn run(arguments: Arguments) -> Result<Report> {
    let overrides = pairs(&arguments.optional::<String>("options")?.unwrap_or_default())?;
    let table = with_overrides(&arguments.table().await?, &overrides.into_iter().collect())?;
    let eagerness = match arguments.optional("compact_strategy")? {
        Some(Strategy::Full) => Eagerness::Full,
        None if table.schema().has_primary_key() => Eagerness::Full,
        _ => Eagerness::Asked,
    };
    let request = CompactRequest {
        filter: partition_filter(&arguments, &table)?,
        idle_millis: arguments.optional::<Millis>("partition_idle_time")?.map(|idle| idle.0),
        eagerness,
        clustering: clustering(&arguments, &table)?,
    };
    let done = compact(&table, &request).await?;
    let snapshot =
        (done.files_removed() + done.files_added() > 0).then(|| done.table.snapshot_id());
    let columns = [("snapshot_id", BigInt), ("files_removed", BigInt), ("files_added", BigInt)];
    Ok(Report::new(&columns, vec![row![snapshot, done.files_removed(), done.files_added()]]))
}

fn clustering(arguments: &Arguments, table: &Table) -> Result<Option<Clustering>> {
    let columns = arguments.optional::<Names>("order_by")?;
    if arguments.optional::<String>("order_strategy")?.is_some_and(|name| name == "none")
        && columns.is_none()
    {
        return Ok(None);
    }
    match (arguments.optional("order_strategy")?, columns) {
        (None, None) => Ok(None),
        (strategy, columns) => {
            let (strategy, columns) =
                (strategy.unwrap_or(OrderStrategy::Order), columns.unwrap_or_default());
            Clustering::new(table, strategy, &columns.0)
                .map(Some)
                .map_err(|error| table.context(error))
        }
    }
}

/// The partitions that both `partitions` and `where` select.
pub fn partition_filter(arguments: &Arguments, table: &Table) -> Result<ScanFilter> {
    let specs = arguments.optional::<String>("partitions")?.unwrap_or_default();
    let specs: Vec<_> =
        specs.split(';').filter(|spec| !spec.trim().is_empty()).map(pairs).try_collect()?;
    let named = partition_predicate(table, &specs)?;
    let Some(text) = arguments.optional::<String>("where")? else {
        return Ok(ScanFilter::new(named));
    };

    let expr = datafusion::sql::parser::DFParser::parse_sql_into_expr_with_dialect(
        &text,
        &GenericDialect,
    )?
    .expr;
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

/// `a=1,b='x'` as pairs.
pub(super) fn pairs(text: &str) -> Result<Vec<(String, String)>> {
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
