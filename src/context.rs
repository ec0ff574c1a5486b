//! [`Headwater`], the entry point.

use std::sync::Arc;

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use headwater_base::Result;
use headwater_core::commit::CommitMessage;
use headwater_core::maintenance::{AppendCompactCoordinator, commit_messages};
use headwater_core::table::Metrics;
use itertools::Itertools;

#[cfg(feature = "distributed")]
use crate::distributed::{Cluster, Worker};
use crate::feed::ChangeFeed;
use crate::sql::{Parameters, Session};
use crate::writer::WriterBuilder;

/// A Paimon warehouse, opened in a DataFusion session. Clones share the session.
#[derive(Clone, derive_more::Debug)]
#[debug("Headwater({})", session.warehouse().root)]
pub struct Headwater {
    pub(crate) session: Session,
    pub(crate) opened: Arc<Opened>,
}

/// What further sessions start from.
pub struct Opened {
    pub config: SessionConfig,
    /// Whether SQL may name files.
    pub reads_files: bool,
    #[cfg(feature = "distributed")]
    pub cluster: Cluster,
}

/// Where a session stands between `BEGIN` and its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionStatus {
    /// Each statement commits by itself.
    Idle,
    /// Writes wait for `COMMIT`.
    Open,
    /// A statement has failed, and only `ROLLBACK` runs.
    Failed,
}

