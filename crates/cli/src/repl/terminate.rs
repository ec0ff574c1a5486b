//! Ends the interactive shell on `SIGTERM`, once its statement has been cancelled as by Ctrl-C.

use headwater::Headwater;
use parking_lot::{Mutex, MutexGuard};

/// Held while a statement runs.
static BUSY: Mutex<()> = Mutex::new(());

/// Keeps the process alive until `work` has returned.
pub fn deferred<T>(work: impl FnOnce() -> T) -> T {
    let mut busy = BUSY.lock();
    let outcome = work();
    // If the end waits, it comes before the next prompt.
    MutexGuard::bump(&mut busy);
    outcome
}

/// Starts watching, on a thread that no statement can keep busy.
#[cfg(unix)]
pub fn watch(db: Headwater) -> std::io::Result<()> {
    use std::io;

    use nix::sys::termios::{SetArg, tcgetattr, tcsetattr};
    use tokio::signal::unix::{SignalKind, signal};

    use crate::interrupt::close_and_exit;
    use crate::signals::Interrupt;

    let settings = tcgetattr(io::stdin())?;
    let (listening, is_listening) = std::sync::mpsc::channel();
    let wait = async move {
        let mut terminate = signal(SignalKind::terminate())?;
        let _ = listening.send(());
        terminate.recv().await;
        // No statement starts from here on.
        std::mem::forget(BUSY.lock());
        // The prompt keeps the terminal in raw mode.
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &settings);
        close_and_exit(&db, Interrupt::Terminate).await
    };
    std::thread::Builder::new().spawn(move || -> io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(wait)
    })?;
    is_listening.recv().map_err(|_| io::Error::other("cannot listen for SIGTERM"))
}

#[cfg(not(unix))]
pub fn watch(_: Headwater) -> std::io::Result<()> {
    Ok(())
}
