//! One look at a table's latest version, for all the lookups that came before it began.

use std::sync::{Arc, Weak};

use headwater_base::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::folders::RealtimeFolder;
use super::unflushed::TableView;
use crate::table::Table;

/// The look that is yet to begin, if anybody waits for one.
#[derive(Debug, Default)]
pub struct NextLook(Mutex<Weak<OnceCell<Arc<TableView>>>>);

impl NextLook {
    /// The one that this user's sessions share for this table.
    pub fn of(table: &Table) -> Arc<Self> {
        let name = format!("{}#{:?}", table.branch_root(), table.user());
        let cache = table.storage().cache();
        cache.get(&name).unwrap_or_else(|| {
            let new = Arc::<Self>::default();
            cache.insert(&name, Arc::clone(&new), size_of::<Self>());
            new
        })
    }

    /// A version that has every write which returned before this call.
    pub async fn latest(&self, realtime: &RealtimeFolder, table: &Table) -> Result<Arc<TableView>> {
        let look = self.join();
        // The other connections that have a request waiting get this far too.
        tokio::task::yield_now().await;
        let load = async || {
            // Whoever comes from now on may know of a write that this look misses.
            *self.0.lock() = Weak::new();
            // The view of a realtime table loads it anew.
            let table = if table.is_realtime()? { table.clone() } else { table.latest().await? };
            realtime.view(table).await.map(Arc::new)
        };
        look.get_or_try_init(load).await.cloned()
    }

    fn join(&self) -> Arc<OnceCell<Arc<TableView>>> {
        let mut next = self.0.lock();
        let look = next.upgrade().unwrap_or_default();
        *next = Arc::downgrade(&look);
        look
    }
}
