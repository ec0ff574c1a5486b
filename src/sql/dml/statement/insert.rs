//! `INSERT`: which of the query's columns fills which of the table's, and what fills the others.

use std::sync::Arc;

use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, Projection, Values, lit,
};
use datafusion::sql::sqlparser::ast::{
    self, OnConflictAction, OnInsert, SetExpr, SqliteOnConflict,
};
use headwater_base::{Error, Result};
use headwater_ingest::find_name;
use headwater_spec::options::MergeEngine;
use itertools::Itertools;

use super::assignments::{fit_dictionary, is_default, is_row_constructor};
use super::from_file::{in_table_order, names_file, takes_whole_file};
use super::partitions::Fixed;
use super::target::{Target, relation};
use super::{Planning, parsed, refuse};
use crate::plans::{map_parts, project};
use crate::sql::parser::is_by_name;

impl Planning<'_> {
    pub(super) async fn insert(&self, mut insert: ast::Insert) -> Result<LogicalPlan> {
        let name = match &insert.table {
            ast::TableObject::TableName(name) if !self.is_plain(&insert) => name.clone(),
            _ => return self.plan(ast::Statement::Insert(insert)).await,
        };
        let alias = insert.table_alias.take().map(|alias| alias.alias);
        let mut target = self.target(relation(name, alias)).await?;
        let (conflict, returning) =
            (take_conflict(&mut insert)?, target.returning(insert.returning.take(), &[]));
        let mut fixed = Vec::new();
        if let Some(terms) = insert.partitioned.take() {
            let clause;
            (fixed, clause) = self.partition_clause(target.table("PARTITION")?, &terms)?;
            target.clauses.partitions = Some(clause);
        }
        let DmlStatement { op, input, .. } = self.rows(insert, &target, &fixed).await?;
        let rows = Arc::unwrap_or_clone(input);

        let has_key = target.table("").is_ok_and(|table| table.schema().has_primary_key());
        match conflict {
            // Without a key nothing conflicts.
            Some(ast::OnConflict {
                conflict_target: None,
                action: OnConflictAction::DoNothing,
            }) if !has_key => {}
            Some(conflict) => return self.upsert(target, rows, conflict, returning).await,
            None if has_key && returning.is_some() => check_rows_are_stored(&target)?,
            None => {}
        }
        self.finish(target, op, rows, returning).await
    }

    /// Whether DataFusion plans it rightly. It would give a `VALUES` in a subquery the target's
    /// types too, where 1.5 becomes 1.
    fn is_plain(&self, insert: &ast::Insert) -> bool {
        let Some(query) = &insert.source else { return false };
        let has_clause = insert.on.is_some()
            || insert.returning.is_some()
            || insert.partitioned.is_some()
            || insert.table_alias.is_some()
            || ignores(insert)
            || insert.columns.iter().any(is_by_name);
        let is_plain_source = match query.body.as_ref() {
            SetExpr::Values(values) => {
                let mut cells = values.rows.iter().flat_map(|row| &row.content);
                !cells.any(|cell| is_default(cell) || is_row_constructor(cell))
            }
            _ => !query.to_string().contains("VALUES") && !names_file(query),
        };
        !has_clause && is_plain_source && self.with.is_none() && self.label.is_none()
    }

    /// The plan of the `INSERT` without its other clauses.
    async fn rows(
        &self,
        mut insert: ast::Insert,
        target: &Target,
        fixed: &[Fixed],
    ) -> Result<DmlStatement> {
        let (is_whole_file, listed) =
            (takes_whole_file(&insert), std::mem::take(&mut insert.columns));
        let mut query = match insert.source.take() {
            Some(query) => query,
            None => parsed(&format!(
                "VALUES ({})",
                target.columns().iter().map(|_| "DEFAULT").join(", ")
            ))?,
        };
        let by_name = listed.iter().any(is_by_name);
        let parts = listed.iter().map(|name| name.0.iter().exactly_one().ok()?.as_ident());
        let names = parts.map(|name| Some(self.names().of(name?))).collect::<Option<Vec<_>>>();
        let names = names
            .ok_or_else(|| Error::unsupported("INSERT lists whole columns, by their bare names"))?;

        let (columns, mut planned);
        if let (SetExpr::Values(values), false) = (query.body.as_mut(), by_name) {
            columns = by_position(
                names,
                values.rows.first().map_or(0, |row| row.content.len()),
                target,
                fixed,
            )?;
            let defaults = take_defaults(values);
            let cells = values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(&columns));
            cells.for_each(|(cell, column)| fit_dictionary(cell, column, target));
            query.with = query.with.or(self.with.clone());
            planned = self.plan_insert(insert, &columns, query).await?;
            planned.input = with_defaults(planned.input, &defaults, &columns, target)?;
        } else {
            let rows = self.query(query).await?;
            let mut given = rows.schema().columns();
            columns = match by_name {
                _ if given.is_empty() => {
                    return Err(Error::invalid(
                        "the query has no columns to insert. Is its file empty?",
                    ));
                }
                true => given.iter().map(|column| named(&column.name, target)).try_collect()?,
                false => by_position(names, given.len(), target, fixed)?,
            };
            if is_whole_file {
                given = in_table_order(given, &columns)?;
            }
            // It is planned with a row of NULLs, and the query then takes their place.
            let nulls =
                (0..given.len()).map(|position| format!("NULL AS \"{position}\"")).join(", ");
            planned =
                self.plan_insert(insert, &columns, parsed(&format!("SELECT {nulls}"))?).await?;
            let from_rows = |expr: Expr| {
                let column = expr
                    .try_as_col()
                    .and_then(|column| given.get(column.name.parse::<usize>().ok()?));
                Ok(column.map_or(expr, |column| column.clone().into()))
            };
            let values: Vec<_> = planned
                .input
                .expressions()
                .into_iter()
                .map(|expr| map_parts(expr, from_rows))
                .try_collect()?;
            planned.input = LogicalPlanBuilder::from(rows).project(values)?.build()?.into();
        }

        let LogicalPlan::Projection(Projection { mut expr, input, .. }) =
            Arc::unwrap_or_clone(planned.input)
        else {
            return Err(Error::internal("an INSERT does not end in its table's columns"));
        };
        for (value, name) in
            expr.iter_mut().zip(target.columns()).filter(|(_, name)| !columns.contains(name))
        {
            if let Some((_, constant)) = fixed.iter().find(|(field, _)| field.name == name) {
                *value = lit(constant.clone()).alias(name);
            }
        }
        Ok(DmlStatement { input: project(input, expr)?.into(), ..planned })
    }

    async fn plan_insert(
        &self,
        insert: ast::Insert,
        columns: &[String],
        query: Box<ast::Query>,
    ) -> Result<DmlStatement> {
        let columns = columns.iter().map(|name| ast::Ident::with_quote('"', name).into()).collect();
        match self
            .plan(ast::Statement::Insert(ast::Insert { columns, source: Some(query), ..insert }))
            .await?
        {
            LogicalPlan::Dml(planned) => Ok(planned),
            _ => Err(Error::internal("an INSERT is no DML statement")),
        }
    }
}

