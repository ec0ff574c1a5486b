//! Ends a run early, without losing what was taken from a stream.

use headwater_base::Error;
use tokio::sync::watch;

/// A handle that ends a run. Its clones end the same one.
#[derive(Debug, Clone)]
pub struct Stop(watch::Sender<State>);

#[derive(Debug, Default)]
struct State {
    requests: u8,
    is_opening: bool,
}

impl Stop {
    /// Makes the run fail as interrupted. A stream first writes every whole record that it has
    /// taken, since it cannot take them again. A second request does not wait for that.
    pub fn request(&self) {
        self.0.send_modify(|state| state.requests = state.requests.saturating_add(1));
    }

    pub(crate) fn new() -> Self {
        Self(watch::Sender::default())
    }

    pub(crate) fn error() -> Error {
        Error::invalid("interrupted")
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.borrow().requests > 0
    }

    pub(crate) async fn requested(&self, times: u8) {
        _ = self.0.subscribe().wait_for(|state| state.requests >= times).await;
    }

    /// A reader that waits for its source to start holds no rows, and hears no request.
    pub(crate) async fn requested_while_opening(&self) {
        _ = self.0.subscribe().wait_for(|state| state.requests > 0 && state.is_opening).await;
    }

    pub(crate) fn while_opening<T>(&self, open: impl FnOnce() -> T) -> T {
        self.0.send_modify(|state| state.is_opening = true);
        let opened = open();
        self.0.send_modify(|state| state.is_opening = false);
        opened
    }
}
