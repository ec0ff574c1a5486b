//! A folder of small JSON files that users name, as tags and consumers are.

use futures::{StreamExt, TryStreamExt, stream};
use headwater_base::{Error, Result};
use headwater_spec::{from_json, sealed};
use serde::de::DeserializeOwned;

use crate::storage::{Location, check_name};

const CONCURRENT_READS: usize = 16;

/// A tag or consumer, as a listing finds it.
#[derive(Debug, Clone)]
pub struct Named<T> {
    pub name: String,
    pub value: T,
    /// When its file was last written, by the store's clock.
    pub modified_millis: i64,
}

/// The files `<kind>/<kind>-<name>` of one branch. They can be replaced, so none is cached.
#[derive(Debug, Clone)]
pub(super) struct NamedFiles {
    kind: &'static str,
    folder: Location,
}

impl NamedFiles {
    pub fn new(branch: &Location, kind: &'static str) -> Self {
        Self { kind, folder: branch.join(kind) }
    }

    pub fn file(&self, name: &str) -> Result<Location> {
        check_name(self.kind, name)?;
        Ok(self.folder.join(format_args!("{}-{name}", self.kind)))
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read(&self.file(name)?).await
    }

    /// All of them, by name. One that cannot be read is an error, since cleanup relies on this.
    pub async fn list<T: DeserializeOwned>(&self) -> Result<Vec<Named<T>>> {
        let prefix = format!("{}-", self.kind);
        let mut reads = Vec::new();
        for file in self.folder.list().await?.files {
            let Some(name) = file.location.name().strip_prefix(&prefix).map(String::from) else {
                continue;
            };
            reads.push(async move {
                let modified_millis = file.modified_millis;
                let value = read(&file.location).await?;
                Ok::<_, Error>(value.map(|value| Named { name, value, modified_millis }))
            });
        }
        let found: Vec<_> = stream::iter(reads).buffered(CONCURRENT_READS).try_collect().await?;
        let mut found: Vec<_> = found.into_iter().flatten().collect();
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    /// Says whether there was one to delete.
    pub async fn delete(&self, name: &str) -> Result<bool> {
        let file = self.file(name)?;
        let existed = file.exists().await?;
        file.delete().await?;
        self.folder.sync_names().await?;
        Ok(existed)
    }
}

async fn read<T: DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
    sealed::check(&bytes).map_err(|error| error.in_file(file))?;
    from_json(file, &bytes).map(Some)
}
