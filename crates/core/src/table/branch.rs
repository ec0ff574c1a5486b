//! A table's other branches.

use headwater_base::{Error, Result, Subject};

use super::Table;
use crate::catalog::{Pending, all_branches, branch_root, branches_in};
use crate::storage::Location;

impl Table {
    pub fn root_of_branch(&self, branch: Option<&str>) -> Location {
        branch_root(self.root(), branch)
    }

    /// The names of the branches besides main, sorted, even of one that is half made or deleted.
    pub async fn branches(&self) -> Result<Vec<String>> {
        branches_in(self.root()).await
    }

    /// Those of [`Self::branches`] that are not being made or deleted.
    pub async fn visible_branches(&self) -> Result<Vec<String>> {
        let mut names = self.branches().await?;
        if let Some(Pending::DropBranch { name }) = Pending::load(self.root()).await? {
            names.retain(|other| *other != name);
        }
        Ok(names)
    }

    /// `None` for main, and then [`Self::branches`].
    pub async fn all_branches(&self) -> Result<Vec<Option<String>>> {
        all_branches(self.root()).await
    }

    /// The latest version of a branch of this table, if there is one of this name.
    pub async fn find_branch(&self, name: &str) -> Result<Option<Self>> {
        let found = Self::load(self.place.on_branch(name)?.into()).await?;
        Ok(found.map(|branch| Self { held: self.held.clone(), ..branch }))
    }

    pub async fn branch(&self, name: &str) -> Result<Self> {
        match self.find_branch(name).await? {
            Some(branch) => Ok(branch),
            None => Err(self.no_such_branch(name).await?),
        }
    }

    /// The error for a branch that does not exist, which lists those that do.
    pub async fn no_such_branch(&self, name: &str) -> Result<Error> {
        let known = match self.visible_branches().await? {
            names if names.is_empty() => "it has only main".to_owned(),
            names => format!("besides main there are {}", names.join(", ")),
        };
        let message = format!("there is no branch '{name}': {known}");
        Ok(self.context(Error::not_found(Subject::Branch, name, message)))
    }
}
