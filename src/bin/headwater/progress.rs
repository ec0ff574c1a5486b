//! Progress on standard error, drawn only when that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(200);

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}

/// A bar over the bytes of the input, or a counter if their number is not known.
pub fn bytes(total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => {
            styled(ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {eta} left")
        }
        None => styled(ProgressBar::new_spinner(), "{spinner} {bytes} at {bytes_per_sec}"),
    }
}

/// Shows that `work` is still going, once it has taken a second.
pub async fn while_running<T>(work: impl Future<Output = T>) -> T {
    let spin = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let _spinner = styled(
            ProgressBar::new_spinner().with_elapsed(Duration::from_secs(1)),
            "{spinner} {elapsed}",
        );
        std::future::pending().await
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        never = spin => never,
    }
}
