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
use futures::TryStreamExt;
use headwater_base::{Error, Result};
use headwater_ingest::Format;
use itertools::Itertools;
use object_store::ObjectMeta;
use parking_lot::RwLock;

use super::parquet::MendedParquet;
use super::text::TextFormat;

/// It gives no table for a path that has none of our formats, which DataFusion then tries.
#[derive(Debug)]
pub struct FilesByPath(pub Weak<RwLock<SessionState>>);

#[async_trait]
impl UrlTableFactory for FilesByPath {
    async fn try_new(&self, path: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let Some(state) = self.0.upgrade() else { return Ok(None) };
        // DataFusion asks for the name of each table function too.
        if state.read().table_functions().contains_key(path) {
            return Ok(None);
        }
        let state = state.read().clone();
        let Ok(url) = ListingTableUrl::parse(path) else { return Ok(None) };
        let Ok(files) = list(&state, &url).await else { return Ok(None) };
        let Some((format, ending)) = kind_of(&files).map_err(|error| error.context(path))? else {
            return Ok(None);
        };

        let format: Arc<dyn FileFormat> = match format {
            format if format == Format::PARQUET => MendedParquet::create(&state, &HashMap::new())?,
            text => TextFormat::create(&state, text, &url, &HashMap::new())?,
        };
        let options = ListingOptions::new(format).with_file_extension(ending);
        let config = ListingTableConfig::new(url).with_listing_options(options);
        let config = config.infer_partitions_from_path(&state).await?.infer_schema(&state).await?;
        Ok(Some(Arc::new(ListingTable::try_new(config)?)))
    }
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
