//! The table that a statement writes, and the statement's plan around it.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, Projection, TableType, WriteOp, cast, lit,
};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{self, TableFactor};
use headwater_base::{Error, Result, Subject};
use headwater_core::table::Table;
use itertools::Itertools;

use super::{Planning, refuse};
use crate::provider::{PaimonTable, WriteClauses};

pub struct Target {
    /// What its columns are qualified by: its alias, or else its name.
    pub qualifier: TableReference,
    pub provider: Arc<dyn TableProvider>,
    /// As `FROM` would have it.
    pub relation: ast::TableWithJoins,
    pub clauses: WriteClauses,
}

/// The items of `RETURNING`, and the tables that they can name.
pub struct Returning(pub Vec<ast::SelectItem>, pub Vec<ast::TableWithJoins>);

pub fn relation(name: ast::ObjectName, alias: Option<ast::Ident>) -> TableFactor {
    TableFactor::Table {
        name,
        alias: alias.map(|name| ast::TableAlias {
            explicit: true,
            name,
            columns: Vec::new(),
            at: None,
        }),
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

pub fn alone(relation: TableFactor) -> ast::TableWithJoins {
    ast::TableWithJoins { relation, joins: Vec::new() }
}

impl Planning<'_> {
    pub(super) async fn target(&self, given: TableFactor) -> Result<Target> {
        let TableFactor::Table { name, alias, .. } = &given else {
            return Err(Error::invalid(format!("{given} cannot be written: name a table")));
        };
        let alias = alias.as_ref().map(|alias| alias.name.clone());
        let plain = relation(name.clone(), alias.clone());
        refuse(
            plain.to_string().replace(" AS ", " ") != given.to_string().replace(" AS ", " "),
            "a clause after the table to write",
        )?;
        let (names, mut ctes) = (self.names(), self.with.iter().flat_map(|with| &with.cte_tables));
        let name = object_name_to_table_reference(name.clone(), names.folds_case)?;
        if ctes.any(|query| name == TableReference::bare(names.of(&query.alias.name))) {
            return Err(Error::invalid(format!(
                "{name} is both the table to write and a query of WITH: rename the query"
            )));
        }
        let Some(provider) = self.state.schema_for_ref(name.clone())?.table(name.table()).await?
        else {
            let defaults = &self.state.config_options().catalog;
            let database = name.schema().unwrap_or(&defaults.default_schema);
            return Err(Error::no_such_table(format_args!("{database}.{}", name.table())));
        };
        if provider.table_type() == TableType::View {
            return Err(Error::invalid(format!(
                "{name} is a view, and only a table can be written"
            )));
        }
        Ok(Target {
            qualifier: alias.map_or(name, |alias| TableReference::bare(names.of(&alias))),
            provider,
            relation: alone(plain),
            clauses: WriteClauses { statement: self.label, ..WriteClauses::default() },
        })
    }

    /// With `RETURNING`, the plan is a projection of the write, which has the columns of `FROM`.
    pub(super) async fn finish(
        &self,
        mut target: Target,
        op: WriteOp,
        input: LogicalPlan,
        returning: Option<Returning>,
    ) -> Result<LogicalPlan> {
        if returning.is_some() {
            target.table("RETURNING")?;
            target.clauses.returns_rows = true;
        }
        let provider = match target.provider.downcast_ref::<PaimonTable>() {
            Some(own) => Arc::new(own.with_clauses(target.clauses)),
            None => target.provider,
        };
        let mut write =
            DmlStatement::new(target.qualifier, provider_as_source(provider), op, input.into());
        let Some(Returning(items, from)) = returning else { return Ok(LogicalPlan::Dml(write)) };
        let Projection { expr, input, schema, .. } = self.select(items, from, None).await?;
        write.output_schema = Arc::clone(input.schema());
        let write = Arc::new(LogicalPlan::Dml(write));
        Ok(LogicalPlan::Projection(Projection::try_new_with_schema(expr, write, schema)?))
    }
}

impl Target {
    /// Refuses a `clause` that only a Paimon table can carry out.
    pub fn table(&self, clause: &str) -> Result<&Table> {
        let refusal = || {
            Error::unsupported(format!(
                "{clause} needs a Paimon table, and {} is none",
                self.qualifier
            ))
        };
        self.provider.downcast_ref().map(PaimonTable::table).ok_or_else(refusal)
    }

    pub fn columns(&self) -> Vec<String> {
        self.provider.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    pub fn field(&self, name: &str) -> Result<FieldRef> {
        self.provider.schema().fields().find(name).map(|(_, field)| Arc::clone(field)).ok_or_else(
            || {
                let (table, known) = (&self.qualifier, self.columns().iter().join(", "));
                Error::not_found(
                    Subject::Column,
                    name,
                    format!("{table} has no column '{name}': it has {known}"),
                )
            },
        )
    }

    pub fn column(&self, name: &str) -> Expr {
        Expr::Column(Column::new(Some(self.qualifier.clone()), name))
    }

    /// What `DEFAULT` stands for.
    pub fn default_value(&self, field: &FieldRef) -> Expr {
        let value = self.provider.get_column_default(field.name()).cloned();
        cast(value.unwrap_or_else(|| lit(ScalarValue::Null)), field.data_type().clone())
    }

    pub fn returning(
        &self,
        items: Option<Vec<ast::SelectItem>>,
        others: &[ast::TableWithJoins],
    ) -> Option<Returning> {
        items.map(|items| Returning(items, [std::slice::from_ref(&self.relation), others].concat()))
    }
}
