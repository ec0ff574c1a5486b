//! Queries on several machines, scheduled by datafusion-distributed.
//!
//! The process that gets a statement is its coordinator. It plans the query as always, decides
//! which operators may leave it (`placement`), and deals each scan's splits out to tasks (`deal`).
//! A task goes to a [`Worker`] with all the metadata that it needs (`codec`, `wire`), so a worker
//! reads only data and index files, and keeps nothing but its cache.

mod client;
mod codec;
mod coordinator;
mod deal;
mod failure;
mod handshake;
mod in_order;
mod placement;
mod portable;
mod wire;
mod worker;

use headwater_base::{Error, Result};
use headwater_core::warehouse::Warehouse;
use itertools::Itertools;
use url::Url;

use self::coordinator::Coordinator;
use self::handshake::Handshake;
pub use self::worker::Worker;

/// The workers of a connection and their secret, as the user gave them.
#[derive(Clone, Default)]
pub struct Cluster {
    pub urls: Vec<String>,
    pub token: Option<String>,
}

impl Cluster {
    /// `None` if there are no workers.
    pub fn coordinator(&self, warehouse: &Warehouse) -> Result<Option<Coordinator>> {
        if self.urls.is_empty() {
            return Ok(None);
        }
        let urls: Vec<_> = self.urls.iter().map(|text| worker_url(text)).try_collect()?;
        let handshake = Handshake::new(self.token.as_deref())?;
        Ok(Some(Coordinator::new(warehouse, urls.into_iter().unique().collect(), handshake)))
    }
}

fn worker_url(text: &str) -> Result<Url> {
    let text = text.trim();
    let scheme = if text.contains("://") { "" } else { "http://" };
    let is_plain = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
    let url = Url::parse(&format!("{scheme}{text}")).ok();
    url.filter(|url| url.scheme() == "http" && is_plain(url)).ok_or_else(|| {
        Error::invalid(format!("'{text}' is not the URL of a worker: use http://host:port"))
    })
}
