//! `FROM 'path'`: finds the files that a path, folder, pattern or URL means, and their format.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::catalog::{TableProvider, UrlTableFactory};
use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::execution::SessionState;
use datafusion::execution::cache::TableScopedPath;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::TryStreamExt;
use headwater_base::{Error, Result, Subject};
use headwater_core::storage::Storage;
use headwater_ingest::Format;
use itertools::Itertools;
use object_store::ObjectMeta;
use parking_lot::RwLock;

use super::parquet::MendedParquet;
use super::text::TextFormat;

/// It gives no table for a path that has none of our formats, which DataFusion then tries.
#[derive(Debug)]
pub struct FilesByPath {
    pub state: Weak<RwLock<SessionState>>,
    pub storage: Arc<Storage>,
}

#[async_trait]
impl UrlTableFactory for FilesByPath {
    async fn try_new(&self, path: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let Some(state) = self.state.upgrade() else { return Ok(None) };
        // DataFusion asks for the name of each table function too.
        if state.read().table_functions().contains_key(path) {
            return Ok(None);
        }
        let state = state.read().clone();
        let Ok(url) = url_of(path) else { return Ok(None) };
        connect(state.runtime_env(), &self.storage, &url)?;
        let files = match list(&state, &url).await {
            Ok(files) => files,
            // On the disk, it may be no more than the name of a table that is not there.
            Err(_) if url.scheme() == "file" => return Ok(None),
            Err(error) => return Err(Error::from(error).context(path).into()),
        };
        let Some((format, ending)) = kind_of(&files).map_err(|error| error.context(path))? else {
            return Ok(None);
        };
        Ok(Some(listing(&state, vec![url], format, ending, &HashMap::new()).await?))
    }
}

/// The files at these paths, in a format that their names need not show.
pub async fn files_at(
    state: &SessionState,
    storage: &Storage,
    paths: &[String],
    format: Format,
    options: &HashMap<String, String>,
) -> Result<Arc<dyn TableProvider>> {
    let (mut urls, mut files) = (Vec::new(), Vec::new());
    for path in paths {
        let url = url_of(path)?;
        connect(state.runtime_env(), storage, &url)?;
        let found = list(state, &url).await.map_err(|error| Error::from(error).context(path))?;
        if found.is_empty() {
            return Err(Error::not_found(
                Subject::File,
                path,
                format!("there is no file at {path}"),
            ));
        }
        files.extend(found);
        urls.push(url);
    }
    let ending = kind_of(&files)?.map_or("", |(_, ending)| ending);
    listing(state, urls, format, ending, options).await
}

async fn listing(
    state: &SessionState,
    urls: Vec<ListingTableUrl>,
    format: Format,
    ending: &str,
    options: &HashMap<String, String>,
) -> Result<Arc<dyn TableProvider>> {
    let first = urls.first().ok_or_else(|| Error::invalid("give at least one path"))?;
    let format: Arc<dyn FileFormat> = match format {
        format if format == Format::PARQUET => MendedParquet::create(state, options)?,
        text => TextFormat::create(state, text, first, options)?,
    };
    let options = ListingOptions::new(format).with_file_extension(ending);
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options);
    let config = config.infer_partitions_from_path(state).await?.infer_schema(state).await?;
    Ok(Arc::new(ListingTable::try_new(config)?))
}

/// DataFusion finds a pattern only in a path on the disk.
fn url_of(path: &str) -> Result<ListingTableUrl> {
    let pattern = path.find(['*', '?', '[']).filter(|_| path.contains("://"));
    Ok(match pattern.and_then(|start| path[..start].rfind('/')) {
        Some(end) => ListingTableUrl::parse(&path[..=end])?.with_glob(&path[end + 1..])?,
        None => ListingTableUrl::parse(path)?,
    })
}

/// Gives DataFusion our client for a bucket, unless it has one.
pub fn connect(runtime: &RuntimeEnv, storage: &Storage, url: &ListingTableUrl) -> Result<()> {
    let bucket = url.object_store();
    let is_ours = ["s3", "s3a", "gs", "az", "abfs", "abfss"].contains(&url.scheme());
    if is_ours && runtime.object_store(&bucket).is_err() {
        let client = storage.locate(bucket.as_str())?.client();
        client.and_then(|client| runtime.register_object_store(bucket.as_ref(), client));
    }
    Ok(())
}

async fn list(state: &SessionState, url: &ListingTableUrl) -> DataFusionResult<Vec<ObjectMeta>> {
    // DataFusion would remember a folder's files for good, and miss those that came later.
    if let Some(cache) = state.runtime_env().cache_manager.get_list_files_cache() {
        cache.remove(&TableScopedPath { table: None, path: url.prefix().clone() });
    }
    let store = state.runtime_env().object_store(url)?;
    url.list_all_files(state, store.as_ref(), "").await?.try_collect().await
}

/// The format of the data files, and the end of a name that tells them from others, as `_SUCCESS`.
fn kind_of(files: &[ObjectMeta]) -> Result<Option<(Format, &str)>> {
    let names = files.iter().filter_map(|file| file.location.filename());
    let mut data = names.filter_map(|name| Some((Format::of_file(name)?, name))).collect_vec();
    // Writers keep their own notes under such names.
    let is_aside = |name: &str| name.starts_with(['_', '.']);
    if !data.iter().all(|(_, name)| is_aside(name)) {
        data.retain(|(_, name)| !is_aside(name));
    }
    let Some(&(format, first)) = data.iter().min_by_key(|(_, name)| name) else { return Ok(None) };
    if data.len() == files.len() && data.iter().all(|(other, _)| *other == format) {
        return Ok(Some((format, "")));
    }
    let ending = ending(first);
    match data.iter().find(|(_, name)| !name.ends_with(ending)) {
        None => Ok(Some((format, ending))),
        Some((_, other)) => Err(Error::invalid(format!(
            "{first} and {other} are different kinds of file. Choose with a pattern, such as *{ending}"
        ))),
    }
}

/// The shortest end of a name that shows its format: `.csv`, or `.csv.gz`.
fn ending(name: &str) -> &str {
    let mut endings = name.rmatch_indices('.').map(|(dot, _)| &name[dot..]);
    endings.find(|ending| Format::of_file(ending).is_some()).unwrap_or(name)
}
