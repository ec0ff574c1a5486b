//! The changes that turn the old rows of some keys into their new rows.

use arrow::array::RecordBatch;
use headwater_base::Result;
use headwater_spec::RowKind;

use super::comparer::RowComparer;
use super::{Layout, Versions, interleave_rows};

/// The `+I`, `-U`/`+U` and `-D` rows for the keys of `after`. Both inputs are sorted, with one row
/// per key. With `compared`, a row that is the same in those columns gives no change.
pub fn changelog(
    before: &Versions,
    after: &Versions,
    compared: Option<&[usize]>,
) -> Result<RecordBatch> {
    const BEFORE: usize = 0;
    const AFTER: usize = 1;
    let comparer =
        compared.map(|c| RowComparer::new(&before.batch, &after.batch, c)).transpose()?;
    let is_live = |side: &Versions, row: usize| !RowKind::retracts(Layout::kinds(&side.batch)[row]);
    let mut changes = Vec::new();
    let mut old = 0;
    for new in 0..after.keys.len() {
        let key = after.keys.get(new);
        old = before.keys.seek(old, |other| other < key);
        let existed =
            old < before.keys.len() && before.keys.get(old) == key && is_live(before, old);
        match (existed, is_live(after, new)) {
            (false, false) => {}
            (false, true) => changes.push(((AFTER, new), RowKind::Insert)),
            (true, false) => changes.push(((BEFORE, old), RowKind::Delete)),
            _ if comparer.as_ref().is_some_and(|c| c.difference(old, new).is_none()) => {}
            (true, true) => changes.extend([
                ((BEFORE, old), RowKind::UpdateBefore),
                ((AFTER, new), RowKind::UpdateAfter),
            ]),
        }
    }
    let (rows, kinds): (Vec<_>, _) =
        changes.into_iter().map(|(row, kind)| (row, kind as i8)).unzip();
    let sources = [before.batch.clone(), after.batch.clone()];
    Layout::with_kinds(&interleave_rows(after.batch.schema_ref(), &sources, &rows)?, kinds)
}
