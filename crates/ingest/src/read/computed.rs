//! `--computed-column`: derives a column from the others by a SQL expression.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{concat, nullif};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::prelude::SessionContext;
use headwater_base::{Error, Result};
use headwater_spec::batch_of;
use itertools::Itertools;

use super::columns::{Typed, null_kind};
use crate::convert::{BadCell, Converter, Mismatch, Notation};
use crate::rows::{Cell, Kind, Rows, Values};
use crate::schema::{Column, Target, ValueType};
use crate::{Problem, column_name};

pub struct Computed {
    /// The position of its column in the target.
    column: usize,
    sql: String,
    expression: Arc<dyn PhysicalExpr>,
    /// The target's columns, as they were when it was planned.
    schema: SchemaRef,
}

/// Plans each expression. A target that evolves gets the columns for them that it lacks.
pub fn plan(target: &mut Target) -> Result<Vec<Computed>> {
    let options = target.options.clone();
    let plan_one = |(name, sql): &(String, String)| {
        let refuse =
            |reason: &str| Error::invalid(format!("--computed-column {name}={sql}: {reason}"));
        let schema = Schema::new(target.columns.iter().map(Column::field).collect_vec()).into();
        let expression = compile(sql, &schema).map_err(|error| refuse(&error.strip_backtrace()))?;
        let column = match target.position(name) {
            Some(column) => column,
            None if target.evolves() => {
                let value_type = ValueType::holding(&expression.data_type(&schema)?);
                target.columns.push(Column::new(column_name(name), value_type));
                target.columns.len() - 1
            }
            None => return Err(refuse("the table has no such column. --evolve-schema adds it")),
        };
        if collect_columns(&expression).iter().any(|used| used.index() == column) {
            return Err(refuse("a column cannot be derived from itself"));
        }
        Ok(Computed { column, sql: sql.clone(), expression, schema })
    };
    options.computed_column.iter().map(plan_one).collect()
}

fn compile(sql: &str, schema: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>, DataFusionError> {
    let (context, schema) = (SessionContext::new(), DFSchema::try_from(schema.clone())?);
    let known =
        SimplifyContext::builder().with_schema(Arc::new(schema.clone())).with_current_time();
    let simplifier = ExprSimplifier::new(known.build());
    let expression = simplifier.coerce(context.parse_sql_expr(sql, &schema)?, &schema)?;
    // Some functions, such as `coalesce` and `now`, exist only as what they simplify to. The rest
    // stays as it is, since simplifying drops the cast from `CAST(price AS INT) = 7`.
    let expression = expression.transform_up(|expr| match expr {
        Expr::ScalarFunction(_) => simplifier.simplify(expr).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    })?;
    context.create_physical_expr(expression.data, &schema)
}

/// Fills in the computed columns, in order, so that each can use those before it.
pub fn fill(
    computed: &[Computed],
    columns: &mut [Option<Typed>],
    target: &Target,
    rows: &mut Rows,
) -> Result<()> {
    for each in computed {
        each.check_operands(columns, target, rows);
        let (array, mut bad_cells) = each.evaluate(&each.operands(columns, rows.len())?)?;
        let converter = Converter { notation: Notation::default(), drops_unknown: false };
        let column = &target.columns[each.column];
        let converted = converter.convert(&Values::Array(array), &column.value_type);
        let flag = || format!("--computed-column {}={}", column.name, each.sql);
        let converted = converted.map_err(|error| error.context(flag()))?;
        bad_cells.extend(converted.bad_cells);
        let (mut array, mut kinds) = (converted.array, Vec::new());
        if let Some(unchanged) = each.unchanged(columns, rows.len()) {
            array = nullif(&array, &unchanged)?;
            let kind = |is_unchanged| if is_unchanged { Kind::Unchanged } else { Kind::Text };
            kinds = unchanged.values().iter().map(kind).collect();
        }
        columns[each.column] = Some(Typed { array, bad_cells, kinds });
    }
    Ok(())
}

impl Computed {
    /// The table fills in defaults, so the expression would see NULL where the row gets a value.
    fn check_operands(&self, columns: &[Option<Typed>], target: &Target, rows: &mut Rows) {
        for used in collect_columns(&self.expression) {
            let (column, typed) = (&target.columns[used.index()], columns[used.index()].as_ref());
            let takes_default =
                |row: &usize| column.has_default && null_kind(typed, *row) == Some(Kind::Absent);
            for row in (0..rows.len()).filter(takes_default) {
                let reason = "the row lacks it, and --computed-column cannot use its default";
                rows.refuse(row, || Problem::of_column(&column.name, reason));
            }
        }
    }

    fn operands(&self, columns: &[Option<Typed>], length: usize) -> Result<RecordBatch> {
        let arrays = self.schema.fields().iter().zip(columns).map(|(field, typed)| match typed {
            Some(typed) => typed.array.clone(),
            None => new_null_array(field.data_type(), length),
        });
        batch_of(self.schema.clone(), arrays.collect(), length)
    }

    /// The values, and the rows for which the expression fails.
    fn evaluate(&self, batch: &RecordBatch) -> Result<(ArrayRef, Vec<BadCell>)> {
        let run =
            |batch: &RecordBatch| self.expression.evaluate(batch)?.into_array(batch.num_rows());
        if let Ok(array) = run(batch) {
            return Ok((array, Vec::new()));
        }
        // DataFusion does not say which row failed, so each is tried alone.
        let null = new_null_array(&self.expression.data_type(&self.schema)?, 1);
        let mut bad_cells = Vec::new();
        let value = |row| {
            run(&batch.slice(row, 1)).unwrap_or_else(|error| {
                let mismatch = Mismatch::other(format!("fails: {}", error.strip_backtrace()));
                bad_cells.push(BadCell::new(row, &Cell::new(Kind::Text, &self.sql), mismatch));
                null.clone()
            })
        };
        let values = (0..batch.num_rows()).map(value).collect_vec();
        Ok((concat(&values.iter().map(AsRef::as_ref).collect_vec())?, bad_cells))
    }

    /// The rows that withhold an operand, and so must keep the stored result.
    fn unchanged(&self, columns: &[Option<Typed>], length: usize) -> Option<BooleanArray> {
        let used = collect_columns(&self.expression);
        let kinds = used.iter().filter_map(|used| Some(&columns[used.index()].as_ref()?.kinds));
        let operands = kinds.filter(|kinds| kinds.contains(&Kind::Unchanged)).collect_vec();
        let withholds = |row: usize| operands.iter().any(|kinds| kinds[row] == Kind::Unchanged);
        (!operands.is_empty()).then(|| (0..length).map(withholds).collect())
    }
}
