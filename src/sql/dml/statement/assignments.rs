//! What `SET`, and the `VALUES` of a `MERGE`, give each column or field.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::logical_expr::{Expr, lit, when};
use datafusion::sql::sqlparser::ast;
use headwater_base::{Error, Result, Subject};
use headwater_ingest::find_name;
use itertools::Itertools;

use super::Slots;
use super::target::Target;
use crate::sql::corrections::Names;
use crate::sql::parser::is_by_name;

pub enum Assignments {
    /// `*`: every column, from the source's column of its name.
    ByName,
    Listed(Vec<Assignment>),
}

pub struct Assignment {
    /// A column, and then the fields that lead into it.
    path: Vec<String>,
    /// `None` for `DEFAULT`.
    slot: Option<usize>,
}

/// DataFusion's parser takes the word for a column's name.
pub fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

pub fn is_row_constructor(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("named_struct"))
}

/// An application's dictionary comes as a `ROW`, and is as often meant for a `MAP`.
pub fn fit_dictionary(value: &mut ast::Expr, column: &str, target: &Target) {
    let is_map = |field: FieldRef| matches!(field.data_type(), DataType::Map(..));
    if is_row_constructor(value)
        && target.field(column).is_ok_and(is_map)
        && let ast::Expr::Function(call) = value
    {
        call.name = ast::Ident::new("make_map").into();
    }
}

impl Assignments {
    pub fn of_set(
        set: Vec<ast::Assignment>,
        target: &Target,
        names: Names,
        slots: &mut Slots,
    ) -> Result<Self> {
        let mut pairs = Vec::new();
        for ast::Assignment { target, value } in set {
            match (target, value) {
                (ast::AssignmentTarget::ColumnName(name), value) => pairs.push((name, value)),
                (ast::AssignmentTarget::Tuple(columns), ast::Expr::Tuple(values))
                    if columns.len() == values.len() =>
                {
                    pairs.extend(columns.into_iter().zip(values));
                }
                _ => {
                    return Err(Error::unsupported(
                        "SET (a, b) takes a value for each column, as in (1, 2): for those of a query, use UPDATE … FROM",
                    ));
                }
            }
        }
        Self::of_pairs(pairs, target, names, slots)
    }

    pub fn of_pairs(
        pairs: Vec<(ast::ObjectName, ast::Expr)>,
        target: &Target,
        names: Names,
        slots: &mut Slots,
    ) -> Result<Self> {
        if matches!(&pairs[..], [(only, _)] if is_by_name(only)) {
            return Ok(Self::ByName);
        }
        let mut listed = Vec::<Assignment>::new();
        for (name, mut value) in pairs {
            let path = path_of(&name, target, names)?;
            fit_dictionary(&mut value, &path[0], target);
            if listed
                .iter()
                .any(|other| path.starts_with(&other.path) || other.path.starts_with(&path))
            {
                return Err(Error::invalid(format!(
                    "the statement sets column {name} twice: keep one"
                )));
            }
            listed.push(Assignment { path, slot: (!is_default(&value)).then(|| slots.add(value)) });
        }
        Ok(Self::Listed(listed))
    }

    /// Each column that is set, with its whole new value.
    pub fn values(
        &self,
        target: &Target,
        planned: &[Expr],
        source: &DFSchema,
    ) -> Result<Vec<(String, Expr)>> {
        let Self::Listed(listed) = self else { return by_name(target, source) };
        let column = |name: &String| {
            let own = listed.iter().filter(|one| one.path[0] == *name).collect_vec();
            let field = target.field(name)?;
            let value = match own[..] {
                [Assignment { path, slot: None }] if path.len() == 1 => {
                    target.default_value(&field)
                }
                _ => new_value(target.column(name), &field, &own, 1, planned)?,
            };
            Ok((name.clone(), value))
        };
        listed.iter().map(|one| &one.path[0]).unique().map(column).collect()
    }
}

/// As in PostgreSQL, `a.b` is a field if `a` is a column. It is otherwise a column of the table `a`.
fn path_of(name: &ast::ObjectName, target: &Target, names: Names) -> Result<Vec<String>> {
    let mut path =
        name.0.iter().filter_map(|part| part.as_ident()).map(|part| names.of(part)).collect_vec();
    let first = path.first().ok_or_else(|| Error::invalid(format!("{name} names no column")))?;
    if !target.field(first).is_ok_and(|field| matches!(field.data_type(), DataType::Struct(_))) {
        let table = target.qualifier.to_vec();
        let mut spellings = (0..table.len()).map(|start| &table[start..]);
        let prefix = spellings.find(|table| path.len() > table.len() && path.starts_with(table));
        path.drain(..prefix.map_or(0, <[_]>::len));
    }
    target.field(&path[0]).map(|_| path)
}

/// The value of `field`, which the first `depth` names of each assignment lead to.
fn new_value(
    old: Expr,
    field: &FieldRef,
    own: &[&Assignment],
    depth: usize,
    planned: &[Expr],
) -> Result<Expr> {
    match own {
        [] => return Ok(old),
        [Assignment { path, slot }] if path.len() == depth => {
            let mut value = slot.map_or(lit(ScalarValue::Null), |slot| planned[slot].clone());
            if let Expr::Placeholder(parameter) = &mut value {
                parameter.field.get_or_insert_with(|| Arc::clone(field));
            }
            return Ok(value);
        }
        _ => {}
    }
    let fields = match field.data_type() {
        DataType::Struct(fields) => &fields[..],
        _ => &[],
    };
    if let Some(unknown) =
        own.iter().find(|one| fields.iter().all(|f| *f.name() != one.path[depth]))
    {
        let (row, name) = (unknown.path[..depth].join("."), &unknown.path[depth]);
        return Err(Error::not_found(
            Subject::Column,
            name,
            format!("column '{row}' has no field '{name}'"),
        ));
    }
    let mut arguments = Vec::new();
    for field in fields {
        let inner =
            own.iter().copied().filter(|one| one.path[depth] == *field.name()).collect_vec();
        // Under a NULL row, a field may hold anything.
        let old =
            when(old.clone().is_not_null(), get_field(old.clone(), field.name().as_str())).end()?;
        arguments.extend([lit(field.name()), new_value(old, field, &inner, depth + 1, planned)?]);
    }
    Ok(named_struct(arguments))
}

fn by_name(target: &Target, source: &DFSchema) -> Result<Vec<(String, Expr)>> {
    let columns = source.columns();
    let value = |name: String| match find_name(&name, columns.iter().map(|column| &column.name)) {
        Some(position) => Ok((name, Expr::Column(columns[position].clone()))),
        None => Err(Error::invalid(format!(
            "* takes each column from the source's column of that name, and the source has no \
             single '{name}': list the columns"
        ))),
    };
    target.columns().into_iter().map(value).collect()
}
