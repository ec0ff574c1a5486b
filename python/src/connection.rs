//! A session on a warehouse, and the calls that start work on it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use datafusion::arrow::datatypes::DataType;
use headwater::ingest::Progress;
use headwater::{Error, Headwater, HeadwaterBuilder, Result, Version, WriteMode, WriteOptions};
use headwater_base::script::split_script;
use headwater_cli::{IngestArgs, parse_size, with_aws_profile};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::answer::Answer;
use crate::catalog;
use crate::changes::Changes;
use crate::error::{OrRaise, exception};
use crate::import::Input;
use crate::parameters::parameters;
use crate::threads::{Owned, Threads};
use crate::turns::{Role, Turns};
use crate::writer::Writer;

#[pyclass(frozen)]
pub struct Connection {
    threads: &'static Threads,
    /// It is `None` once closed.
    session: Mutex<Option<Owned<Arc<Turns>>>>,
}

#[derive(FromPyObject)]
enum Since {
    Snapshot(i64),
    Tag(String),
}

impl Connection {
    fn of(threads: &'static Threads, db: Headwater, autocommit: bool) -> Self {
        let session = Owned::new(threads, Arc::new(Turns::new(db, autocommit)));
        Self { threads, session: Some(session).into() }
    }

    fn turns(&self, py: Python<'_>) -> PyResult<Arc<Turns>> {
        let turns = self.session.lock().as_ref().map(|owned| owned.get().cloned());
        let turns = turns.unwrap_or_else(|| Err(Error::invalid("the connection is closed")));
        turns.map_err(|why| exception(py, "InterfaceError", why))
    }

    fn db(&self, py: Python<'_>) -> PyResult<Headwater> {
        Ok(self.turns(py)?.db.clone())
    }

    /// Waits for `work`, and tells `progress` how many rows have been written and how many there are.
    fn watch<T: Send + 'static>(
        &self,
        progress: &Bound<'_, PyAny>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<T> {
        let (py, db) = (progress.py(), self.db(progress.py())?);
        let earlier = db.metrics().rows_processed;
        self.threads.watch(py, work, || {
            py.check_signals()?;
            let metrics = db.metrics();
            let (done, left) = (metrics.rows_processed - earlier, metrics.rows_remaining);
            progress.call1((done, if left == 0 { 0 } else { done + left })).map(drop)
        })
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(
        py: Python<'_>,
        warehouse: String,
        read_only: bool,
        autocommit: bool,
        memory_limit: Option<String>,
        realtime_dir: Option<PathBuf>,
        storage_options: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let threads = Threads::current(py)?;
        let db = threads.wait(py, async move {
            let limit = memory_limit.as_deref().map(parse_size).transpose();
            let limit = limit.map_err(|why| Error::invalid(why).in_option("memory_limit"))?;
            let mut builder = Headwater::builder(warehouse).read_only(read_only);
            builder = limit.into_iter().fold(builder, HeadwaterBuilder::memory_limit);
            builder = realtime_dir.into_iter().fold(builder, HeadwaterBuilder::realtime_dir);
            for (key, value) in storage_options {
                builder = builder.storage_option(&key, value);
            }
            with_aws_profile(builder).await.open().await
        })?;
        Ok(Self::of(threads, db, autocommit))
    }

    fn session(&self, py: Python<'_>, autocommit: bool) -> PyResult<Self> {
        let db = self.db(py)?;
        Ok(Self::of(self.threads, self.threads.here(py, || db.session())?, autocommit))
    }

    /// Runs a script, and gives the answer of its last statement.
    fn sql(
        &self,
        script: String,
        values: Option<&Bound<'_, PyAny>>,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<Answer> {
        let (turns, values) = (self.turns(progress.py())?, values.map(parameters).transpose()?);
        let (threads, thread) = (self.threads, thread::current().id());
        self.watch(progress, async move {
            let mut statements = split_script(&script).map_err(Error::invalid)?;
            match &mut statements[..] {
                // An error then counts its lines as the caller does.
                [only] => only.text = script,
                [_, _, ..] if values.is_some() => {
                    return Err(Error::invalid("with parameters, one statement runs at a time"));
                }
                _ => {}
            }
            let mut last = Err(Error::invalid("there is no statement"));
            for statement in statements {
                let _turn = turns.take(thread, Role::of(&statement.first_word)).await?;
                let frame = match &values {
                    Some(values) => turns.db.sql_with(&statement.text, values).await?,
                    None => turns.db.sql(&statement.text).await?,
                };
                last = Ok(Answer::of(threads, frame).await?);
            }
            last
        })
    }

    /// Whether this thread has a transaction open, and whether any has.
    fn transactions(&self, py: Python<'_>) -> PyResult<(bool, bool)> {
        let turns = self.turns(py)?;
        Ok((turns.is_in_transaction(thread::current().id()), turns.is_open()))
    }

