//! Writes rows of one bucket to data files, starting a new file at the target size.

use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono::{Local, TimeZone};
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use headwater_base::Result;
use headwater_spec::{
    BinaryRow, BucketId, DataField, DataFileMeta, Datum, FileSource, RowKind, arrow_schema,
};

use super::Destination;
use super::parquet_writer::ParquetWriter;
use crate::merge::{
    BATCH_ROWS, BatchStream, Layout, columns_at, release_unused, row_bytes, system_fields,
};

/// A row group is what a reader holds in memory, and the unit that readers share out.
const ROW_GROUP_ROWS: usize = 16 * BATCH_ROWS;
const ROW_GROUP_BYTES: usize = 32 << 20;
/// What Java adds to a column's id for its copy in the key.
const KEY_ID_OFFSET: i32 = i32::MAX / 2;

/// What a file is written as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileRole {
    /// New rows, at level 0.
    Written,
    /// The output of a compaction to this level.
    Compacted(i32),
    Changelog,
}

/// Takes key-value batches of all columns in key order, or an append table's plain batches.
pub struct RollingWriter {
    destination: Destination,
    bucket: BucketId,
    role: FileRole,
    key: Vec<DataField>,
    /// The file's columns, and for each the column of a batch that it holds.
    file_fields: Vec<DataField>,
    file_schema: SchemaRef,
    projection: Vec<usize>,
    limits: Limits,
    /// Append files store no sequence numbers; their entries count on from this.
    next_sequence_number: i64,
    current: CurrentFile,
    reservation: MemoryReservation,
    finished: Vec<Arc<DataFileMeta>>,
}

struct Limits {
    file_bytes: u64,
    file_rows: usize,
    row_group_bytes: usize,
    memory_bytes: usize,
}

/// A file's name, its external path and its writer.
type OpenFile = (String, Option<String>, ParquetWriter);

#[derive(Default)]
struct CurrentFile {
    /// Once a row group is complete.
    open: Option<OpenFile>,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    rows: usize,
    delete_rows: usize,
    first_key: Vec<Datum>,
    last_key: Vec<Datum>,
    sequence_numbers: Option<(i64, i64)>,
}

impl RollingWriter {
    pub fn new(destination: &Destination, bucket: &BucketId, role: FileRole) -> Result<Self> {
        let (table, schema) = (&destination.table, destination.table.schema());
        let key = schema.key_fields()?;
        let mut columns = Vec::new();
        for field in &key {
            let name = format!("_KEY_{}", field.name);
            let copy = DataField::new(KEY_ID_OFFSET + field.id, name, field.data_type.clone());
            columns.push((copy, schema.position(&field.name)?));
        }
        if schema.has_primary_key() {
            columns.extend(system_fields().into_iter().zip(schema.fields.len()..));
        }
        columns.extend(schema.fields.iter().cloned().zip(0..));
        let (file_fields, projection): (Vec<_>, _) = columns.into_iter().unzip();

        let file_bytes = schema.target_file_size()?;
        let compute = table.compute();
        let memory_share = compute.memory_limit().map(|limit| limit / 16 / compute.parallelism);
        let memory_bytes = memory_share.unwrap_or(usize::MAX).min(ROW_GROUP_BYTES);
        // Before compression, so a file overshoots its target by little.
        let row_group_bytes =
            (table.options().row_group_size()?.0.min(file_bytes) as usize).min(memory_bytes);
        let file_rows = table.options().target_file_rows()?.0.min(i32::MAX as u64) as usize;
        Ok(Self {
            destination: destination.clone(),
            bucket: bucket.clone(),
            role,
            key,
            file_schema: arrow_schema(&file_fields),
            file_fields,
            projection,
            limits: Limits { file_bytes, file_rows, row_group_bytes, memory_bytes },
            next_sequence_number: 0,
            current: CurrentFile::default(),
            reservation: table.reservation("FileWriter"),
            finished: Vec::new(),
        })
    }

