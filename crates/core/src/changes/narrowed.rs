//! Refuses changes whose values would be cut or wrapped, since their column was narrowed later.

use std::collections::BTreeSet;
use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::{BucketId, TableSchema};

use super::ChangeRead;
use super::delta::Piece;
use crate::read::Retyped;
use crate::scan::Predicate;
use crate::table::Table;

/// Checks the rows that `version` has in these buckets.
pub async fn check_version_fits(
    version: &Table,
    shown: &TableSchema,
    buckets: &BTreeSet<BucketId>,
) -> Result<()> {
    let Some(snapshot) = version.snapshot().filter(|s| s.schema_id != shown.id) else {
        return Ok(());
    };
    let version = version.as_of(Arc::clone(snapshot)).await?;
    for column in Retyped::narrowed(version.schema(), shown) {
        refuse(&version, &column, column.find_misfit(&version, buckets).await?)?;
    }
    Ok(())
}

/// Checks the changelog files of `version`.
pub async fn check_pieces_fit(version: &Table, shown: &ChangeRead, pieces: &[Piece]) -> Result<()> {
    let read = ChangeRead { table: version.clone(), metrics: Default::default(), ..shown.clone() };
    for column in Retyped::narrowed(version.schema(), shown.table.schema()) {
        let rows =
            read.pieces(pieces.to_vec(), std::slice::from_ref(&column.old), &Predicate::TRUE);
        refuse(version, &column, column.find_misfit_in(rows).await?)?;
    }
    Ok(())
}

fn refuse(version: &Table, column: &Retyped, misfit: Option<Error>) -> Result<()> {
    let Some(misfit) = misfit else { return Ok(()) };
    Err(version.context(Error::invalid(format!(
        "column '{}' has become {} since snapshot {}, where {misfit}. Read the changes up to a \
         snapshot from before that ALTER first",
        column.new.name,
        column.new.kind(),
        version.snapshot_id()
    ))))
}
