//! `table_at('t', 3)`, which is time travel for a parser that lacks the clauses.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, TableFactor, TableVersion};
use headwater_base::{Error, Result};
use headwater_core::table::{Table, Version};

use super::named_arguments::misuse;
use super::time_travel::{travel, version_of};
use super::{NamedArguments, PaimonTable, SessionCatalog, block_on};

const TABLE_AT: &str = "table_at";
const PARAMETERS: [&str; 2] = ["table", "version"];

pub fn register_table_at(context: &SessionContext, catalog: &SessionCatalog) -> Result<()> {
    context.register_udtf(TABLE_AT, Arc::new(TableAt(catalog.clone())));
    context.register_relation_planner(Arc::new(VersionClauses))?;
    let named = NamedArguments(vec![(TABLE_AT, PARAMETERS.to_vec())]);
    Ok(context.register_relation_planner(Arc::new(named))?)
}

/// Where another parser reads the clause, DataFusion's planner would pass over it.
#[derive(Debug)]
struct VersionClauses;

impl RelationPlanner for VersionClauses {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        if let TableFactor::Table { name, alias, args, version, .. } = &mut relation
            && let Some(version) = version.take()
        {
            let version = match version {
                TableVersion::VersionAsOf(version) => version,
                TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => {
                    ast::Expr::Cast {
                        kind: ast::CastKind::Cast,
                        expr: time.into(),
                        data_type: ast::DataType::Timestamp(None, ast::TimezoneInfo::WithTimeZone),
                        array: false,
                        format: None,
                    }
                }
                other => {
                    return Err(Error::unsupported(format!(
                        "{other} is not supported: use {TABLE_AT}(…)"
                    ))
                    .into());
                }
            };
            let table = context.object_name_to_table_reference(std::mem::replace(
                name,
                ast::Ident::new(TABLE_AT).into(),
            ))?;
            let name = ast::Ident::with_quote('"', table.table());
            alias.get_or_insert(ast::TableAlias {
                explicit: true,
                name,
                columns: Vec::new(),
                at: None,
            });
            let arguments = [
                ast::Expr::value(ast::Value::SingleQuotedString(table.to_quoted_string())),
                version,
            ];
            let arguments = arguments.map(|value| FunctionArg::Unnamed(value.into()));
            *args = Some(ast::TableFunctionArgs { args: arguments.into(), settings: None });
        }
        Ok(RelationPlanning::Original(relation.into()))
    }
}

#[derive(Debug)]
struct TableAt(SessionCatalog);

impl TableFunctionImpl for TableAt {
    fn call_with_args(&self, call: TableFunctionArgs) -> DataFusionResult<Arc<dyn TableProvider>> {
        let wrong = || {
            let wanted = "give a name in quotes, and a snapshot's id, a tag or a time";
            misuse(TABLE_AT, &PARAMETERS, wanted)
        };
        let [Expr::Literal(name, _), Expr::Literal(value, _)] = call.exprs() else {
            return Err(wrong().into());
        };
        let options = call.session().config_options();
        let zone = options.execution.time_zone.as_deref().unwrap_or("UTC");
        let name = name.try_as_str().flatten().ok_or_else(wrong)?.to_owned();
        let version =
            version_of(value, value.data_type().is_temporal(), zone)?.ok_or_else(wrong)?;
        // A tag may be named after a day, so text is a time only if no tag has it.
        let time = value.try_as_str().and_then(|_| version_of(value, true, zone).ok().flatten());
        let (catalog, database) = (self.0.clone(), options.catalog.default_schema.clone());
        Ok(block_on(async move {
            let table = catalog.table_named(&database, &name).await?;
            let version = match (version, time) {
                (Version::Tag(tag), Some(time))
                    if tag.contains('-') && !has_tag(&table, &tag).await? =>
                {
                    time
                }
                (version, _) => version,
            };
            Result::<_, Error>::Ok(Arc::new(PaimonTable::fixed(travel(&table, version).await?)) as _)
        })?)
    }
}

async fn has_tag(table: &Table, name: &str) -> Result<bool> {
    Ok(table.tags().list().await?.iter().any(|tag| tag.name == name))
}
