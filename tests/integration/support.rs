//! A warehouse in a temporary folder, and results as text.

use std::path::{Path, PathBuf};
use std::process::Command;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use headwater::Headwater;
use tempfile::TempDir;

use crate::s3::{BUCKET, Endpoint};

pub struct TestWarehouse {
    folder: TempDir,
    /// The server and the URL of one on S3, whose folder then has only the realtime logs.
    s3: Option<(Endpoint, String)>,
}

impl TestWarehouse {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), s3: None }
    }

    pub fn on_s3(endpoint: &Endpoint) -> Self {
        let url = format!("s3://{BUCKET}/{}", uuid::Uuid::new_v4());
        Self { s3: Some((endpoint.clone(), url)), ..Self::new() }
    }

    /// On the S3 server if the tests were given one, and otherwise in a folder.
    pub fn anywhere() -> Self {
        Endpoint::from_env().map_or_else(Self::new, |endpoint| Self::on_s3(&endpoint))
    }

    /// Points the `headwater` program at this warehouse.
    pub fn pass_to(&self, command: &mut Command) {
        command.args(["--warehouse", self.path()]);
        if let Some((endpoint, _)) = &self.s3 {
            endpoint.export_to(command.arg("--realtime-dir").arg(self.folder.path()));
        }
    }

    pub fn path(&self) -> &str {
        self.s3.as_ref().map_or(self.folder.path().to_str().unwrap(), |(_, url)| url)
    }

    /// A new connection, which shares nothing with the others but the files.
    pub async fn connect(&self) -> Headwater {
        let mut builder = Headwater::builder(self.path());
        if let Some((endpoint, _)) = &self.s3 {
            builder =
                builder.configure_s3(|_| endpoint.settings()).realtime_dir(self.folder.path());
        }
        builder.open().await.unwrap()
    }

    /// Every file of a table in the default database but its locks, relative to its folder and sorted.
    pub fn files(&self, table: &str) -> Vec<String> {
        let root = self.folder.path().join("default.db").join(table);
        let relative = |path: PathBuf| path.strip_prefix(&root).unwrap().to_str().unwrap().into();
        let mut files: Vec<String> = walk(&root).into_iter().map(relative).collect();
        files.retain(|file| !file.starts_with(".lock"));
        files.sort();
        files
    }
}

/// A path within the checkout. These tests are a target of `crates/cli`.
pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

/// A further seed for the simulation, which `.ci/run` takes from the hash of the commit.
pub fn commit_seed() -> Option<u64> {
    std::env::var("COMMIT_SEED").ok().map(|seed| seed.parse().unwrap())
}

/// Every file at or below a path.
pub fn walk(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each row's values as text, with `NULL` for a null.
pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let of_batch = |batch: &RecordBatch| {
        let formatter = |column| ArrayFormatter::try_new(column, &options).unwrap();
        let columns: Vec<_> = batch.columns().iter().map(|c| formatter(c.as_ref())).collect();
        let row = |row| columns.iter().map(|column| column.value(row).to_string()).collect();
        (0..batch.num_rows()).map(row).collect::<Vec<_>>()
    };
    batches.iter().flat_map(of_batch).collect()
}

/// Waits for the maintenance that follows the statement too, so that a test's files are predictable.
pub async fn try_rows(db: &Headwater, sql: &str) -> headwater::Result<Vec<String>> {
    let rows = acknowledged(db, sql).await;
    db.wait_for_maintenance().await;
    rows
}

/// The rows of a statement, as soon as it has returned.
pub async fn acknowledged(db: &Headwater, sql: &str) -> headwater::Result<Vec<String>> {
    let batches = db.sql(sql).await?.collect().await?;
    Ok(cells(&batches).into_iter().map(|row| row.join(" ")).collect())
}

/// Whether the error says that its statement may have changed rows after all.
pub fn is_in_doubt(error: &headwater::Error) -> bool {
    error.kind() == headwater::ErrorKind::CommitUnknown
}

/// The rows of a statement that must succeed, each as its values separated by spaces.
pub async fn rows(db: &Headwater, sql: &str) -> Vec<String> {
    try_rows(db, sql).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

/// Runs statements that are separated by semicolons, and must all succeed.
pub async fn run(db: &Headwater, script: &str) {
    for sql in script.split(';').filter(|sql| !sql.trim().is_empty()) {
        rows(db, sql).await;
    }
}
