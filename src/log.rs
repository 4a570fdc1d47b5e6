//! The server's log: one JSON object a line, on standard output.
//!
//! Logging never makes a review wait. If the reader of the output stalls, lines are dropped and
//! counted.

use std::fmt::{Debug, Display};
use std::io::{BufWriter, Stdout, Write};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::text::{clipped, inert_json, without_secret_paths};

const MAX_QUEUED_LINES: usize = 1024;
const MAX_FLUSH_TIME: Duration = Duration::from_secs(2);
const PAUSE_IN_A_BURST: Duration = Duration::from_millis(5);
const MAX_VALUE_BYTES: usize = 2000;

/// `fields` must serialize as an object. Its members become members of the line.
pub fn info(message: &str, fields: impl Serialize) {
    tracing::info!(
        message,
        fields = serde_json::to_string(&fields).unwrap_or_default()
    );
}

pub fn warn(message: &str, error: impl Display) {
    tracing::warn!(message, error = format!("{error:#}"));
}

/// The running log. Dropping it flushes the lines that are still queued.
pub struct Log {
    writer: Option<WorkerGuard>,
    pub dropped_lines: ErrorCounter,
}

impl Log {
    pub fn start(level: Level) -> anyhow::Result<Self> {
        let stdout = Batched {
            output: BufWriter::new(std::io::stdout()),
            last_flush: Instant::now(),
        };
        let (output, writer) = NonBlockingBuilder::default()
            .buffered_lines_limit(MAX_QUEUED_LINES)
            .finish(stdout);
        let dropped_lines = output.error_counter();
        tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(JsonLines { output, level }),
        )?;
        Ok(Self {
            writer: Some(writer),
            dropped_lines,
        })
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // With a full queue, dropping the writer prints a complaint to the very output that has
        // stalled. So another thread drops it, and this one waits only for a while.
        let writer = self.writer.take();
        let (done, flushed) = std::sync::mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || {
            drop(writer);
            let _ = done.send(());
        });
        let _ = flushed.recv_timeout(MAX_FLUSH_TIME);
    }
}

/// Writes a lone line at once, and the lines of a burst together. Waking the log's thread for every
/// line would add a tenth to the cost of a small review.
struct Batched {
    output: BufWriter<Stdout>,
    last_flush: Instant,
}

impl Write for Batched {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.output.flush()?;
        if self.last_flush.elapsed() < PAUSE_IN_A_BURST {
            std::thread::sleep(PAUSE_IN_A_BURST);
        }
        self.last_flush = Instant::now();
        Ok(())
    }
}

/// Formats each event as a line of JSON.
///
/// tracing-subscriber's JSON formatter cannot write the documented fields. It names the time
/// `timestamp`, writes the level in capitals, and turns a list such as `losses` into a string.
struct JsonLines {
    output: NonBlocking,
    level: Level,
}

/// Whether an event comes from [`info`] or [`warn`], and not from a library.
fn is_ours(metadata: &Metadata) -> bool {
    metadata.target() == module_path!()
}

impl<S: Subscriber> Layer<S> for JsonLines {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        // Libraries are noisy, so at the default level only their warnings and errors show.
        let max_level = if self.level == Level::INFO && !is_ours(metadata) {
            Level::WARN
        } else {
            self.level
        };
        metadata.is_event() && *metadata.level() <= max_level
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let metadata = event.metadata();
        let mut fields = Fields::default();
        event.record(&mut fields);
        if !is_ours(metadata) {
            fields
                .others
                .insert("target".to_owned(), metadata.target().into());
        }
        let line = fields.into_line(*metadata.level());
        let _ = self.output.clone().write_all(line.as_bytes());
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    /// The JSON object that [`info`] has serialized. It is spliced in, to save parsing it again.
    serialized: String,
    others: Map<String, Value>,
}

impl Fields {
    fn into_line(self, level: Level) -> String {
        let time = jiff::Timestamp::now();
        let level = level.as_str().to_ascii_lowercase();
        let message = json!(self.message);
        let mut line = format!(r#"{{"time":"{time}","level":"{level}","message":{message}"#);
        append_members(&mut line, &self.serialized);
        append_members(&mut line, &Value::from(self.others).to_string());
        inert_json(&line) + "}\n"
    }
}

/// Appends the members of a JSON object to a line whose own object is still open.
fn append_members(line: &mut String, object: &str) {
    let members = object
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    if let Some(members) = members
        && !members.is_empty()
    {
        line.push(',');
        line.push_str(members);
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        // An error from the API server may quote a webhook's URL.
        let safe = || clipped(&without_secret_paths(value), MAX_VALUE_BYTES);
        match field.name() {
            "fields" => self.serialized = value.to_owned(),
            "message" => self.message = safe(),
            name => {
                self.others.insert(name.to_owned(), safe().into());
            }
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_lists_and_hold_no_secret_path() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (output, writer) = tracing_appender::non_blocking(file.reopen().unwrap());
        let layer = JsonLines {
            output,
            level: Level::INFO,
        };
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            info("decision", json!({"losses": [{"arn": "a"}]}));
            warn("failed", "Post https://guard/validate/abc123?timeout=5s");
            tracing::info!(target: "kube", "too chatty");
            tracing::warn!(target: "kube", "cannot call /validate/abc123");
        });
        drop(writer);
        let log = std::fs::read_to_string(file.path()).unwrap();
        let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(lines.len(), 3, "{log}");
        assert_eq!(lines[0]["level"], "info");
        assert_eq!(lines[0]["losses"][0]["arn"], "a");
        assert_eq!(
            lines[1]["error"],
            "Post https://guard/validate/REDACTED?timeout=5s"
        );
        assert_eq!(lines[2]["target"], "kube");
        assert_eq!(lines[2]["message"], "cannot call /validate/REDACTED");
    }
}
