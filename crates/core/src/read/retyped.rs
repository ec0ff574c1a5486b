//! Checks a change of type against the values that are stored.
//!
//! A read casts every row of a file, live or not, straight from the type that it was written in,
//! and as Java does, which cuts or wraps what does not fit. So besides the live values, two things
//! can stand in the way: a replaced or deleted row that does not fit, and a file from before an
//! earlier change that the direct cast would read differently.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use headwater_base::{Error, ErrorKind, Result};
use headwater_spec::{BucketId, DataField, DataFileMeta, TableSchema, TypeKind};

use super::{TableRead, can_cast, conform, conform_exactly};
use crate::merge::BatchStream;
use crate::scan::{Level0, ScanFilter, plan_scan};
use crate::table::Table;

/// The errors by which a read says that a value does not fit, rather than that it failed.
const MISFITS: [ErrorKind; 3] = [ErrorKind::Invalid, ErrorKind::Constraint, ErrorKind::Unsupported];

/// A column in which some scalar changes its type.
#[derive(Clone)]
pub struct Retyped {
    pub old: DataField,
    pub new: DataField,
}

/// The parts of a type that differ, as far as both have them.
fn changed_scalars<'a>(old: &'a TypeKind, new: &'a TypeKind) -> Vec<(&'a TypeKind, &'a TypeKind)> {
    match (old, new) {
        (TypeKind::Row(old), TypeKind::Row(new)) => {
            let same = |new: &'a DataField| Some((old.iter().find(|old| old.id == new.id)?, new));
            let pairs = new.iter().filter_map(same);
            pairs.flat_map(|(old, new)| changed_scalars(old.kind(), new.kind())).collect()
        }
        (TypeKind::Array(old), TypeKind::Array(new)) => changed_scalars(&old.kind, &new.kind),
        (TypeKind::Map(old_key, old), TypeKind::Map(new_key, new))
            if old_key.kind == new_key.kind =>
        {
            changed_scalars(&old.kind, &new.kind)
        }
        _ if old == new => Vec::new(),
        _ => vec![(old, new)],
    }
}

fn widens(from: &TypeKind, to: &TypeKind) -> bool {
    changed_scalars(from, to).iter().all(|(from, to)| from.keeps_values_as(to))
}

impl Retyped {
    /// The columns that change type, or an error if Java has no cast for one.
    pub fn all(old: &TableSchema, new: &TableSchema) -> Result<Vec<Self>> {
        let changed = Self::all_even_without_cast(old, new);
        for Self { old, new } in &changed {
            let scalars = changed_scalars(old.kind(), new.kind());
            if let Some((from, to)) = scalars.iter().find(|(from, to)| !can_cast(from, to)) {
                return Err(Error::invalid(format!(
                    "column '{}': {from} cannot change to {to}: add a column of the new type and \
                     fill it instead",
                    new.name
                )));
            }
        }
        Ok(changed)
    }

    /// Those of them that some value of the old type might not fit.
    pub fn narrowed(old: &TableSchema, new: &TableSchema) -> Vec<Self> {
        let changed = Self::all_even_without_cast(old, new).into_iter();
        changed.filter(|column| !column.holds_every_value()).collect()
    }

    fn all_even_without_cast(old: &TableSchema, new: &TableSchema) -> Vec<Self> {
        let retyped = |new: &DataField| {
            let old = old.field_by_id(new.id)?;
            let differs = !changed_scalars(old.kind(), new.kind()).is_empty();
            differs.then(|| Self { old: old.clone(), new: new.clone() })
        };
        if old.id == new.id && old.fields == new.fields {
            Vec::new()
        } else {
            new.fields.iter().filter_map(retyped).collect()
        }
    }

    /// Whether some value of the old type might not fit the new one.
    pub fn may_narrow(&self) -> bool {
        !widens(self.old.kind(), self.new.kind())
    }

    /// Whether every value of the old type fits the new one, even if that takes a cast.
    pub fn holds_every_value(&self) -> bool {
        changed_scalars(self.old.kind(), self.new.kind()).into_iter().all(|(from, to)| {
            let digits = match from {
                TypeKind::TinyInt => 3,
                TypeKind::SmallInt => 5,
                TypeKind::Int => 10,
                TypeKind::BigInt => 19,
                _ => return from.keeps_values_as(to),
            };
            match to {
                TypeKind::Decimal { precision, scale } => {
                    i32::from(*precision) - i32::from(*scale) >= digits
                }
                _ => from.keeps_values_as(to),
            }
        })
    }

    /// The buckets with a file, live rows or not, that the new type would read otherwise.
    pub async fn unfit_buckets(&self, table: &Table) -> Result<BTreeSet<BucketId>> {
        let mut jobs = Vec::new();
        for (id, bucket) in table.files().await?.iter() {
            for file in &bucket.files {
                let (column, table, id, file) =
                    (self.clone(), table.clone(), id.clone(), Arc::clone(file));
                jobs.push(async move {
                    match column.fits_file(&table, &id, &file).await {
                        Ok(true) => Ok(None),
                        Err(error) if !MISFITS.contains(&error.kind()) => Err(error),
                        _ => Ok(Some(id)),
                    }
                });
            }
        }
        Ok(table.compute().run_all(jobs).await?.into_iter().flatten().collect())
    }

    /// Whether each row of the file reads in the new type as the value that it reads as now.
    async fn fits_file(
        &self,
        table: &Table,
        id: &BucketId,
        file: &Arc<DataFileMeta>,
    ) -> Result<bool> {
        let schema = table.schemas().get(file.schema_id).await?;
        let Some(written) = schema.field_by_id(self.old.id) else { return Ok(true) };
        let (written, old, new) = (written.kind(), self.old.kind(), self.new.kind());
        let direct = changed_scalars(written, new);
        if direct.iter().any(|(from, to)| !can_cast(from, to)) {
            return Ok(false);
        }
        if widens(written, old) && !self.may_narrow() {
            return Ok(true);
        }
        let as_written = DataField::new(self.old.id, "", written.clone().nullable());
        let mut batches = TableRead::new(table, &[as_written]).file(id, file);
        while let Some(batch) = batches.try_next().await? {
            let stored = batch.column(0);
            let expected = conform_exactly(&conform(stored, written, old)?, old, new)?;
            if written != old && *conform(stored, written, new)? != *expected {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What is wrong with the first live value in these buckets that does not fit, if one does not.
    pub async fn find_misfit(
        &self,
        table: &Table,
        buckets: &BTreeSet<BucketId>,
    ) -> Result<Option<Error>> {
        let mut splits = plan_scan(table, &ScanFilter::default(), Level0::Always).await?.splits;
        splits.retain(|split| buckets.contains(&split.bucket));
        let read = TableRead::new(table, std::slice::from_ref(&self.old));
        self.find_misfit_in(read.splits(splits)).await
    }

    /// The same among batches of this one column, in its old type.
    pub async fn find_misfit_in(&self, mut batches: BatchStream) -> Result<Option<Error>> {
        while let Some(batch) = batches.try_next().await? {
            if let Err(misfit) = conform_exactly(batch.column(0), self.old.kind(), self.new.kind())
            {
                return Ok(Some(misfit));
            }
        }
        Ok(None)
    }
}
