//! Keeps DataFusion's own file writers, `COPY` and `INSERT` into files, out of Paimon's folders.

use std::path::{Path, PathBuf};

use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::listing::{ListingTable, ListingTableUrl};
use datafusion::logical_expr::{Analyze, Explain, LogicalPlan};
use futures::future::join_all;
use headwater_base::{Error, Result};
use headwater_core::metadata::SchemaStore;
use headwater_core::realtime::DEFAULT_FOLDER;
use headwater_core::storage::Location;
use headwater_core::warehouse::Warehouse;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::plans::provider_of;
use crate::provider::{block_on, connect};

pub fn check_output_files(
    warehouse: &Warehouse,
    plan: LogicalPlan,
) -> DataFusionResult<LogicalPlan> {
    let mut statement = &plan;
    while let LogicalPlan::Analyze(Analyze { input, .. })
    | LogicalPlan::Explain(Explain { plan: input, .. }) = statement
    {
        statement = input;
    }
    match statement {
        LogicalPlan::Copy(copy) => check(warehouse, &ListingTableUrl::parse(&copy.output_url)?)?,
        LogicalPlan::Dml(write) if let Some(files) = provider_of::<ListingTable>(&write.target) => {
            files.table_paths().iter().try_for_each(|url| check(warehouse, url))?
        }
        _ => {}
    }
    Ok(plan)
}

fn check(warehouse: &Warehouse, url: &ListingTableUrl) -> Result<()> {
    let (storage, root) = (&warehouse.resources.storage, &warehouse.root);
    let runtime = warehouse.resources.compute.runtime();
    let on_disk = |path: &Path| storage.locate(&without_links(path).to_string_lossy());
    let target = match url.get_url().to_file_path() {
        Ok(path) if url.scheme() == "file" => on_disk(&path)?,
        _ => match storage.locate(&format!("{}{}", url.object_store(), url.prefix())) {
            Ok(target) => target,
            // The application's own kind of store, on which we have no tables.
            Err(_) => return Ok(()),
        },
    };
    let warehouse = root.local_path().map_or_else(|| Ok(root.clone()), on_disk)?;
    let inside = target.relative_to(&warehouse);
    let top = inside.and_then(|path| path.split('/').next()).unwrap_or_default();
    let why = if storage.is_read_only() && (inside.is_some() || target == warehouse) {
        "the warehouse is open read-only"
    } else if top.ends_with(".db") && (top != target.name() || url.is_collection())
        || top == DEFAULT_FOLDER
        || is_in_table(target.clone())?
    {
        "it is among the files of Paimon's tables. Choose another path, or INSERT into a table"
    } else {
        return connect(&runtime, storage, url);
    };
    Err(Error::invalid(format!("cannot write {target}: {why}")))
}

/// The path that a write would reach.
fn without_links(path: &Path) -> PathBuf {
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

fn is_in_table(target: Location) -> Result<bool> {
    // A data file at an external path has no table above it. Whatever its prefix, it has an id.
    let bucket = target.parent().name().strip_prefix("bucket-").map(str::parse::<u32>);
    let is_id = |part: &[u8]| Uuid::try_parse_ascii(part).is_ok();
    if target.name().as_bytes().windows(Hyphenated::LENGTH).any(is_id)
        && matches!(bucket, Some(Ok(_)))
    {
        return Ok(true);
    }
    let above = |folder: &Location| Some(folder.parent()).filter(|parent| parent != folder);
    let schemas: Vec<_> =
        std::iter::successors(Some(target), above).map(|f| SchemaStore::first_file(&f)).collect();
    block_on(async move {
        // A folder that we may not look into is none of our tables.
        let found = join_all(schemas.iter().map(Location::exists)).await;
        Ok(found.into_iter().any(|is| is.unwrap_or(false)))
    })
}