impl Headwater {
    /// Runs one statement.
    ///
    /// A query runs when its frame is collected or streamed. Anything that changes a table is
    /// done, and durable, when this returns; its frame has the outcome. The exception is a write
    /// with `$1` parameters, which runs when its frame is given their values and collected.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        self.session.run(sql, None).await
    }

    /// Like [`Self::sql`], with values for `?` and `$1`, or for `$name` and `:name`. Each stands
    /// where a literal could, and means what that would.
    ///
    /// ```
    /// use headwater::Parameters;
    ///
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t (id INT PRIMARY KEY, name STRING)").await?;
    /// let row = Parameters::Positional(vec![7.into(), "O'Hara".into()]);
    /// db.sql_with("INSERT INTO t VALUES (?, ?)", &row).await?;
    /// assert_eq!(db.text_rows("SELECT * FROM t").await?, [["7", "O'Hara"]]);
    /// # Ok(()) }
    /// ```
    pub async fn sql_with(&self, sql: &str, parameters: &Parameters) -> Result<DataFrame> {
        self.session.run(sql, Some(parameters)).await
    }

    /// Like [`Self::sql`], for a statement that the application has parsed itself.
    ///
    /// ```
    /// use headwater::datafusion::sql::parser::DFParser;
    ///
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// let script = "CREATE TABLE t (n INT) WITH ('bucket' = '-1'); INSERT INTO t VALUES (1); CALL compact('t')";
    /// for statement in DFParser::parse_sql(script)? {
    ///     db.statement(statement).await?;
    /// }
    /// assert_eq!(db.sql("SELECT * FROM t").await?.count().await?, 1);
    /// # Ok(()) }
    /// ```
    pub async fn statement(&self, statement: Statement) -> Result<DataFrame> {
        self.session.run_parsed(statement).await
    }

    /// Runs one statement, and gives its rows as sqllogictest writes them: with `NULL`, and `(empty)`
    /// for the empty string.
    ///
    /// ```
    /// use headwater::Headwater;
    /// use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
    ///
    /// struct Paimon(Headwater);
    /// #[async_trait::async_trait]
    /// impl AsyncDB for Paimon {
    ///     type Error = headwater::Error;
    ///     type ColumnType = DefaultColumnType;
    ///     async fn run(&mut self, sql: &str) -> headwater::Result<DBOutput<DefaultColumnType>> {
    ///         Ok(DBOutput::Rows { types: Vec::new(), rows: self.0.text_rows(sql).await? })
    ///     }
    ///     async fn shutdown(&mut self) {}
    /// }
    ///
    /// # #[tokio::main] async fn main() {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let warehouse = folder.path().to_str().unwrap();
    /// let mut runner = Runner::new(|| async { Headwater::open(warehouse).await.map(Paimon) });
    /// let script = "statement ok\nCREATE TABLE t AS SELECT 1 AS n, '' AS s, NULL AS z\n\n\
    ///               query ITT\nSELECT * FROM t\n----\n1 (empty) NULL\n";
    /// runner.run_script_async(script).await.unwrap();
    /// # }
    /// ```
    pub async fn text_rows(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        let (mut rows, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
        for batch in self.sql(sql).await?.collect().await? {
            let columns =
                batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
            let columns: Vec<_> = columns.try_collect()?;
            for row in 0..batch.num_rows() {
                let cells = columns.iter().map(|column| column.value(row).try_to_string());
                rows.push(
                    cells
                        .map_ok(|cell| if cell.is_empty() { "(empty)".into() } else { cell })
                        .try_collect()?,
                );
            }
        }
        Ok(rows)
    }

    /// The database that `USE` has chosen.
    pub fn current_database(&self) -> String {
        self.session.current_database()
    }

    /// Whether this session has run a `BEGIN` that it has not ended.
    pub fn transaction_status(&self) -> TransactionStatus {
        match self.session.catalog.transaction() {
            None => TransactionStatus::Idle,
            Some(open) if open.has_failed() => TransactionStatus::Failed,
            Some(_) => TransactionStatus::Open,
        }
    }

    /// Rolls back an open transaction, flushes the realtime tables that this connection has written,
    /// so that other hosts and engines see their rows, and [waits for maintenance](Self::wait_for_maintenance).
    /// Call it before the program ends. The connection stays usable.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t (n INT) WITH ('realtime.enabled' = 'true')").await?;
    /// db.sql("INSERT INTO t VALUES (1)").await?;
    /// db.close().await?;
    /// assert_eq!(db.metrics().commits, 1);
    /// # Ok(()) }
    /// ```
    pub async fn close(&self) -> Result<()> {
        self.session.end_transaction(false).await?;
        self.session.warehouse().maintenance.close().await
    }

    /// Waits for the compaction and expiry that this connection's writes so far have called for.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t (n INT) WITH ('compaction.min.file-num' = '2')").await?;
    /// db.sql("INSERT INTO t VALUES (1)").await?;
    /// db.sql("INSERT INTO t VALUES (2)").await?;
    /// db.wait_for_maintenance().await;
    /// assert_eq!(db.sql("SELECT * FROM t$files").await?.count().await?, 1);
    /// # Ok(()) }
    /// ```
    pub async fn wait_for_maintenance(&self) {
        self.session.warehouse().maintenance.wait_for_rounds(None).await;
    }

    /// The DataFusion context. It runs by itself whatever DataFusion's parser and planner let through.
    pub fn context(&self) -> &SessionContext {
        &self.session.context
    }

    /// The changes and checkpoints of `table`, which is `t`, `db.t` or `t$branch_b`.
    pub async fn changes(&self, table: &str) -> Result<ChangeFeed> {
        Ok(ChangeFeed::new(self.session.clone(), self.session.table(table).await?))
    }

    /// Starts to open a `Writer` for `table` (`t` or `db.t`). [`WriterBuilder`] has an example.
    pub fn writer(&self, table: impl Into<String>) -> WriterBuilder {
        WriterBuilder::new(&self.session, table.into())
    }

    /// Starts to listen at `address` as a [`Worker`] for this warehouse. Port 0 takes a free one.
    ///
    /// It needs a [token](crate::HeadwaterBuilder::worker_token).
    #[cfg(feature = "distributed")]
    pub async fn worker(&self, address: std::net::SocketAddr) -> Result<Worker> {
        Worker::bind(self.session.warehouse(), &self.opened.cluster, address)
    }

    /// What this connection's writers have done so far.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE t (n INT)").await?;
    /// db.sql("INSERT INTO t VALUES (1)").await?;
    /// let metrics = db.metrics();
    /// assert_eq!((metrics.commits, metrics.upkeep_failures), (1, 0));
    /// # Ok(()) }
    /// ```
    pub fn metrics(&self) -> Metrics {
        self.session.warehouse().metrics()
    }

    /// A coordinator for the latest snapshot of `table` (`t` or `db.t`), which must be an append
    /// table without buckets.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> headwater::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let db = headwater::Headwater::open(folder.path().to_str().unwrap()).await?;
    /// db.sql("CREATE TABLE log (day INT, n INT) WITH ('write-only' = 'true') PARTITIONED BY (day)").await?;
    /// db.sql("INSERT INTO log VALUES (1, 10)").await?;
    /// db.sql("INSERT INTO log VALUES (1, 20)").await?;
    ///
    /// let coordinator = db.append_compact_coordinator("log").await?;
    /// let coordinator = coordinator.with_partition([("day", "1")]).with_option("compaction.min.file-num", "2");
    /// let messages = coordinator.run().await?;
    /// assert_eq!(messages[0].compact_before().count(), 2);
    /// db.commit(messages).await?;
    /// # Ok(()) }
    /// ```
    pub async fn append_compact_coordinator(
        &self,
        table: &str,
    ) -> Result<AppendCompactCoordinator> {
        AppendCompactCoordinator::new(self.session.table(table).await?)
    }

    /// Commits the messages of one coordinator as one snapshot, and returns its id. With no
    /// messages there is no snapshot.
    ///
    /// If another writer has replaced one of the files or deleted rows from it, nothing is
    /// committed and the error is a [conflict](crate::ErrorKind::Conflict).
    pub async fn commit(&self, messages: Vec<CommitMessage>) -> Result<Option<i64>> {
        commit_messages(messages).await
    }

    /// The message that [`CommitMessage::into_bytes`] gave these bytes for, in this or another process.
    ///
    /// It is a [conflict](crate::ErrorKind::Conflict) if the table's schema has changed since, or the
    /// snapshot that the work was done on has expired.
    pub async fn commit_message(&self, bytes: &[u8]) -> Result<CommitMessage> {
        self.session.warehouse().receive(bytes).await
    }
}
