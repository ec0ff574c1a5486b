//! Reading and adding the schema files of one branch.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use headwater_base::Result;
use headwater_spec::{TableSchema, from_json, to_json};
use parking_lot::Mutex;

use super::{Notices, highest, numbered_files};
use crate::storage::{CommitWatch, FileStatus, Location, Storage};

const FOLDER: &str = "schema";
const PREFIX: &str = "schema-";

/// A branch's `schema` folder.
#[derive(Debug, Clone)]
pub struct SchemaStore {
    storage: Arc<Storage>,
    folder: Location,
    /// The schema of a table that is being filled, whose file is yet to be written.
    unpublished: Option<Arc<Schemas>>,
}

/// The newest schema of a branch, and the others as they are asked for.
#[derive(Debug)]
pub struct Schemas {
    latest: Arc<TableSchema>,
    /// The newest file's bytes. A table that was dropped and made again has the same ids.
    fingerprint: Bytes,
    /// What an object store knows those bytes by.
    tag: Option<String>,
    folder: Location,
    others: Mutex<HashMap<i64, Arc<TableSchema>>>,
}

impl SchemaStore {
    pub fn new(storage: &Arc<Storage>, branch: &Location) -> Self {
        Self { storage: Arc::clone(storage), folder: branch.join(FOLDER), unpublished: None }
    }

    /// The file that makes a folder a table.
    pub fn first_file(root: &Location) -> Location {
        file(&root.join(FOLDER), 0)
    }

    /// This store, as if `schema` were its newest file.
    pub fn with_unpublished(self, schema: TableSchema) -> Self {
        Self { unpublished: Some(self.adopt(Arc::new(schema), Vec::new())), ..self }
    }

    pub fn is_unpublished(&self) -> bool {
        self.unpublished.is_some()
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    pub fn file(&self, id: i64) -> Location {
        file(&self.folder, id)
    }

    pub async fn ids(&self) -> Result<Vec<i64>> {
        numbered_files(&self.folder, PREFIX).await
    }

    /// The schemas as they are now, or `None` if there is no table here.
    pub async fn load(&self) -> Result<Option<Arc<Schemas>>> {
        self.load_listed(self.folder.tags_after(PREFIX).await?).await
    }

    /// The same together with the notices, for which an object store takes no further request.
    pub async fn load_with_notices(&self) -> Result<(Option<Arc<Schemas>>, Notices)> {
        if self.is_unpublished() {
            return Ok((self.unpublished.clone(), Notices::default()));
        }
        let listed = self.folder.tags_after(PREFIX).await?;
        match listed.as_deref().map(Notices::of) {
            Some(notices) => Ok((self.load_listed(listed).await?, notices)),
            None => Ok((self.load_listed(None).await?, self.notices().await?)),
        }
    }

    pub async fn notices(&self) -> Result<Notices> {
        Ok(match self.folder.tags_after(PREFIX).await? {
            Some(listed) => Notices::of(&listed),
            None => Notices::on_disk(self.folder.join(Notices::PENDING).exists().await?),
        })
    }

    async fn load_listed(&self, listed: Option<Vec<FileStatus>>) -> Result<Option<Arc<Schemas>>> {
        let name = self.folder.to_string();
        let known = self.storage.cache().get::<Schemas>(&name);
        let newest = match listed {
            Some(listed) => highest(listed, PREFIX),
            None if let Some(known) = &known
                && self.is_unchanged(known).await? =>
            {
                return Ok(Some(Arc::clone(known)));
            }
            None => self.ids().await?.pop().map(|id| (id, None)),
        };
        let Some((id, tag)) = newest else { return Ok(None) };
        if let Some(known) = known.filter(|k| k.latest.id == id && tag.is_some() && k.tag == tag) {
            return Ok(Some(known));
        }
        let file = self.file(id);
        let Some(fingerprint) = file.read_if_present().await? else { return Ok(None) };
        let bytes = 4 * fingerprint.len();
        let (latest, folder) = (decode(&file, id, &fingerprint)?, self.folder.clone());
        let schemas =
            Arc::new(Schemas { latest, fingerprint, tag, folder, others: Mutex::default() });
        self.storage.cache().insert(&name, Arc::clone(&schemas), bytes);
        Ok(Some(schemas))
    }

    /// On a disk this is quicker than a listing.
    async fn is_unchanged(&self, known: &Schemas) -> Result<bool> {
        let bytes = self.file(known.latest.id).read_if_present().await?;
        Ok(bytes.as_ref() == Some(&known.fingerprint)
            && !self.file(known.latest.id + 1).exists().await?)
    }

    /// Schemas that were not read from here, such as those that another process has loaded.
    pub fn adopt(&self, latest: Arc<TableSchema>, others: Vec<Arc<TableSchema>>) -> Arc<Schemas> {
        let others = Mutex::new(others.into_iter().map(|schema| (schema.id, schema)).collect());
        let (fingerprint, tag) = Default::default();
        Arc::new(Schemas { latest, fingerprint, tag, folder: self.folder.clone(), others })
    }

    /// Adds a schema unless its id is taken, and says whether it did.
    pub async fn create(&self, schema: &TableSchema) -> Result<bool> {
        CommitWatch::note();
        self.file(schema.id).create(to_json(schema)?).await
    }
}

impl Schemas {
    pub fn latest(&self) -> &Arc<TableSchema> {
        &self.latest
    }

    /// The schemas besides the latest that have been asked for so far.
    pub fn loaded(&self) -> Vec<Arc<TableSchema>> {
        self.others.lock().values().cloned().collect()
    }

    pub async fn get(&self, id: i64) -> Result<Arc<TableSchema>> {
        if id == self.latest.id {
            return Ok(Arc::clone(&self.latest));
        }
        if let Some(schema) = self.others.lock().get(&id) {
            return Ok(Arc::clone(schema));
        }
        let file = file(&self.folder, id);
        let schema = decode(&file, id, &file.read().await?)?;
        self.others.lock().insert(id, Arc::clone(&schema));
        Ok(schema)
    }

    /// Whether `self` continues `earlier`, rather than being another table of the same name.
    pub async fn descends_from(&self, earlier: &Self) -> Result<bool> {
        Ok((self.latest.first_schema_id()..=self.latest.id).contains(&earlier.latest.id)
            && self.get(earlier.latest.id).await? == earlier.latest)
    }
}

fn file(folder: &Location, id: i64) -> Location {
    folder.join(format_args!("{PREFIX}{id}"))
}

fn decode(file: &Location, id: i64, bytes: &[u8]) -> Result<Arc<TableSchema>> {
    let schema = TableSchema { id, ..from_json(file, bytes)? };
    schema.upgraded().map(Arc::new).map_err(|error| error.in_file(file))
}
