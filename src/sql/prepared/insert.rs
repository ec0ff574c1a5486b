//! The shortcut of `INSERT INTO t VALUES ($1, $2)`.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Cast, DmlStatement, Expr, LogicalPlan, WriteOp, lit};
use datafusion::sql::sqlparser::ast::{self, ConflictTarget, OnConflictAction, OnInsert};
use headwater_base::{ErrorKind, Result};
use headwater_core::operation::SmallInsert;
use headwater_spec::options::MergeEngine;
use headwater_spec::{DataField, TableSchema};
use itertools::Itertools;

use super::Executed;
use crate::exec::insert_small;
use crate::plans::provider_of;
use crate::provider::PaimonTable;
use crate::sql::corrections::{Names, assigned_constant, precise_cast};
use crate::sql::parser::position_of;
use crate::sql::{Parameter, Session};

pub struct Insert {
    table: PaimonTable,
    insert: SmallInsert,
    /// For each of the table's columns, what each row has there.
    cells: Vec<Vec<Cell>>,
    options: Arc<ConfigOptions>,
}

enum Cell {
    Constant(ScalarValue),
    /// A parameter, which may be under casts.
    Marker(Expr),
}

impl Insert {
    /// `conflict` is the statement's `ON CONFLICT`, which `write` was planned without.
    pub async fn of(
        session: &Session,
        write: &DmlStatement,
        conflict: Option<OnInsert>,
    ) -> Result<Option<Self>> {
        let Some(table) = provider_of::<PaimonTable>(&write.target) else { return Ok(None) };
        let LogicalPlan::Projection(columns) = write.input.as_ref() else { return Ok(None) };
        let LogicalPlan::Values(rows) = columns.input.as_ref() else { return Ok(None) };
        let options = Arc::clone(session.context.copied_config().options());
        let names = Names { folds_case: options.sql_parser.enable_ident_normalization };
        let is_plain = write.op == WriteOp::Insert(InsertOp::Append)
            && table.follows_latest()
            && table.clauses.partitions.is_none()
            && !table.table().holds_lock()
            && conflict.is_none_or(|conflict| {
                rows.values.len() == 1 && replaces_row(&conflict, table.table().schema(), names)
            });
        let column = |(value, field): (&Expr, &DataField)| {
            let value = value.clone().unalias();
            let at = value.try_as_col().and_then(|own| rows.schema.maybe_index_of_column(own));
            let cell =
                |row: &Vec<Expr>| Cell::of(at.map_or(&value, |at| &row[at]), field, &options);
            rows.values.iter().map(cell).collect::<Option<Vec<_>>>()
        };
        let cells = columns.expr.iter().zip(table.fields()).map(column).collect::<Option<_>>();
        let Some(cells) = cells.filter(|_| is_plain) else { return Ok(None) };
        let insert = SmallInsert::new(session.warehouse(), table.table()).await?;
        Ok(insert.map(|insert| Self { table: table.clone(), insert, cells, options }))
    }

    /// `None` if the statement has to be planned.
    pub async fn run(&self, values: &[Parameter]) -> Result<Option<Executed>> {
        let column = |(cells, field): (&Vec<Cell>, &DataField)| {
            let value = |cell: &Cell| match cell {
                Cell::Constant(constant) => Some(constant.clone()),
                Cell::Marker(marker) => {
                    assigned_constant(&filled(marker, values)?, field, &self.options)?.ok()
                }
            };
            ScalarValue::iter_to_array(cells.iter().map(value).collect::<Option<Vec<_>>>()?).ok()
        };
        let columns = self.cells.iter().zip(self.table.fields()).map(column);
        let Some(columns) = columns.collect::<Option<Vec<ArrayRef>>>() else { return Ok(None) };
        let transaction = match self.table.in_transaction().await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        let transaction = transaction.as_ref().map(|(open, used)| (open, used));
        let count = columns.first().map_or(0, |column| column.len()) as u64;
        let is_stored = insert_small(&self.insert, &columns, transaction).await?;
        Ok(is_stored.then_some(Executed::Counted("INSERT", count)))
    }
}

impl Cell {
    fn of(value: &Expr, column: &DataField, options: &ConfigOptions) -> Option<Self> {
        let mut casts = std::iter::successors(Some(value), |value| match value {
            Expr::Cast(cast) => Some(&cast.expr),
            _ => None,
        });
        match casts.any(|inner| matches!(inner, Expr::Placeholder(_))) {
            true => Some(Self::Marker(value.clone())),
            false => assigned_constant(value, column, options)?.ok().map(Self::Constant),
        }
    }
}

/// The same expression with its parameter's value, unless that is nested.
fn filled(marker: &Expr, values: &[Parameter]) -> Option<Expr> {
    match marker {
        Expr::Cast(Cast { expr, field }) => {
            Some(Expr::Cast(Cast::new_from_field(filled(expr, values)?.into(), Arc::clone(field))))
        }
        Expr::Placeholder(marker) => match values.get(position_of(&marker.id).ok()??)? {
            Parameter::Value(value) => Some(lit(value.clone())),
            Parameter::Cast(Some(text), to) if to.is_temporal() => {
                Some(precise_cast(lit(text), to.clone()))
            }
            _ => None,
        },
        _ => None,
    }
}

/// Whether `ON CONFLICT` only says what a plain insert does: that the new row takes the old one's place.
fn replaces_row(conflict: &OnInsert, table: &TableSchema, names: Names) -> bool {
    let OnInsert::OnConflict(ast::OnConflict {
        conflict_target: Some(ConflictTarget::Columns(key)),
        action: OnConflictAction::DoUpdate(ast::DoUpdate { assignments, selection: None }),
    }) = conflict
    else {
        return false;
    };
    let replaced = |assignment: &ast::Assignment| match (&assignment.target, &assignment.value) {
        (ast::AssignmentTarget::ColumnName(column), ast::Expr::CompoundIdentifier(parts))
            if let ([column], [rows, source]) = (&column.0[..], &parts[..]) =>
        {
            let column = names.of(column.as_ident()?);
            (names.of(rows) == "excluded" && names.of(source) == column).then_some(column)
        }
        _ => None,
    };
    let Some(set) = assignments.iter().map(replaced).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let is_covered = |name| set.contains(name) || table.primary_keys.contains(name);
    table.options.merge_engine().is_ok_and(|engine| engine == MergeEngine::Deduplicate)
        && table.options.get("sequence.field").is_none()
        && key.iter().map(|name| names.of(name)).sorted().eq(table
            .primary_keys
            .iter()
            .cloned()
            .sorted())
        && table.fields.iter().all(|field| is_covered(&field.name))
}
