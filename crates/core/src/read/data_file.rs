//! One data file, read by field id: in the table's present columns, less its deleted rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanBufferBuilder, Int64Array, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{Schema, SchemaRef};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::{Error, Result};
use headwater_spec::{
    BucketId, DataField, DataFileMeta, Datum, TableSchema, TypeKind, arrow_schema, batch_of,
};
use itertools::Itertools;

use super::evolve::{ScalarCast, conform_by};
use super::format::{FileFormat, Zone, format_of};
use super::row_ids::{FILE_NAME_ID, POSITION_ID};
use super::{ReadMetrics, Rows};
use crate::merge::{BATCH_ROWS, BatchStream, filter_rows, release_unused, system_fields};
use crate::scan::Predicate;
use crate::storage::{Location, Storage};
use crate::table::Table;

/// An open data file.
#[derive(Clone)]
pub struct DataFile {
    storage: Arc<Storage>,
    location: Location,
    written: Arc<TableSchema>,
    /// The columns that are the same in every row, by field id.
    constants: Vec<(i32, Datum)>,
    pub format: Arc<dyn FileFormat>,
    num_rows: u32,
}

/// What to read from a file.
pub struct FileRead<'a> {
    pub fields: &'a [DataField],
    pub rows: Rows,
    /// Dropped after decoding, which is faster than skipping many short stretches.
    pub deleted: Option<Arc<Rows>>,
}

/// Where one column of the output comes from.
enum Source {
    Stored {
        column: usize,
        written: TypeKind,
        wanted: TypeKind,
    },
    /// As long as the longest batch.
    Constant(ArrayRef),
    Position,
}

impl DataFile {
    pub fn open<'a>(
        table: &'a Table,
        bucket: &'a BucketId,
        meta: &'a DataFileMeta,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let location = table.paths().find_data_file(bucket, meta).await?;
            let written = table.schemas().get(meta.schema_id).await?;
            let open =
                format_of(&meta.file_name).map_err(|error| error.context(location.parent()))?;
            let format = open(table.storage().cache(), &location, meta, &written).await?;
            let num_rows = format.row_groups().last().map_or(0, |rows| rows.end);
            if i64::from(num_rows) != meta.row_count {
                let detail = format!("it has {num_rows} of {} rows", meta.row_count);
                return Err(Error::corrupt(location, detail));
            }
            let partition = table.schema().partition_fields()?;
            let values = bucket.partition.decode(&partition)?;
            let mut constants = partition.iter().map(|field| field.id).zip(values).collect_vec();
            constants.push((FILE_NAME_ID, Datum::bytes(&meta.file_name)));
            let storage = Arc::clone(table.storage());
            Ok(Self { storage, location, written, constants, format, num_rows })
        })
    }

    /// Has a column read as this value rather than decoded.
    pub fn assume(&mut self, field_id: i32, value: Datum) {
        self.constants.push((field_id, value));
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn row_groups(&self) -> &[Range<u32>] {
        self.format.row_groups()
    }

    pub fn num_rows(&self) -> u32 {
        self.num_rows
    }

    pub fn all_rows(&self) -> Rows {
        rows_in(0..self.num_rows)
    }

    /// A column's statistics for each row group, if the file has any that hold for its present type.
    pub fn zones(&self, field: &DataField) -> Option<Arc<[Zone]>> {
        let written = self.written.field_by_id(field.id)?;
        written.kind().keeps_values_as(field.kind()).then(|| self.format.zones(written))?
    }

    /// Whether a few values of this column are likely to pick out few rows.
    pub fn is_selective(&self, field: &DataField) -> bool {
        let written = self.written.field_by_id(field.id);
        written.is_some_and(|written| self.format.is_selective(&written.name))
    }

    /// The rows whose row group, and then whose page, may match a predicate over `fields`.
    pub fn prune(&self, fields: &[DataField], predicate: &Predicate, by_page: bool) -> Rows {
        let prune = |term| self.prune(fields, term, by_page);
        let (id, values) = match predicate {
            Predicate::And(all) => {
                return all.iter().map(prune).fold(self.all_rows(), |a, b| a & b);
            }
            Predicate::Or(any) => return any.iter().map(prune).fold(Rows::new(), |a, b| a | b),
            Predicate::In(id, values) => (id, values),
        };
        let Some(groups) = fields.iter().find(|f| f.id == *id).and_then(|field| self.zones(field))
        else {
            return self.all_rows();
        };
        let may_match = |zone: &&Zone| values.may_match(&zone.stats, zone.rows.len() as i64);
        let zones = groups.iter().filter(may_match).flat_map(|group| {
            match by_page && !group.pages.is_empty() {
                true => &group.pages[..],
                false => std::slice::from_ref(group),
            }
        });
        let mut rows = Rows::new();
        for zone in zones.filter(may_match) {
            rows.insert_range(zone.rows.clone());
        }
        rows
    }

    /// About how much memory reading these columns takes.
    pub fn reader_memory(&self, fields: &[DataField]) -> usize {
        let names = fields.iter().filter_map(|field| self.written.field_by_id(field.id));
        self.format.reader_memory(&names.filter_map(|f| self.format.column(&f.name)).collect_vec())
    }

    pub fn read(&self, request: FileRead<'_>, metrics: &ReadMetrics) -> Result<BatchStream> {
        let FileRead { fields, rows, deleted } = request;
        let count = rows.len() as usize;
        if count == 0 {
            return Ok(stream::empty().boxed());
        }
        let longest = count.min(BATCH_ROWS);
        let sources: Vec<_> =
            fields.iter().map(|field| self.source(field, longest)).try_collect()?;
        let stored = sources.iter().filter_map(|source| match source {
            Source::Stored { column, .. } => Some(*column),
            _ => None,
        });
        let stored = stored.sorted().dedup().collect_vec();
        let decoded = if stored.is_empty() {
            let empty = move |start| {
                batch_of(Arc::new(Schema::empty()), Vec::new(), longest.min(count - start))
            };
            stream::iter((0..count).step_by(longest).map(empty)).boxed()
        } else {
            metrics.rows_decoded.add(count);
            self.format.read(&self.storage, &stored, &rows, metrics.bytes_read.clone())?
        };
        let mut assembler = Assembler {
            schema: arrow_schema(fields),
            scalar_cast: self.format.scalar_cast(),
            sources,
            stored,
            positions: Positions { rows: rows.into_iter(), current: 0..0 },
            deleted,
        };
        let location = self.location.clone();
        let assemble = move |decoded: Result<_>| {
            assembler.assemble(&decoded?).map_err(|e| e.in_file(&location))
        };
        Ok(decoded.map(assemble).boxed())
    }

    /// Some rows as one batch, whether they are deleted or not.
    pub async fn fetch(
        &self,
        fields: &[DataField],
        rows: Rows,
        metrics: &ReadMetrics,
    ) -> Result<RecordBatch> {
        let batches = self.read(FileRead { fields, rows, deleted: None }, metrics)?;
        // Scattered strings would keep all the pages that they lie in.
        let batches: Vec<_> = batches.map(|batch| release_unused(&batch?)).try_collect().await?;
        Ok(concat_batches(&arrow_schema(fields), &batches)?)
    }

    fn source(&self, field: &DataField, longest: usize) -> Result<Source> {
        if field.id == POSITION_ID {
            return Ok(Source::Position);
        }
        if let Some((_, value)) = self.constants.iter().find(|(id, _)| *id == field.id) {
            let one = Datum::to_array(field.kind(), [value])?;
            return Ok(Source::Constant(take(&one, &UInt32Array::from(vec![0; longest]), None)?));
        }
        let is_system = system_fields().iter().any(|system| system.id == field.id);
        let Some(written) = self.written.field_by_id(field.id).or(is_system.then_some(field))
        else {
            return Ok(Source::Constant(new_null_array(&field.kind().to_arrow(), longest)));
        };
        let column = self.format.column(&written.name).ok_or_else(|| {
            Error::corrupt(&self.location, format!("it lacks the column '{}'", written.name))
        })?;
        Ok(Source::Stored { column, written: written.kind().clone(), wanted: field.kind().clone() })
    }
}

