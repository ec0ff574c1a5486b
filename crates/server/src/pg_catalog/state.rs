//! What the catalog's tables and functions know of their session.

use std::sync::Arc;

use headwater::Access;
use parking_lot::Mutex;

use super::objects::Objects;
use crate::settings::{SEARCH_PATH, Settings};

pub const SCHEMA: &str = "pg_catalog";

#[derive(Debug, Clone)]
pub struct Identity {
    pub user: String,
    /// The name that the client connected to, which means nothing here.
    pub database: String,
    pub access: Access,
    pub id: i32,
}

/// A name, a value, and whether that is only for the transaction.
pub type AskedSetting = (String, String, bool);

#[derive(Debug)]
pub struct State {
    pub identity: Identity,
    pub settings: Mutex<Settings>,
    /// What `set_config` leaves for the end of its statement.
    pub asked: Mutex<Vec<AskedSetting>>,
    /// As they were when the last statement that needed them was planned.
    pub objects: Mutex<Arc<Objects>>,
}

impl State {
    pub fn new(identity: Identity) -> Self {
        let (settings, asked, objects) = Default::default();
        Self { identity, settings, asked, objects }
    }

    pub fn objects(&self) -> Arc<Objects> {
        Arc::clone(&self.objects.lock())
    }

    pub fn current_database(&self) -> String {
        self.settings.lock().get(SEARCH_PATH).unwrap_or_default().to_owned()
    }
}
