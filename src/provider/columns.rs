//! The columns that a scan uses. A view keeps its providers, so the table may no longer have them.

use datafusion::logical_expr::Expr;
use headwater_base::{Error, Result};
use headwater_spec::DataField;
use itertools::Itertools;

/// Those of `all` that a scan returns and then those that only its filters need, with the number
/// that it returns. One that fails `is_current` is an error.
pub fn used_columns(
    all: &[DataField],
    projection: Option<&Vec<usize>>,
    filters: &[Expr],
    is_current: impl Fn(&DataField) -> bool,
) -> Result<(Vec<DataField>, usize)> {
    let mut fields = match projection {
        Some(positions) => positions.iter().map(|position| all[*position].clone()).collect_vec(),
        None => all.to_vec(),
    };
    let returned = fields.len();
    let filtered = filters.iter().flat_map(Expr::column_refs).map(|c| &c.name).collect_vec();
    for field in all {
        if filtered.contains(&&field.name) && !fields.contains(field) {
            fields.push(field.clone());
        }
    }
    if let Some(field) = fields.iter().find(|field| !is_current(field)) {
        return Err(Error::invalid(format!(
            "column '{}' has changed: create the view or statement again",
            field.name
        )));
    }
    Ok((fields, returned))
}