fn ignores(insert: &ast::Insert) -> bool {
    insert.ignore || insert.or == Some(SqliteOnConflict::Ignore)
}

fn take_conflict(insert: &mut ast::Insert) -> Result<Option<ast::OnConflict>> {
    let conflict = match insert.on.take() {
        Some(OnInsert::OnConflict(conflict)) => conflict,
        Some(_) => {
            return Err(Error::unsupported(
                "ON DUPLICATE KEY is not supported: use ON CONFLICT DO UPDATE SET c = excluded.c",
            ));
        }
        None if ignores(insert) => {
            (insert.ignore, insert.or) = (false, None);
            ast::OnConflict { conflict_target: None, action: OnConflictAction::DoNothing }
        }
        None => return Ok(None),
    };
    refuse(
        insert.overwrite || insert.replace_into || insert.or.is_some(),
        "ON CONFLICT with OVERWRITE or REPLACE",
    )?;
    Ok(Some(conflict))
}

/// Refuses to return rows that the table may merge into others, or pass over.
fn check_rows_are_stored(target: &Target) -> Result<()> {
    let table = target.table("RETURNING")?;
    let options = table.options();
    let decides_itself =
        ["sequence.field", "rowkind.field"].iter().any(|key| options.get(key).is_some());
    if options.merge_engine()? == MergeEngine::Deduplicate && !decides_itself {
        return Ok(());
    }
    Err(table.context(Error::unsupported(
        "it merges the rows of a key, so INSERT … RETURNING would not show what it then holds: add \
         ON CONFLICT, or SELECT afterwards",
    )))
}

/// The columns that `width` values fill. The rows may leave out those that `PARTITION` fixes.
fn by_position(
    listed: Vec<String>,
    width: usize,
    target: &Target,
    fixed: &[Fixed],
) -> Result<Vec<String>> {
    let mut columns = listed;
    if columns.is_empty() {
        columns = target.columns();
        if width != columns.len() {
            columns.retain(|name| fixed.iter().all(|(field, _)| field.name != *name));
        }
    }
    if width != columns.len() {
        let (count, names) = (columns.len(), columns.join(", "));
        return Err(Error::invalid(format!(
            "Column count doesn't match: the rows have {width} value(s), for {count} column(s) ({names})"
        )));
    }
    Ok(columns)
}

fn named(name: &str, target: &Target) -> Result<String> {
    let mut columns = target.columns();
    match find_name(name, &columns) {
        Some(position) => Ok(columns.swap_remove(position)),
        None => target.field(name).map(|field| field.name().clone()),
    }
}

/// Leaves NULL for each `DEFAULT`, and returns their rows and columns.
fn take_defaults(values: &mut ast::Values) -> Vec<(usize, usize)> {
    let mut places = Vec::new();
    for (row, cells) in values.rows.iter_mut().enumerate() {
        for (column, cell) in
            cells.content.iter_mut().enumerate().filter(|(_, cell)| is_default(cell))
        {
            *cell = ast::Expr::value(ast::Value::Null);
            places.push((row, column));
        }
    }
    places
}

fn with_defaults(
    rows: Arc<LogicalPlan>,
    places: &[(usize, usize)],
    columns: &[String],
    target: &Target,
) -> Result<Arc<LogicalPlan>> {
    if places.is_empty() {
        return Ok(rows);
    }
    let [LogicalPlan::Values(Values { schema, values })] = rows.inputs()[..] else {
        return Err(Error::unsupported(
            "DEFAULT goes only in a bare VALUES: leave out its ORDER BY or LIMIT",
        ));
    };
    let (schema, mut values) = (Arc::clone(schema), values.clone());
    for &(row, column) in places {
        values[row][column] = target.default_value(&target.field(&columns[column])?);
    }
    Ok(project(LogicalPlan::Values(Values { schema, values }), rows.expressions())?.into())
}
