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
    // A task of its own, since tokio's `block_on` inside another takes the outer one's wake-ups.
    let (sender, receiver) = mpsc::channel();
    let work = async move { sender.send(work.await).is_ok() };
    let outcome = match Handle::try_current() {
        Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::MultiThread => {
            runtime.spawn(work);
            tokio::task::block_in_place(|| receiver.recv())
        }
        _ => {
            SPARE.as_ref().map_err(Error::internal)?.spawn(work);
            receiver.recv()
        }
    };
    outcome.map_err(Error::internal)?
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Poll;
    use std::time::Duration;

    use super::*;

    /// As when statements share a task, and one gets its reply while another is planned.
    #[test]
    fn a_caller_that_is_woken_meanwhile_is_polled_again() {
        let mut is_first = true;
        let caller = poll_fn(move |context| {
            if !std::mem::take(&mut is_first) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            let work = async {
                tokio::time::sleep(Duration::from_millis(10)).await;
                Ok(())
            };
            block_on(work).unwrap();
            Poll::Pending
        });
        let (finish, finished) = mpsc::channel();
        std::thread::spawn(move || {
            Runtime::new().unwrap().block_on(caller);
            finish.send(())
        });
        finished.recv_timeout(Duration::from_secs(30)).unwrap();
    }
}
