//! Batches on disk. Any number of them share one file, and each can be read back on its own.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{internal_datafusion_err, not_impl_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::{StreamExt, stream};
use headwater_base::Error;
use parking_lot::Mutex;

use super::{Batches, Budget};
use crate::merge::{batch_bytes, pieces, release_unused};

/// Where batches are put. Its file is made for the first, and goes when none is left.
pub struct Spill {
    runtime: Arc<RuntimeEnv>,
    metrics: SpillMetrics,
    file: Mutex<Weak<OpenFile>>,
}

struct OpenFile {
    /// With the file's length.
    writer: Mutex<(Box<dyn SpillWriter>, u64)>,
    reader: Mutex<File>,
    _name: Arc<dyn SpillFile>,
}

/// A batch, in memory or on disk.
#[derive(Clone)]
pub struct Stored {
    pub rows: usize,
    /// What it weighs in memory.
    pub bytes: usize,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Memory(RecordBatch),
    Disk { file: Arc<OpenFile>, start: u64, length: usize },
}

impl Spill {
    pub fn new(runtime: Arc<RuntimeEnv>) -> Self {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        Self { runtime, metrics, file: Mutex::default() }
    }

    pub fn with_metrics(self, metrics: SpillMetrics) -> Self {
        Self { metrics, ..self }
    }

    /// One with a file of its own, which can go before this one's.
    pub fn another(&self) -> Self {
        Self::new(Arc::clone(&self.runtime)).with_metrics(self.metrics.clone())
    }

    pub fn put(&self, batch: &RecordBatch) -> Result<Stored> {
        let (rows, bytes) = (batch.num_rows(), batch_bytes(batch));
        let mut encoder = StreamWriter::try_new(Vec::with_capacity(bytes), batch.schema_ref())?;
        encoder.write(&release_unused(batch)?)?;
        let (encoded, file) = (encoder.into_inner()?, self.file()?);
        let start = {
            let (writer, end) = &mut *file.writer.lock();
            let written = writer.write_all(&encoded).and_then(|()| writer.flush());
            written.map_err(|cause| Error::storage("spill to the temporary folder", cause))?;
            std::mem::replace(end, *end + encoded.len() as u64)
        };
        self.metrics.spilled_rows.add(rows);
        self.metrics.spilled_bytes.add(encoded.len());
        Ok(Stored { rows, bytes, place: Place::Disk { file, start, length: encoded.len() } })
    }

    fn file(&self) -> Result<Arc<OpenFile>> {
        let mut current = self.file.lock();
        if let Some(file) = current.upgrade() {
            return Ok(file);
        }
        let name = self.runtime.disk_manager.create_tmp_file("spilling")?;
        let path =
            name.path().ok_or_else(|| not_impl_datafusion_err!("spill files need a path"))?;
        let (writer, reader) = (Mutex::new((name.open_writer()?, 0)), File::open(path)?.into());
        let file = Arc::new(OpenFile { writer, reader, _name: name });
        *current = Arc::downgrade(&file);
        self.metrics.spill_file_count.add(1);
        Ok(file)
    }
}

impl Stored {
    pub fn in_memory(batch: RecordBatch) -> Self {
        Self { rows: batch.num_rows(), bytes: batch_bytes(&batch), place: Place::Memory(batch) }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.place, Place::Memory(_))
    }

    pub fn load(&self) -> Result<RecordBatch> {
        let (file, start, length) = match &self.place {
            Place::Memory(batch) => return Ok(batch.clone()),
            Place::Disk { file, start, length } => (file, *start, *length),
        };
        let mut encoded = Vec::with_capacity(length);
        {
            let mut reader = file.reader.lock();
            reader.seek(SeekFrom::Start(start))?;
            (&mut *reader).take(length as u64).read_to_end(&mut encoded)?;
        }
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(encoded))?;
        let whole = batch.filter(|batch| batch.num_rows() == self.rows);
        whole.ok_or_else(|| internal_datafusion_err!("a spill file was cut short"))
    }
}

/// The batches in their order. Other tasks get their turn in between.
pub fn replay(batches: Vec<Stored>) -> Batches {
    let load = |stored: Stored| async move {
        match stored.is_in_memory() {
            true => tokio::task::coop::consume_budget().await,
            false => tokio::task::yield_now().await,
        }
        stored.load()
    };
    stream::iter(batches).then(load).boxed()
}

/// Batches that are needed later: in memory while the budget lasts, and then on disk.
pub struct Spool {
    budget: Budget,
    spill: Spill,
    batches: Vec<Stored>,
}

impl Spool {
    pub fn new(budget: Budget, spill: Spill) -> Self {
        Self { budget, spill, batches: Vec::new() }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for piece in pieces(batch, self.budget.batch_bytes()) {
            self.batches.push(match self.budget.try_grow(batch_bytes(&piece)) {
                true => Stored::in_memory(self.budget.to_hold(&piece)?),
                false => self.spill.put(&piece)?,
            });
        }
        Ok(())
    }

    /// Adds a batch whose memory is somebody else's, so that spilling it would free none.
    pub fn push_borrowed(&mut self, batch: RecordBatch) {
        let pieces = pieces(batch, self.budget.batch_bytes());
        self.batches.extend(pieces.into_iter().map(Stored::in_memory));
    }

    pub fn batches(&self) -> &[Stored] {
        &self.batches
    }

    pub fn replay(self: &Arc<Self>) -> Batches {
        self.replay_part(0, 1)
    }

    /// One of `parts` runs of neighbouring batches.
    pub fn replay_part(self: &Arc<Self>, part: usize, parts: usize) -> Batches {
        let (spool, start) = (Arc::clone(self), |part| self.batches.len() * part / parts);
        let batches =
            replay(self.batches[start(part)..start(part + 1)].to_vec()).inspect(move |_| {
                let _reserved_until_the_end = &spool;
            });
        batches.boxed()
    }
}
