//! `COPY t FROM 'file'`, as an `INSERT` of all that the file has.

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use headwater_base::quote::{literal, quoted as quoted_name};
use headwater_base::{Error, Result};
use headwater_ingest::{Format, find_name};
use itertools::Itertools;

use super::{plan_query, plan_statement};
use crate::sql::Session;
use crate::sql::parser::{CopyFrom, generated, quoted};

pub async fn plan_copy(
    session: &Session,
    state: &SessionState,
    copy: CopyFrom,
) -> Result<LogicalPlan> {
    let CopyFrom { table, columns, path, mut options } = copy;
    let mut take = |name: &str| {
        let position = options.iter().position(|(own, _)| own == name)?;
        Some(options.remove(position).1.to_lowercase())
    };
    let (format, header) = (take("format"), take("header").or_else(|| take("has_header")));
    let function = match (format.as_deref(), Format::of_file(&path)) {
        (Some(name @ ("csv" | "json" | "parquet")), _) => name,
        (Some(other), _) => {
            return Err(Error::unsupported(format!(
                "COPY reads the FORMAT csv, json or parquet, not {other}"
            )));
        }
        (None, Some(format)) if format == Format::JSON => "json",
        (None, Some(format)) if format == Format::PARQUET => "parquet",
        (None, _) => "csv",
    };
    let pair =
        |(name, value): &(String, String)| format!(", {}, {}", literal(name), literal(value));
    let arguments = literal(&path) + &options.iter().map(pair).join("");
    let rows = |more: &str| format!("SELECT * FROM read_{function}({arguments}{more})");
    let rows = match header.as_deref() {
        _ if function != "csv" => rows(""),
        Some("true" | "on" | "1" | "match") => rows(", 'header', true"),
        Some("false" | "off" | "0") => rows(", 'header', false"),
        Some(other) => {
            return Err(Error::invalid(format!("HEADER cannot be '{other}': write true or false")));
        }
        None => {
            let target = session.context.table_provider(table.clone()).await?.schema();
            let names = target.fields().iter().map(|field| field.name().as_str()).collect_vec();
            let has_header =
                has_header(state, &rows(""), &names).await.map_err(|error| error.context(&path))?;
            rows(if has_header { "" } else { ", 'header', false" })
        }
    };
    let list = (!columns.is_empty())
        .then(|| format!("({})", columns.iter().map(|c| quoted_name(c)).join(", ")));
    let insert = format!("INSERT INTO {} {} {rows}", quoted(&table), list.unwrap_or_default());
    plan_statement(session, state, generated(&insert)?, Some("COPY")).await
}

/// PostgreSQL expects none and DuckDB guesses. It is one if it has the table's names.
async fn has_header(state: &SessionState, rows: &str, columns: &[&str]) -> Result<bool> {
    // Values need not make good names. Any other fault is met again.
    let Ok(plan) = plan_query(state, generated(rows)?).await else { return Ok(false) };
    let known =
        plan.schema().fields().iter().map(|field| find_name(field.name(), columns).is_some());
    match known.dedup().at_most_one() {
        Ok(all) => Ok(all.unwrap_or(false)),
        Err(_) => Err(Error::invalid(
            "its first line has only some of the table's names, so it may be a header or a row: \
             add (HEADER true) or (HEADER false)",
        )),
    }
}
