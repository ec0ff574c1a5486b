//! Which values PostgreSQL may keep outside their row, and so leave out of an update's event.
//!
//! It moves values out, the largest first, until the row is under about 2 kB.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::util::display::array_value_to_string;
use headwater::Result;

/// Half of PostgreSQL's limit, since sizes here are only estimates of those there.
const ROW_LIMIT: usize = 1000;

/// `row` has one value for each column.
pub(super) fn may_be_withheld(row: &[ArrayRef], column: usize) -> Result<bool> {
    let own = size(&row[column])?;
    if own == 0 {
        return Ok(false);
    }
    // Larger values have gone by the time that it is this one's turn.
    let sizes = row.iter().map(|value| Ok(size(value)?.min(own)));
    Ok(sizes.sum::<Result<usize>>()? >= ROW_LIMIT)
}

fn size(value: &ArrayRef) -> Result<usize> {
    if value.is_null(0) {
        return Ok(0);
    }
    let elements = value.as_list_opt::<i32>().map_or(0, |list| list.value(0).len());
    Ok(array_value_to_string(value, 0)?.len().max(8 * elements))
}