pub(super) fn rows_in(range: Range<u32>) -> Rows {
    let mut rows = Rows::new();
    rows.insert_range(range);
    rows
}

/// Turns decoded batches into output batches.
struct Assembler {
    schema: SchemaRef,
    scalar_cast: ScalarCast,
    sources: Vec<Source>,
    /// The file's columns that a decoded batch has.
    stored: Vec<usize>,
    positions: Positions,
    deleted: Option<Arc<Rows>>,
}

impl Assembler {
    fn assemble(&mut self, decoded: &RecordBatch) -> Result<RecordBatch> {
        let length = decoded.num_rows();
        let positions = self.positions.take(length)?;
        let column = |source: &Source| match source {
            Source::Stored { column, written, wanted } => {
                let values = decoded.column(self.stored.partition_point(|c| c < column));
                conform_by(self.scalar_cast, values, written, wanted)
            }
            Source::Constant(values) => Ok(values.slice(0, length)),
            Source::Position => {
                let positions = positions.iter().cloned().flatten().map(i64::from);
                Ok(Arc::new(Int64Array::from(positions.collect_vec())) as ArrayRef)
            }
        };
        let columns = self.sources.iter().map(column).try_collect()?;
        let output = batch_of(Arc::clone(&self.schema), columns, length)?;
        let Some(deleted) = &self.deleted else { return Ok(output) };
        let mut live = BooleanBufferBuilder::new(length);
        for range in positions {
            let offset = live.len();
            live.append_n(range.len(), true);
            deleted
                .range(range.clone())
                .for_each(|row| live.set_bit(offset + (row - range.start) as usize, false));
        }
        filter_rows(&output, live.finish())
    }
}

/// The physical positions of the rows that are yet to be decoded.
struct Positions {
    rows: roaring::bitmap::IntoIter,
    current: Range<u32>,
}

impl Positions {
    fn take(&mut self, mut count: usize) -> Result<Vec<Range<u32>>> {
        let mut taken = Vec::new();
        while count > 0 {
            if self.current.is_empty() {
                let next =
                    self.rows.next_range().ok_or_else(|| Error::malformed("too many rows"))?;
                self.current = *next.start()..*next.end() + 1;
            }
            let length = count.min(self.current.len());
            taken.push(self.current.start..self.current.start + length as u32);
            self.current.start += length as u32;
            count -= length;
        }
        Ok(taken)
    }
}
