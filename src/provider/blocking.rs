//! The one crossing from sync to async: DataFusion lists catalogs through methods that cannot await.

use std::sync::{LazyLock, mpsc};

use headwater_base::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

/// Runs the work when the caller's runtime has no other thread to run it on.
static SPARE: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

pub fn block_on<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    if let Ok(runtime) = Handle::try_current()
        && runtime.runtime_flavor() == RuntimeFlavor::MultiThread
    {
        return tokio::task::block_in_place(|| runtime.block_on(work));
    }
    let (sender, receiver) = mpsc::channel();
    SPARE.as_ref().map_err(Error::internal)?.spawn(async move { sender.send(work.await).is_ok() });
    receiver.recv().map_err(Error::internal)?
}
