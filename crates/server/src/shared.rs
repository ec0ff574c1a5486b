//! What all connections share, and how one finds another in order to cancel its statement.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use headwater::{Headwater, Result};
use headwater_base::sqlstate;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::errors::error;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::tls::Tls;
use crate::turns::Turns;
use crate::users::Users;

pub struct Shared {
    pub db: Headwater,
    /// The runtime of queries and maintenance. Connections have their own, which those cannot stall.
    pub engine: Handle,
    pub users: Users,
    pub tls: Option<Tls>,
    pub limits: Limits,
    pub metrics: Arc<Metrics>,
    /// Sessions end as soon as they are outside a transaction.
    pub draining: CancellationToken,
    /// They end now.
    pub halted: CancellationToken,
    pub sessions: Mutex<HashMap<i32, Arc<Cancel>>>,
    pub turns: Turns,
}

/// Where a request to cancel a session's statement arrives.
#[derive(Debug)]
pub struct Cancel {
    pub secret: Vec<u8>,
    is_requested: AtomicBool,
    wake: Notify,
}

impl Cancel {
    /// Takes the request, if there is one.
    pub fn take(&self) -> bool {
        self.is_requested.swap(false, Ordering::Relaxed)
    }

    pub async fn requested(&self) {
        while !self.take() {
            self.wake.notified().await;
        }
    }
}

/// One of the places that the limit on connections counts.
pub struct Seat {
    pub shared: Arc<Shared>,
    /// What PostgreSQL calls its process id.
    pub id: i32,
    pub cancel: Arc<Cancel>,
}

impl Shared {
    pub fn take_seat(self: &Arc<Self>, secret_bytes: usize) -> Result<Seat> {
        let (mut sessions, most) = (self.sessions.lock(), self.limits.connections);
        if sessions.len() >= most {
            let message =
                format!("the server has {most} connections already: see --max-connections");
            return Err(error(sqlstate::TOO_MANY_CONNECTIONS, message));
        }
        let secret = rand::random_iter().take(secret_bytes).collect();
        let cancel = Arc::new(Cancel { secret, is_requested: false.into(), wake: Notify::new() });
        loop {
            let id = rand::random_range(1..i32::MAX);
            if let Entry::Vacant(free) = sessions.entry(id) {
                free.insert(Arc::clone(&cancel));
                self.metrics.connections.inc();
                return Ok(Seat { shared: Arc::clone(self), id, cancel });
            }
        }
    }

    pub fn cancel(&self, id: i32, secret: &[u8]) {
        if let Some(cancel) =
            self.sessions.lock().get(&id).filter(|it| it.secret.ct_eq(secret).into())
        {
            cancel.is_requested.store(true, Ordering::Relaxed);
            cancel.wake.notify_one();
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.sessions.lock().remove(&self.id);
        self.shared.metrics.connections.dec();
    }
}
