//! Saves: names that keep one root until they are dropped.

use headwater_base::{Error, Result};

use super::Catalog;
use super::database::{Commit, Sql};
use super::operations::{Outcome, Request};
use crate::read::Root;

impl Catalog {
    /// Keeps `root` under a name that no other save has.
    pub fn save(&self, operation: &str, name: &str, root: &Root) -> Result<()> {
        let save = |sql: Sql<'_>| {
            self.require_sealed(sql, [root.id()])?;
            let row = (name, root.id());
            sql.execute("INSERT OR IGNORE INTO saves VALUES (?, ?)", row).map(Outcome::of_rows)
        };
        if self.once(operation, Request::new("save", name).word(root.id()), save)?.applied {
            return Ok(());
        }
        Err(Error::invalid(format_args!(
            "{} already has a save named {name:?}. Drop it or choose another name",
            self.folder().display()
        )))
    }

    /// Pins and maps a saved root.
    pub fn acquire_save(&self, name: &str) -> Result<Option<Root>> {
        self.write(Commit::Lazy, |sql| {
            let save = sql.row("SELECT head FROM saves WHERE name = ?", [name])?;
            save.map(|(head,)| self.load_root(sql, head)).transpose()
        })
    }

    /// Forgets a save, and tells whether there was one. Its readers are not disturbed.
    pub fn drop_save(&self, operation: &str, name: &str) -> Result<bool> {
        let query = "DELETE FROM saves WHERE name = ?";
        let delete = |sql: Sql<'_>| sql.execute(query, [name]).map(Outcome::of_rows);
        Ok(self.once(operation, Request::new("drop-save", name), delete)?.applied)
    }

    /// The names of all saves, in order.
    pub fn saves(&self) -> Result<Vec<String>> {
        self.read(|sql| sql.column("SELECT name FROM saves ORDER BY name", ()))
    }
}
