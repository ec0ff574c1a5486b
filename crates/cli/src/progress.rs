//! Progress on standard error, drawn only when that is a terminal.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use headwater::Headwater;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(200);
const DELAY: Duration = Duration::from_secs(1);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

/// A bar over the bytes of the input, or a counter if their number is not known.
pub fn bytes(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::new_spinner(), "{spinner} {bytes} at {bytes_per_sec}"),
    };
    let bar = bar.with_style(style(template)).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}

/// Shows how far `work` on `db` has come, once it has taken a second.
pub async fn while_running<T>(db: &Headwater, work: impl Future<Output = T>) -> T {
    let _watcher = io::stderr().is_terminal().then(|| Watcher::start(db.clone()));
    work.await
}

/// It has a thread of its own, since work on a local disk may not yield for seconds.
struct Watcher {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Watcher {
    fn start(db: Headwater) -> Self {
        let (stop, stopped) = mpsc::channel::<()>();
        let earlier = db.metrics().rows_processed;
        let watch = move || {
            let goes_on = |wait| stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if !goes_on(DELAY) {
                return;
            }
            let bar = ProgressBar::no_length().with_elapsed(DELAY);
            loop {
                let metrics = db.metrics();
                draw_rows(&bar, metrics.rows_processed - earlier, metrics.rows_remaining);
                if !goes_on(TICK) {
                    return bar.finish_and_clear();
                }
            }
        };
        Self { stop, thread: thread::Builder::new().spawn(watch).ok() }
    }
}

impl Drop for Watcher {
    /// Waits until the line is cleared, as the result is printed next.
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn draw_rows(bar: &ProgressBar, processed: u64, remaining: u64) {
    bar.set_style(style(match (processed, remaining) {
        (0, 0) => "{spinner} {elapsed}",
        (_, 0) => "{spinner} {human_pos} rows, {elapsed}",
        _ => "{wide_bar} {human_pos}/{human_len} rows, {elapsed}",
    }));
    bar.update(|state| {
        state.set_len(processed + remaining);
        state.set_pos(processed);
    });
}
