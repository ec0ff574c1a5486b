//! Replayable operations: a change, its request and its outcome commit together.

use std::fmt::Write;

use headwater_base::{Error, Result};

use super::database::{Commit, Sql};
use super::{Catalog, FILES};
use crate::file::Id;

/// What an operation did.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub(super) applied: bool,
    /// The generation that it made or, if it was not applied, the one that stood in its way.
    pub(super) generation: Option<u64>,
}

impl Outcome {
    /// That of a statement which changed this many rows.
    pub(super) fn of_rows(changed: usize) -> Self {
        Self { applied: changed > 0, generation: None }
    }
}

/// A verb and its arguments, spelled so that two requests are the same only if their texts are.
pub(super) struct Request(String);

impl Request {
    pub(super) fn new(verb: &str, name: &str) -> Self {
        Self(verb.to_owned()).bytes(name.as_bytes())
    }

    pub(super) fn files(self, ids: impl IntoIterator<Item = Option<Id>>) -> Self {
        ids.into_iter().fold(self, Self::word)
    }

    pub(super) fn bytes(self, bytes: &[u8]) -> Self {
        self.word(Some(format_args!("\"{}\"", bytes.escape_ascii())))
    }

    pub(super) fn word(mut self, word: Option<impl std::fmt::Display>) -> Self {
        // Writing to a `String` cannot fail.
        let _ = match word {
            Some(word) => write!(self.0, " {word}"),
            None => write!(self.0, " -"),
        };
        self
    }
}

impl Catalog {
    /// Runs `change` durably, unless `operation` has an outcome already. An error is no outcome.
    pub(super) fn once(
        &self,
        operation: &str,
        Request(request): Request,
        change: impl FnOnce(Sql<'_>) -> Result<Outcome>,
    ) -> Result<Outcome> {
        // Each file was synced when it was finished; their names are synced here, all at once.
        self.0.options.sync_folder(&self.folder().join(FILES))?;
        self.write(Commit::Durable, |sql| {
            let query = "SELECT request = ?, applied, generation FROM operations WHERE id = ?";
            match sql.row(query, (&request, operation))? {
                Some((true, applied, generation)) => Ok(Outcome { applied, generation }),
                Some((false, ..)) => Err(Error::invalid(format_args!(
                    "operation {operation:?} was used for another request in {}. Use a new id",
                    self.folder().display()
                ))),
                None => {
                    let outcome = change(sql)?;
                    sql.execute(
                        "INSERT INTO operations (id, request, applied, generation)
                         VALUES (?, ?, ?, ?)",
                        (operation, &request, outcome.applied, outcome.generation),
                    )?;
                    Ok(outcome)
                }
            }
        })
    }
}
