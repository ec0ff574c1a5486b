//! `INSERT … SELECT * FROM 'file'`, whose columns go by name where the names are the table's.

use std::ops::ControlFlow;

use datafusion::common::Column;
use datafusion::sql::sqlparser::ast;
use headwater_base::{Error, Result};
use headwater_ingest::find_name;
use itertools::Itertools;

use crate::provider::is_file_function;

fn is_file(name: &ast::ObjectName) -> bool {
    let only = name.0.iter().exactly_one().ok().and_then(ast::ObjectNamePart::as_ident);
    only.is_some_and(|name| name.quote_style == Some('\'')) || is_file_function(name)
}

/// Such a query is planned apart from its `INSERT`, which would refuse a guessed type that has no
/// cast to the table's.
pub fn names_file(query: &ast::Query) -> bool {
    let visit =
        |name: &_| if is_file(name) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    ast::visit_relations(query, visit).is_break()
}

/// Whether nothing but a file gives the columns their order.
pub fn takes_whole_file(insert: &ast::Insert) -> bool {
    let select = insert.source.as_ref().and_then(|query| query.body.as_select());
    let Some(select) = select.filter(|_| insert.columns.is_empty()) else { return false };
    matches!(
        (&select.projection[..], &select.from[..]),
        (
            [ast::SelectItem::Wildcard(_)],
            [ast::TableWithJoins { relation: ast::TableFactor::Table { name, .. }, joins }],
        ) if is_file(name) && joins.is_empty()
    )
}

/// The query's `columns` in the order in which they fill the table's, which are as many.
pub fn in_table_order(columns: Vec<Column>, table: &[String]) -> Result<Vec<Column>> {
    let in_table = table.iter();
    let places =
        columns.iter().map(|column| find_name(&column.name, in_table.clone())).collect_vec();
    if places.iter().enumerate().all(|(at, place)| place.is_none_or(|place| place == at)) {
        return Ok(columns);
    }
    if places.contains(&None) || !places.iter().all_unique() {
        return Err(Error::invalid(format!(
            "the file has the columns ({}), which are not the table's ({}) by name or by place: \
             list them after SELECT",
            columns.iter().map(|column| &column.name).join(", "),
            in_table.format(", "),
        )));
    }
    let placed = places.into_iter().zip(columns).sorted_by_key(|(place, _)| *place);
    Ok(placed.map(|(_, column)| column).collect())
}
