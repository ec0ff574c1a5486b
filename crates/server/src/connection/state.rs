//! What the server holds for one client.

use std::collections::HashMap;
use std::sync::Arc;

use super::portal::Portal;
use super::runner::Runner;
use super::session::Session;
use super::wire::{Input, Output};
use crate::statement::Statement;

pub struct Connection {
    pub input: Input,
    pub output: Output,
    pub session: Session,
    pub runner: Runner,
    /// The unnamed ones are under the empty name.
    pub statements: HashMap<String, Arc<Statement>>,
    pub portals: HashMap<String, Portal>,
    /// Whether messages of the extended protocol have come since the last `Sync`.
    pub awaits_sync: bool,
    /// After an error, those are skipped.
    pub has_failed: bool,
}
