//! The folders in which a table may delete files, whatever its manifests say.

use std::sync::Arc;

use headwater_base::Result;
use headwater_spec::TableSchema;

use super::folders::{all_branches, branch_root};
use crate::metadata::SchemaStore;
use crate::storage::{Location, Storage};

/// The external paths that any schema of any branch has configured.
#[derive(Debug, Default)]
pub struct ExternalRoots {
    pub data: Vec<Location>,
    pub index: Vec<Location>,
    /// Whether another path is on a store that cannot be used, such as HDFS. A schema is kept for
    /// good, so that must not stop the cleanup of the rest.
    pub has_unreachable: bool,
    /// All that were looked through.
    pub schemas: Vec<Arc<TableSchema>>,
}

impl ExternalRoots {
    pub async fn of(storage: &Arc<Storage>, root: &Location) -> Result<Self> {
        let mut roots = Self::default();
        for branch in all_branches(root).await? {
            let store = SchemaStore::new(storage, &branch_root(root, branch.as_deref()));
            let Some(schemas) = store.load().await? else { continue };
            for id in store.ids().await? {
                let schema = schemas.get(id).await?;
                let options = &schema.options;
                let has_data = add(storage, &mut roots.data, options.external_paths()?.0);
                let has_index = add(storage, &mut roots.index, options.index_external_path()?);
                roots.has_unreachable |= !has_data || !has_index;
                roots.schemas.push(schema);
            }
        }
        Ok(roots)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Location> {
        self.data.iter().chain(&self.index)
    }
}

/// Returns whether the stores of all the URLs can be used.
fn add(
    storage: &Storage,
    roots: &mut Vec<Location>,
    urls: impl IntoIterator<Item = String>,
) -> bool {
    let mut has_all = true;
    // A relative path would mean another folder in each process.
    for url in urls.into_iter().filter(|url| url.contains(":/") || url.starts_with('/')) {
        match storage.locate(&url) {
            Ok(root) if roots.contains(&root) => {}
            Ok(root) => roots.push(root),
            Err(_) => has_all = false,
        }
    }
    has_all
}

/// Those of `files` that lie in the table's folder or on its external paths.
pub async fn within_territory(
    storage: &Arc<Storage>,
    root: &Location,
    files: Vec<Location>,
) -> Result<Vec<Location>> {
    let (mut inside, outside): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.is_within(root));
    if outside.is_empty() {
        return Ok(inside);
    }
    let roots = ExternalRoots::of(storage, root).await?;
    for file in outside {
        match roots.iter().any(|root| file.is_within(root)) {
            true => inside.push(file),
            false => {
                tracing::warn!("{file} is not deleted, since it is on none of the paths of {root}")
            }
        }
    }
    Ok(inside)
}
