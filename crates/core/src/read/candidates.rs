//! Narrows a merge to the keys of which some version meets a filter on values.
//!
//! Where the merge engine picks one of a key's versions, no other key can end up matching. The
//! filter's columns are read first, and if few keys are left, the rest is a lookup of those.

use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::Datum;
use itertools::Itertools;

use super::{FileRead, TableRead};
use crate::scan::{Predicate, Split, ValueSet};

/// Looking up more keys than this decodes most pages anyway.
const MAX_KEYS: usize = 256;

impl TableRead {
    /// A predicate on the key that holds for every key that has a version meeting `predicate`.
    pub(super) async fn candidate_keys(
        &self,
        split: &Split,
        predicate: &Predicate,
    ) -> Result<Predicate> {
        let schema = self.table.schema();
        let key = schema.key_fields()?;
        let values = schema.fields.iter().filter(|f| predicate.mentions(f.id) && !key.contains(f));
        let fields = key.iter().chain(values).cloned().collect_vec();
        let spares_columns = self.fields.iter().any(|field| !fields.contains(field));
        if fields.len() == key.len()
            || !spares_columns
            || self.is_lookup()?
            || key.iter().any(|f| f.kind().is_float())
        {
            return Ok(Predicate::TRUE);
        }
        let mut found = Vec::new();
        for file in split.files() {
            let (opened, deleted) = self.open(&split.bucket, file).await?;
            let request = FileRead { fields: &fields, rows: opened.all_rows(), deleted };
            let mut batches = self.read_matching(&opened, request, predicate).await?;
            while let Some(batch) = batches.try_next().await? {
                let matches = predicate.mask(&fields, &batch)?;
                if found.len() + matches.count_set_bits() > MAX_KEYS {
                    return Ok(Predicate::TRUE);
                }
                let key_of = |row| Datum::row(&batch.columns()[..key.len()], row);
                found.extend(matches.set_indices().map(key_of).collect::<Result<Vec<_>>>()?);
            }
        }
        let columns = key.iter().enumerate().map(|(index, field)| {
            let values = found.iter().map(|key| key[index].clone());
            Predicate::column(field.id, ValueSet::equal_to(values))
        });
        Ok(Predicate::and(columns))
    }
}
