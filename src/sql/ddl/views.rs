//! Views. The warehouse keeps a view's text, which is planned again whenever a statement names it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::config::{ConfigOptions, Dialect};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, TableType};
use headwater_base::quote::literal;
use headwater_base::{Error, Result};
use headwater_core::catalog::TableName;
use headwater_spec::{ViewColumn, ViewSchema};
use itertools::Itertools;

use super::new_table::is_kept;
use super::show_create::identifier;
use crate::plans::{columns, has_node, project};
use crate::provider::{Deferred, Lookups};
use crate::sql::parser::{self, CreateView, Ddl, IfExists, Statement};
use crate::sql::{Session, corrections, dml};

const MAX_DEPTH: usize = 32;

pub async fn create(session: &Session, statement: CreateView) -> Result<()> {
    let CreateView { creation, columns: names, comment, query } = statement;
    if is_kept(session, &creation).await? {
        return Ok(());
    }
    let (database, table) = session.resolve(&creation.name)?;
    let (name, catalog) = (TableName::new(&database, &table)?, &session.catalog);
    session.warehouse().catalog.require_database(&database).await?;
    let views = if creation.is_temporary { Vec::new() } else { vec![name.clone()] };
    let lookups = Arc::new(Lookups { views, ..Lookups::default() });
    let plan = lookups.during(plan_of(session, &session.context.state(), &query)).await?;
    let view = ViewSchema {
        columns: columns_of(&plan, names)?,
        query,
        database: session.current_database(),
        comment,
    };

    let own = catalog.session_tables_with(&database, &table);
    if let Some(own) = &own
        && own.table_type(&table).await? != Some(TableType::View)
    {
        return Err(Error::invalid(format!("{name} is a table: DROP TABLE first")));
    }
    // As in PostgreSQL, a view of what goes with the session goes with it too.
    let is_temporary = creation.is_temporary
        || own.is_some()
        || lookups.found_session_table.load(Ordering::Relaxed)
        || session.warehouse().resources.storage.is_read_only();
    if is_temporary {
        let provider = provider_of(&name, &view, plan)?;
        session.drop_own_table(&database, &table).await?;
        return catalog.register(&database, table, provider).map(drop);
    }
    session.make_way_for("CREATE VIEW")?;
    // It must mean something without this session's settings.
    open(session, &name, view.clone()).await?;
    let is_made = session
        .warehouse()
        .catalog
        .create_view(&name, view, creation.if_exists == IfExists::Replace)
        .await?;
    if is_made || creation.if_exists == IfExists::Keep {
        Ok(())
    } else {
        Err(Error::table_exists(name))
    }
}

pub async fn open(
    session: &Session,
    name: &TableName,
    view: ViewSchema,
) -> Result<Arc<dyn TableProvider>> {
    let outer = &Lookups::present().views;
    if outer.contains(name) {
        return Err(Error::invalid(format!("view {name} would read itself")));
    }
    if outer.len() >= MAX_DEPTH {
        return Err(Error::invalid(format!("views nest at most {MAX_DEPTH} deep")));
    }
    let views = outer.iter().chain([name]).cloned().collect();
    let mut state = session.context.state();
    let options = state.config_mut().options_mut();
    options.catalog.default_schema.clone_from(&view.database);
    (options.sql_parser.dialect, options.sql_parser.enable_ident_normalization) =
        (Dialect::Generic, true);
    let lookups = Arc::new(Lookups { views, is_stored: true, ..Lookups::default() });
    let plan = lookups.during(plan_of(session, &state, &view.query)).await;
    plan.and_then(|plan| provider_of(name, &view, plan))
        .map_err(|error| error.context(format_args!("view {name}")))
}

pub async fn comment(
    session: &Session,
    name: &TableReference,
    comment: Option<String>,
) -> Result<()> {
    let ((database, table), catalog) = (session.resolve(name)?, &session.warehouse().catalog);
    let name = TableName::new(&database, &table)?;
    let view = catalog.view(&name).await?.ok_or_else(|| Error::no_such_table(&name))?;
    catalog.create_view(&name, ViewSchema { comment, ..view }, true).await.map(drop)
}

pub async fn remove(session: &Session, name: &TableReference, if_exists: bool) -> Result<()> {
    let (database, table) = session.resolve(name)?;
    let is_table = || Err(Error::invalid(format!("{name} is a table: use DROP TABLE")));
    if let Some(own) = session.catalog.session_tables_with(&database, &table) {
        return match own.table_type(&table).await? {
            Some(TableType::View) => session.drop_own_table(&database, &table).await,
            _ => is_table(),
        };
    }
    session.make_way_for("DROP VIEW")?;
    let (stored, catalog) = (TableName::new(&database, &table)?, &session.warehouse().catalog);
    match stored.table == table && catalog.drop_view(&stored).await? {
        false if catalog.has_table(&stored).await? => is_table(),
        false if !if_exists => Err(Error::no_such_table(format_args!("{database}.{table}"))),
        _ => Ok(()),
    }
}

