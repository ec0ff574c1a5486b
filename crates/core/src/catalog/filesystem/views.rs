//! Views, each a file in its database's `.views` folder, where other engines look for no table.

use headwater_base::{Error, Result};
use headwater_spec::{ViewSchema, from_json, sealed};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::FileSystemCatalog;
use crate::catalog::TableName;
use crate::storage::Location;

const FOLDER: &str = ".views";
const SUFFIX: &str = ".json";
const VERSION: i32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: i32,
    #[serde(flatten)]
    view: ViewSchema,
}

impl FileSystemCatalog {
    pub(super) fn view_file(&self, name: &TableName) -> Result<Location> {
        Ok(self
            .database_root(&name.database)?
            .join(format_args!("{FOLDER}/{}{SUFFIX}", name.table)))
    }

    pub(super) async fn list_views(&self, database: &str) -> Result<Vec<String>> {
        let files = self.database_root(database)?.join(FOLDER).list().await?.files;
        let names = files.iter().filter_map(|file| file.location.name().strip_suffix(SUFFIX));
        Ok(names.sorted().map(Into::into).collect())
    }

    pub(super) async fn read_view(&self, name: &TableName) -> Result<Option<ViewSchema>> {
        #[derive(Deserialize)]
        struct Header {
            version: i32,
        }
        let file = self.view_file(name)?;
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        sealed::require(&bytes).map_err(|error| error.in_file(&file))?;
        match from_json(&file, &bytes)? {
            Header { version: VERSION } => Ok(Some(from_json::<Stored>(&file, &bytes)?.view)),
            Header { version } => Err(Error::newer_format(file, version)),
        }
    }

    pub(super) async fn write_view(
        &self,
        name: &TableName,
        view: ViewSchema,
        replaces: bool,
    ) -> Result<bool> {
        let file = self.view_file(name)?;
        file.check_listable()?;
        let bytes = sealed::encode(&Stored { version: VERSION, view })?;
        let written = match replaces {
            true => file.overwrite(bytes).await.map(|()| true),
            false => file.create(bytes).await,
        };
        written.map_err(Error::in_doubt)
    }
}
