//! The changes that turn the old rows of some keys into their new rows.

use std::cmp::Ordering;

use arrow::array::RecordBatch;
use headwater_base::Result;
use headwater_spec::RowKind;

use super::comparer::RowComparer;
use super::{Layout, Versions, interleave_rows};

const BEFORE: usize = 0;
const AFTER: usize = 1;

/// A side, which is 0 for before and 1 for after, and a row in it.
type SideRow = (usize, usize);

/// The `+I`, `-U`/`+U` and `-D` rows in key order, and their kinds. Both inputs are sorted, with one
/// row per key. With `compared`, a row that is the same in those columns gives no change. A key that
/// `after` lacks was deleted if that `is_complete`, and otherwise stays as it was.
pub fn changed_rows(
    before: &Versions,
    after: &Versions,
    compared: Option<&[usize]>,
    is_complete: bool,
) -> Result<(Vec<SideRow>, Vec<i8>)> {
    let comparer =
        compared.map(|c| RowComparer::new(&before.batch, &after.batch, c)).transpose()?;
    let (old_kinds, new_kinds) = (Layout::kinds(&before.batch), Layout::kinds(&after.batch));
    let (mut rows, mut kinds) = (Vec::new(), Vec::new());
    let mut report = |side, row, kind: RowKind| {
        rows.push((side, row));
        kinds.push(kind as i8);
    };
    let (mut old, mut new) = (0, 0);
    loop {
        let order = match (old < before.keys.len(), new < after.keys.len()) {
            (true, true) => before.keys.get(old).cmp(&after.keys.get(new)),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
            (false, false) => return Ok((rows, kinds)),
        };
        let existed = order.is_le() && !RowKind::retracts(old_kinds[old]);
        let exists = order.is_ge() && !RowKind::retracts(new_kinds[new]);
        match (existed, exists) {
            (false, true) => report(AFTER, new, RowKind::Insert),
            (true, false) if is_complete || order.is_eq() => report(BEFORE, old, RowKind::Delete),
            (true, true) if comparer.as_ref().is_none_or(|c| c.difference(old, new).is_some()) => {
                report(BEFORE, old, RowKind::UpdateBefore);
                report(AFTER, new, RowKind::UpdateAfter);
            }
            _ => {}
        }
        old += usize::from(order.is_le());
        new += usize::from(order.is_ge());
    }
}

/// The [changes](changed_rows) of the keys of `after`, as a key-value batch.
pub fn changelog(
    before: &Versions,
    after: &Versions,
    compared: Option<&[usize]>,
) -> Result<RecordBatch> {
    let (rows, kinds) = changed_rows(before, after, compared, false)?;
    let sources = [before.batch.clone(), after.batch.clone()];
    Layout::with_kinds(&interleave_rows(after.batch.schema_ref(), &sources, &rows)?, kinds)
}