/// The query in a `CREATE VIEW`, or all of a text that is none.
pub fn query_of(definition: &str) -> String {
    let no_constant = |_| Err(Error::internal("a view's text is not planned here"));
    match parser::parse(definition, None, &ConfigOptions::default(), &no_constant) {
        Ok(Statement::Ddl(Ddl::CreateView(view))) => view.query,
        _ => definition.to_owned(),
    }
}

async fn plan_of(session: &Session, state: &SessionState, query: &str) -> Result<LogicalPlan> {
    let parsed =
        parser::parse(query, None, state.config_options(), &|expr| session.constant(expr))?;
    let refusal =
        || Error::invalid("a view takes a query that changes nothing and has no parameters");
    let Statement::DataFusion(query) = parsed else { return Err(refusal()) };
    let plan = corrections::with_result_names(dml::plan_query(state, query).await?)?;
    use LogicalPlan::{Analyze, Copy, Ddl, Dml, Explain, Statement as Other};
    let is_no_query = has_node(&plan, |node| {
        matches!(node, Analyze(_) | Copy(_) | Ddl(_) | Dml(_) | Explain(_) | Other(_))
    });
    if is_no_query || Deferred::has_effect_in(&plan) || !plan.get_parameter_names()?.is_empty() {
        return Err(refusal());
    }
    Ok(plan)
}

fn columns_of(plan: &LogicalPlan, names: Vec<String>) -> Result<Vec<ViewColumn>> {
    let own = plan.schema().fields().iter().map(|field| field.name().clone());
    if names.len() > own.len() {
        return Err(Error::invalid(format!(
            "the view names {} columns, but its query has {}",
            names.len(),
            own.len()
        )));
    }
    let names = names.iter().cloned().chain(own.skip(names.len())).collect_vec();
    if let Some(name) = names.iter().duplicates().next() {
        return Err(Error::invalid(format!(
            "the view has two columns '{name}': rename one with AS"
        )));
    }
    Ok(names
        .into_iter()
        .zip(sources_of(plan))
        .map(|(name, source)| ViewColumn { name, source })
        .collect())
}

/// For each column of a query, its name if it is passed on as it is, as by a `*`.
fn sources_of(plan: &LogicalPlan) -> Vec<Option<String>> {
    match (plan, &plan.inputs()[..]) {
        (
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::All(_)),
            [input],
        ) => sources_of(input),
        (LogicalPlan::Projection(last), _) => last
            .expr
            .iter()
            .map(|expr| {
                expr.try_as_col()
                    .map(|column| column.name.clone())
                    .filter(|name| !name.contains('('))
            })
            .collect(),
        _ => vec![None; plan.schema().fields().len()],
    }
}

/// Picks the view's columns from those that its query has now.
fn provider_of(
    name: &TableName,
    view: &ViewSchema,
    plan: LogicalPlan,
) -> Result<Arc<dyn TableProvider>> {
    let mut given = sources_of(&plan).into_iter().zip(columns(&plan)).collect_vec();
    let changed = |what: &str| {
        Error::invalid(format!("{what} has changed since it was made: CREATE OR REPLACE it"))
    };
    let mut pick = |column: &ViewColumn| {
        let position = given.iter().position(|(source, _)| *source == column.source);
        position
            .map(|at| given.remove(at).1)
            .ok_or_else(|| changed(&format!("its column '{}'", column.name)))
    };
    let values: Vec<Expr> = view.columns.iter().map(&mut pick).try_collect()?;
    if given.iter().any(|(source, _)| source.is_none()) {
        return Err(changed("the number of its query's columns"));
    }
    let is_renamed = values
        .iter()
        .zip(&view.columns)
        .any(|(value, column)| value.qualified_name().1 != column.name);
    let mut text = format!("CREATE VIEW {}", identifier(&name.table));
    if is_renamed {
        text += &format!(
            " ({})",
            view.columns.iter().map(|column| identifier(&column.name)).join(", ")
        );
    }
    text.extend(view.comment.as_ref().map(|comment| format!(" COMMENT {}", literal(comment))));
    let named =
        values.into_iter().zip(&view.columns).map(|(value, column)| value.alias(&column.name));
    let is_as_made =
        plan.schema().fields().iter().map(|f| f.name()).eq(view.columns.iter().map(|c| &c.name));
    let plan = if is_as_made && !is_renamed { plan } else { project(plan, named)? };
    Ok(Arc::new(ViewTable::new(plan, Some(format!("{text} AS {}", view.query)))))
}