    /// Sets the sequence number of the first row of an append table.
    pub fn numbering_from(self, next_sequence_number: i64) -> Self {
        Self { next_sequence_number, ..self }
    }

    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        /// Like Java, which looks at a file's size every thousand rows.
        const MIN_ROW_GROUP_ROWS: usize = 1000;
        let row_bytes = row_bytes(&batch);
        while batch.num_rows() > 0 {
            let Self { limits, current, .. } = &*self;
            let by_size =
                limits.row_group_bytes.saturating_sub(current.pending_bytes).div_ceil(row_bytes);
            let at_least = MIN_ROW_GROUP_ROWS.min(limits.memory_bytes / row_bytes).max(1);
            let room = (limits.file_rows - current.rows)
                .min(ROW_GROUP_ROWS - current.pending_rows)
                .min(by_size.max(at_least.saturating_sub(current.pending_rows)).max(1));
            let rows = room.min(batch.num_rows());
            self.push(&batch.slice(0, rows), rows * row_bytes)?;
            self.destination.job.advance(rows);
            batch = batch.slice(rows, batch.num_rows() - rows);
            if rows == room && self.end_row_group().await? {
                self.end_file().await?;
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<Arc<DataFileMeta>>> {
        self.end_row_group().await?;
        self.end_file().await?;
        Ok(self.finished)
    }

    fn push(&mut self, batch: &RecordBatch, bytes: usize) -> Result<()> {
        let (file, rows) = (&mut self.current, batch.num_rows());
        let columns = columns_at(batch, &self.projection);
        let stored =
            release_unused(&RecordBatch::try_new(Arc::clone(&self.file_schema), columns)?)?;
        let key_columns = &stored.columns()[..self.key.len()];
        if file.rows == 0 {
            file.first_key = Datum::row(key_columns, 0)?;
        }
        file.last_key = Datum::row(key_columns, rows - 1)?;
        let (mut low, mut high) = file.sequence_numbers.unwrap_or((i64::MAX, i64::MIN));
        if self.key.is_empty() {
            low = low.min(self.next_sequence_number);
            self.next_sequence_number += rows as i64;
            high = self.next_sequence_number - 1;
        } else {
            for number in Layout::sequence_numbers(batch) {
                (low, high) = (low.min(*number), high.max(*number));
            }
            file.delete_rows +=
                Layout::kinds(batch).iter().filter(|kind| RowKind::retracts(**kind)).count();
        }
        file.sequence_numbers = Some((low, high));

        file.pending.push(stored);
        file.rows += rows;
        file.pending_rows += rows;
        file.pending_bytes += bytes;
        // Bounded by the row group's size, and without it nothing could be freed: so it is taken.
        self.reservation.resize(self.reservation.size().max(2 * file.pending_bytes));
        Ok(())
    }

    /// Hands the pending rows to the encoder. Returns whether the file is full.
    async fn end_row_group(&mut self) -> Result<bool> {
        let batches = mem::take(&mut self.current.pending);
        if batches.is_empty() {
            return Ok(false);
        }
        let open = match self.current.open.take() {
            Some(open) => open,
            None => self.start_file(&batches)?,
        };
        let (.., writer) = self.current.open.insert(open);
        writer.write_row_group(batches).await?;
        self.current.pending_rows = 0;
        // Only when this row group could fill the file is it worth waiting for its size.
        if writer.bytes_written() + mem::take(&mut self.current.pending_bytes) as u64
            >= self.limits.file_bytes
        {
            writer.flush().await?;
        }
        Ok(writer.bytes_written() >= self.limits.file_bytes
            || self.current.rows == self.limits.file_rows)
    }

    fn start_file(&self, sample: &[RecordBatch]) -> Result<OpenFile> {
        let Destination { table, staging, external_paths, .. } = &self.destination;
        let prefix = match self.role {
            FileRole::Changelog => table.options().changelog_file_prefix()?,
            _ => table.options().data_file_prefix()?,
        };
        let name = format!("{}.parquet", staging.next_name(&prefix));
        crate::storage::check_name("data file", &name)?;
        let external = external_paths.next();
        let folder = table.paths().bucket_path(&self.bucket)?;
        let location = external.unwrap_or(table.root()).join(folder).join(&name);
        let external_path = external.map(|_| location.to_url());
        let sink = staging.create(location)?;
        let writer = ParquetWriter::new(&self.file_fields, table.options(), sample, sink)?;
        Ok((name, external_path, writer))
    }

    async fn end_file(&mut self) -> Result<()> {
        let file = mem::take(&mut self.current);
        let Some((file_name, external_path, writer)) = file.open else { return Ok(()) };
        let table = &self.destination.table;
        let (stats, sink) = writer.finish().await?;
        let file_size = match self.role {
            // Its indexes are built from it next.
            FileRole::Compacted(_) => sink.finish().await?,
            _ => sink.finish_by_sync().await?,
        };
        let (value_stats, value_stats_cols) = stats.of_values(table.schema())?;
        let (min_sequence_number, max_sequence_number) = file.sequence_numbers.unwrap_or_default();
        let (level, source) = match self.role {
            FileRole::Compacted(level) => (level, FileSource::Compact),
            _ => (0, FileSource::Append),
        };
        let now = Local.timestamp_millis_opt(table.storage().now_millis()).single();
        self.finished.push(Arc::new(DataFileMeta {
            file_name,
            file_size,
            row_count: file.rows as i64,
            min_key: BinaryRow::encode(&self.key, &file.first_key),
            max_key: BinaryRow::encode(&self.key, &file.last_key),
            key_stats: stats.of_key(&self.key)?,
            value_stats,
            min_sequence_number,
            max_sequence_number,
            schema_id: table.schema().id,
            level,
            extra_files: Vec::new(),
            creation_time: now.map(|now| now.naive_local().and_utc().timestamp_millis()),
            delete_row_count: Some(file.delete_rows as i64),
            embedded_index: None,
            file_source: Some(source),
            value_stats_cols,
            external_path,
            first_row_id: None,
            write_cols: None,
        }));
        Ok(())
    }
}

/// Writes an append table's rows as the files that replace `inputs`, and take their place in order.
pub async fn rewrite_files(
    destination: &Destination,
    bucket: &BucketId,
    inputs: &[Arc<DataFileMeta>],
    mut rows: BatchStream,
) -> Result<Vec<Arc<DataFileMeta>>> {
    let first = inputs.first().map_or(0, |file| file.min_sequence_number);
    let mut writer =
        RollingWriter::new(destination, bucket, FileRole::Compacted(0))?.numbering_from(first);
    while let Some(batch) = rows.try_next().await? {
        writer.write(batch).await?;
        tokio::task::yield_now().await;
    }
    writer.finish().await
}