    fn read(
        &self,
        streams: &Bound<'_, PyAny>,
        is_borrowed: bool,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<Input> {
        Input::read(self.threads, &self.db(streams.py())?, streams, is_borrowed, progress)
    }

    /// The columns of a table that are maps. It has none if it is not there.
    fn map_columns(&self, py: Python<'_>, table: String) -> PyResult<Vec<String>> {
        let db = self.db(py)?;
        self.threads.wait(py, async move {
            let Ok(table) = db.table(&table).await else { return Ok(Vec::new()) };
            let columns = table.schema().to_arrow();
            let maps =
                columns.fields().iter().filter(|f| matches!(f.data_type(), DataType::Map(..)));
            Ok(maps.map(|field| field.name().clone()).collect())
        })
    }

    fn write(
        &self,
        table: String,
        rows: &Input,
        mode: &str,
        keys: [Vec<String>; 2],
        table_options: Vec<(String, String)>,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<u64> {
        let (py, mut how) = (progress.py(), WriteOptions::default());
        how.mode = write_mode(mode).or_raise(py)?;
        ([how.primary_key, how.partition_by], how.table_options) = (keys, table_options);
        let (turns, rows, thread) =
            (self.turns(py)?, rows.take().or_raise(py)?, thread::current().id());
        self.watch(progress, async move {
            let _turn = turns.take(thread, Role::Other).await?;
            turns.db.write(&table, rows, &how).await
        })
    }

    fn register(&self, py: Python<'_>, name: &str, rows: Option<&Input>) -> PyResult<()> {
        let db = self.db(py)?;
        self.threads.here(py, || match rows {
            Some(rows) => db.register(name, rows.take()?),
            None => db.unregister(name),
        })
    }

    fn writer(&self, py: Python<'_>, table: String, source: Option<String>) -> PyResult<Writer> {
        let writer =
            source.into_iter().fold(self.db(py)?.writer(table), |it, name| it.source(name));
        Ok(Writer(Owned::new(self.threads, self.threads.wait(py, writer.open())?)))
    }

    fn changes(
        &self,
        py: Python<'_>,
        table: String,
        checkpoint: Option<String>,
        since: Since,
    ) -> PyResult<Changes> {
        let (db, threads) = (self.db(py)?, self.threads);
        let since = match since {
            Since::Snapshot(id) => Version::from(id),
            Since::Tag(name) => Version::from(name.as_str()),
        };
        threads.wait(py, async move {
            Changes::open(threads, db.changes(&table).await?, checkpoint, since).await
        })
    }

    /// Runs `headwater ingest` with these words. Returns its rows, those that the table had
    /// already, the rejected ones, and the summary as text.
    fn ingest(
        &self,
        words: Vec<OsString>,
        progress: &Bound<'_, PyAny>,
    ) -> PyResult<(u64, u64, u64, String)> {
        let (py, thread) = (progress.py(), thread::current().id());
        let (turns, read) = (self.turns(py)?, Arc::new(AtomicU64::new(0)));
        let arguments = IngestArgs::parse(words).map_err(|error| {
            let text = error.to_string();
            Error::invalid(
                text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "),
            )
        });
        let arguments = arguments.or_raise(py)?;
        let ingest = self.threads.here(py, || Ok(arguments.prepare(&turns.db)))?;
        let (stop, total, reported) =
            (ingest.stop_handle(), ingest.total_bytes(), Arc::clone(&read));
        let work = async move {
            let _turn = turns.take(thread, Role::Apart).await?;
            if turns.is_open() {
                return Err(Error::invalid("ingest commits by itself: end the transaction first"));
            }
            let report = |step: Progress| {
                if let Progress::Read(bytes) = step {
                    reported.store(bytes, Ordering::Relaxed);
                }
            };
            ingest.run_with(report).await
        };
        // What has been taken from a pipe is stored first, unless Ctrl-C comes again.
        let mut interruption = None;
        let outcome = self.threads.watch(py, work, || {
            if let Err(signal) = py.check_signals() {
                stop.request();
                interruption.replace(signal).map_or(Ok(()), Err)?;
            }
            progress.call1((read.load(Ordering::Relaxed), total.unwrap_or(0))).map(drop)
        });
        let summary = interruption.map_or(outcome, Err)?;
        Ok((summary.rows, summary.skipped.replayed, summary.skipped.rejected, summary.to_string()))
    }

    fn catalog<'py>(&self, codec: &Bound<'py, PyCapsule>) -> PyResult<Bound<'py, PyCapsule>> {
        let db = self.db(codec.py())?;
        catalog::export(self.threads, self.threads.here(codec.py(), || db.session())?, codec)
    }

    fn wait_for_maintenance(&self, py: Python<'_>) -> PyResult<()> {
        let db = self.db(py)?;
        self.threads.wait(py, async move {
            db.wait_for_maintenance().await;
            Ok(())
        })
    }

    /// Rolls back. The session that opened the warehouse also flushes, and waits for maintenance.
    fn close(&self, py: Python<'_>, has_opened: bool) -> PyResult<()> {
        let owned = self.session.lock().take();
        // A forked child leaves all that to its parent.
        let Some(turns) = owned.as_ref().and_then(|owned| owned.get().ok()).cloned() else {
            return Ok(());
        };
        drop(owned);
        self.threads.wait(py, async move {
            match (has_opened, turns.is_open()) {
                (true, _) => turns.db.close().await,
                (false, true) => turns.db.sql("ROLLBACK").await.map(drop),
                (false, false) => Ok(()),
            }
        })
    }
}

fn write_mode(name: &str) -> Result<WriteMode> {
    Ok(match name {
        "append" => WriteMode::Append,
        "overwrite" => WriteMode::Overwrite,
        "overwrite_partitions" => WriteMode::OverwritePartitions,
        "error" => WriteMode::Error,
        "ignore" => WriteMode::Ignore,
        _ => Err(Error::invalid(format!(
            "the mode is append, which upserts on a key table, overwrite, overwrite_partitions, \
             error or ignore, not {name:?}"
        )))?,
    })
}
