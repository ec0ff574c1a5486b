//! A folder of small JSON files that users name, as tags and consumers are.

use std::marker::PhantomData;

use headwater_base::{Error, Result};
use headwater_spec::{from_json, sealed};
use serde::de::DeserializeOwned;

use crate::storage::{Location, check_name, read_all};

/// The content of such a file.
pub trait Content: DeserializeOwned {
    /// `tag` or `consumer`.
    const KIND: &str;

    /// Refuses one that decodes, but is not fit for use.
    fn check(&self, _name: &str) -> Result<()> {
        Ok(())
    }
}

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
pub struct NamedFiles<T> {
    folder: Location,
    content: PhantomData<T>,
}

impl<T: Content> NamedFiles<T> {
    pub fn new(branch: &Location) -> Self {
        Self { folder: branch.join(T::KIND), content: PhantomData }
    }

    pub(super) fn file(&self, name: &str) -> Result<Location> {
        check_name(T::KIND, name)?;
        Ok(self.folder.join(format_args!("{}-{name}", T::KIND)))
    }

    pub async fn get(&self, name: &str) -> Result<Option<T>> {
        let found: Option<T> = read(&self.file(name)?).await?;
        found.map(|found| found.check(name).map(|()| found)).transpose()
    }

    /// All of them, by name. One that cannot be read is an error, since cleanup relies on this.
    pub async fn list(&self) -> Result<Vec<Named<T>>> {
        let prefix = format!("{}-", T::KIND);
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
        let mut found: Vec<_> = read_all(reads).await?.into_iter().flatten().collect();
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    /// Deletes its own file and nothing else. Says whether there was one.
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
