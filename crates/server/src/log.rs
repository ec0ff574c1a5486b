//! The log, with one line for each event. A statement's warnings also go to its client.

use std::fmt::{self, Debug, Write};
use std::sync::Arc;

use chrono::{SecondsFormat, Utc};
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

tokio::task_local!(static NOTICES: Notices);

/// The warnings that a client is yet to get.
#[derive(Debug, Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<String>>>);

impl Notices {
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        NOTICES.scope(self.clone(), work).await
    }

    pub fn add(&self, text: impl Into<String>) {
        self.0.lock().push(text.into());
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

/// Makes this the log of the process.
pub fn log_to_stderr() {
    // Libraries tell of requests, with their headers.
    let ours =
        Targets::new().with_default(Level::WARN).with_target("headwater_server", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().event_format(Line).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut text, level) = (String::new(), *event.metadata().level());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        write!(line, "{} {level} ", Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true))?;
        // Names come from clients, who must not be able to forge a line.
        for character in text.chars() {
            match character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                true => write!(line, "{}", character.escape_default())?,
                false => line.write_char(character)?,
            }
        }
        if level == Level::WARN {
            let _ = NOTICES.try_with(|notices| notices.add(text));
        }
        writeln!(line)
    }
}
