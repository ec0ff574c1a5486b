//! Rows as the keys and values of an index, both in Arrow's row format.
//!
//! A key is the primary key, if there is one, and then the offset. A value is the whole row, so
//! reading in key order never goes back to the log.

use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::row::RowConverter;
use bytes::Bytes;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, Datum};
use itertools::Itertools;

use super::log::{Log, Mark};
use crate::merge::row_converter;
use crate::realtime::StoreRequest;
use crate::realtime::request::offset_field;
use crate::scan::{Cut, Predicate, Side};

/// A key and its value.
pub type Entry = (Bytes, Bytes);

/// The keys from `start` on and below `end`.
#[derive(Debug, Clone)]
pub struct Span {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

#[derive(Debug)]
pub struct Codec {
    pub schema: SchemaRef,
    key: Vec<DataField>,
    keys: RowConverter,
    values: RowConverter,
}

impl Codec {
    pub fn new(request: &StoreRequest) -> Result<Self> {
        let key = request.key.iter().cloned().chain([offset_field()]).collect_vec();
        let (keys, values) = (row_converter(&key)?, row_converter(&request.fields)?);
        Ok(Self { schema: Arc::clone(request.schema()), key, keys, values })
    }

    /// The sorted entries of the records from `mark` on that start below `end`. It moves past them.
    pub fn read(&self, log: &Log, mark: &mut Mark, end: u64) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while mark.position < end
            && let Some(batches) = log.next(mark)?
        {
            batches.iter().try_for_each(|batch| self.encode(batch, &mut entries))?;
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    fn encode(&self, batch: &RecordBatch, entries: &mut Vec<Entry>) -> Result<()> {
        let key = self.key.iter().filter_map(|field| batch.column_by_name(&field.name).cloned());
        let split = |rows: arrow::row::Rows| {
            let (offsets, bytes, _) = rows.try_into_binary()?.into_parts();
            let bytes = Bytes::copy_from_slice(&bytes);
            let row = move |n: usize| bytes.slice(offsets[n] as usize..offsets[n + 1] as usize);
            Ok::<_, Error>((0..batch.num_rows()).map(row))
        };
        let keys = split(self.keys.convert_columns(&key.collect_vec())?)?;
        entries.extend(keys.zip(split(self.values.convert_columns(batch.columns())?)?));
        Ok(())
    }

    pub fn decode(&self, entries: &[Entry]) -> Result<RecordBatch> {
        let parser = self.values.parser();
        let columns = self.values.convert_rows(entries.iter().map(|(_, row)| parser.parse(row)))?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    /// How the key of the row at this offset ends. All have one length, and sort as offsets do.
    pub fn key_suffix(offset: i64) -> Result<Vec<u8>> {
        let column: ArrayRef = Arc::new(Int64Array::from(vec![offset]));
        let rows = row_converter(&[offset_field()])?.convert_columns(&[column])?;
        Ok(rows.row(0).data().to_vec())
    }

    /// Ascending spans that hold every key that the filter accepts.
    pub fn spans(&self, filter: &Predicate) -> Result<Vec<Span>> {
        /// Beyond this many searches, one scan is as fast.
        const MAX_SPANS: usize = 4096;
        let mut prefixes = vec![Vec::new()];
        for field in &self.key {
            let values = filter.values_of(field.id);
            if values.has_null() || prefixes.len() * values.ranges().len() > MAX_SPANS {
                break;
            }
            let column = row_converter(std::slice::from_ref(field))?;
            let extended = |prefix: &[u8], value: &Datum| {
                let rows = column.convert_columns(&[Datum::to_array(field.kind(), [value])?])?;
                Ok::<_, Error>([prefix, rows.row(0).as_ref()].concat())
            };
            if let Some(points) = values.points() {
                let keys = prefixes.iter().cartesian_product(points);
                prefixes = keys.map(|(prefix, value)| extended(prefix, value)).try_collect()?;
                continue;
            }
            let first_above = |prefix: &[u8], cut: &Cut| {
                Ok::<_, Error>(match cut {
                    Cut::Bottom => Some(prefix.to_vec()),
                    Cut::At(value, Side::Below) => Some(extended(prefix, value)?),
                    Cut::At(value, Side::Above) => after(&extended(prefix, value)?),
                    Cut::Top => after(prefix),
                })
            };
            let mut spans = Vec::new();
            for (prefix, range) in prefixes.iter().cartesian_product(values.ranges()) {
                let end = first_above(prefix, &range.end)?;
                spans.extend(first_above(prefix, &range.start)?.map(|start| Span { start, end }));
            }
            return Ok(spans);
        }
        Ok(prefixes.into_iter().map(|start| Span { end: after(&start), start }).collect())
    }
}

impl Span {
    pub fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        let end = self.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        (Bound::Included(&self.start), end)
    }

    /// Where its keys are among sorted entries.
    pub fn within(&self, entries: &[Entry]) -> std::ops::Range<usize> {
        let first_from = |bound: &[u8]| entries.partition_point(|(key, _)| key < bound);
        first_from(&self.start)..self.end.as_deref().map_or(entries.len(), first_from)
    }
}

/// The least key above all that start with `prefix`.
fn after(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
