//! Puts the good rows together as a [`Chunk`].

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::FilterBuilder;
use arrow::datatypes::{Field, Schema};
use headwater_base::Result;
use itertools::Itertools;

use super::columns::Typed;
use super::rejects::Verdict;
use crate::rows::Rows;
use crate::schema::Target;
use crate::{Chunk, Offsets};

pub(super) fn assemble(
    rows: &Rows,
    columns: &[Option<Typed>],
    target: &Target,
    verdict: &Verdict,
    offsets: Offsets,
    places: Vec<(Arc<str>, i64)>,
    bytes_read: u64,
) -> Result<Chunk> {
    let kept = FilterBuilder::new(&BooleanArray::from(verdict.kept.clone())).optimize().build();
    let mask = |mask: &Option<BooleanArray>| -> Result<_> {
        let mask = mask.as_ref().map(|mask| kept.filter(mask)).transpose()?;
        Ok(mask.map(|mask| mask.as_boolean().clone()).filter(|mask| mask.true_count() > 0))
    };
    let present =
        target.columns.iter().zip(columns).filter_map(|(c, typed)| Some((c, typed.as_ref()?)));
    let (fields, present): (Vec<_>, Vec<_>) = present
        .map(|(column, typed)| {
            (Field::new(&column.name, column.value_type.arrow.clone(), true), typed)
        })
        .unzip();
    let arrays = present.iter().map(|typed| kept.filter(&typed.converted.array)).try_collect()?;
    let options = RecordBatchOptions::new().with_row_count(Some(kept.count()));
    let kinds = rows.kinds.as_ref().map(|kinds| {
        kinds.iter().zip(&verdict.kept).filter_map(|(kind, kept)| kept.then_some(*kind)).collect()
    });
    let traces = rows.traces.iter().zip(&verdict.kept);
    Ok(Chunk {
        batch: RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?,
        kinds,
        traces: traces.filter_map(|(trace, kept)| kept.then_some(*trace)).collect(),
        absent: present.iter().map(|typed| mask(&typed.absent)).try_collect()?,
        unchanged: present.iter().map(|typed| mask(&typed.unchanged)).try_collect()?,
        unsure: present.iter().map(|typed| mask(&typed.unsure)).try_collect()?,
        offsets,
        places,
        skipped: verdict.skipped,
        bytes_read,
    })
}
