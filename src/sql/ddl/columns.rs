//! What a definition says of a column beyond its type: its `DEFAULT`, and its `CHECK` constraints.

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use headwater_base::{Error, Result};
use headwater_core::write::check_column;
use headwater_spec::{ColumnPath, DataField, Datum, SchemaChange, TableSchema, TypeKind};
use itertools::Itertools;

use crate::sql::Session;
use crate::sql::corrections::assigned_constant;
use crate::sql::expressions::syntax_of;
use crate::sql::parser::{Check, columns_in};
use crate::sql::session::{is_immutable, planned};

/// A constant is stored where Java finds it. Anything else stays SQL, in an option of ours.
pub fn set_default(
    session: &Session,
    path: ColumnPath,
    field: &DataField,
    sql: String,
) -> Result<SchemaChange> {
    let state = session.context.state();
    let in_column = |error: Error| error.context(format_args!("the DEFAULT of column '{path}'"));
    let syntax = syntax_of(&state, &sql).map_err(in_column)?;
    if is_immutable(&planned(&state, syntax.clone(), &DFSchema::empty()).map_err(in_column)?) {
        let value = session.constant(syntax)?;
        if value.is_null() || !field.kind().is_nested() {
            return Ok(SchemaChange::SetDefault(path, constant_text(session, field, value)?));
        }
    }
    match &path.0[..] {
        [column] => Ok(SchemaChange::SetDefaultExpression(column.clone(), sql)),
        _ => Err(in_column(Error::unsupported("a field of a row takes only a plain constant"))),
    }
}

/// The text that Java casts to the column's type.
fn constant_text(
    session: &Session,
    field: &DataField,
    mut value: ScalarValue,
) -> Result<Option<String>> {
    if value.is_null() {
        return check_column(field, &value.to_array()?).map(|_| None);
    }
    let options = session.context.copied_config();
    if let Some(stored) =
        assigned_constant(&Expr::Literal(value.clone(), None), field, options.options())
    {
        value =
            stored.map_err(|error| Error::from(error).in_column(&field.name).into_constraint())?;
    }
    let value = Datum::at(&check_column(field, &value.to_array()?)?, 0)?;
    let not_text =
        |_| Error::unsupported(format!("the DEFAULT of column '{}' must be text", field.name));
    Ok(Some(match (field.kind(), value.as_bytes()) {
        (_, Some(bytes)) => format!("'{}'", str::from_utf8(bytes).map_err(not_text)?),
        (TypeKind::Timestamp { .. }, _) => {
            value.display(field.kind())?.replace('T', " ").replace('Z', "")
        }
        (kind, None) => value.display(kind)?.replace("inf", "Infinity"),
    }))
}

/// One without a name gets PostgreSQL's, such as `orders_total_check`.
pub fn add_check(
    table: &str,
    schema: &TableSchema,
    Check { name, sql }: Check,
) -> Result<SchemaChange> {
    let is_free = |name: &String| schema.checks().all(|(taken, _)| taken != name);
    let column = columns_in(&sql)?.into_iter().unique().exactly_one().ok();
    let stem = [Some(table), column.as_deref(), Some("check")].into_iter().flatten().join("_");
    let numbered = (1..).map(|number| format!("{stem}{number}"));
    match name {
        Some(name) if !is_free(&name) => Err(Error::invalid(format!(
            "there is a constraint '{name}' already: choose another name"
        ))),
        name => {
            let name = name.into_iter().chain([stem.clone()]).chain(numbered).find(is_free);
            Ok(SchemaChange::SetCheck(name.unwrap_or_default(), Some(sql)))
        }
    }
}
