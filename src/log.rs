//! The server's log: one JSON object a line, on standard output. It never makes anything wait, so
//! a reader that has stalled costs lines, which are counted.

use std::fmt::{Debug, Display};
use std::io::{BufWriter, Stdout, Write};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::text::{clipped, inert_json};

const MAX_QUEUED_LINES: usize = 1024;
const MAX_FLUSH_TIME: Duration = Duration::from_secs(2);
const PAUSE_IN_A_BURST: Duration = Duration::from_millis(5);
const MAX_ERROR_BYTES: usize = 2000;

pub fn info(message: &str, fields: impl Serialize) {
    tracing::info!(
        message,
        fields = serde_json::to_string(&fields).unwrap_or_default()
    );
}

pub fn warn(message: &str, error: impl Display) {
    tracing::warn!(message, error = format!("{error:#}"));
}

/// Flushes when it is dropped.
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
        // If its queue is full, the guard complains to the very output that has stalled.
        let (writer, (done, flushed)) = (self.writer.take(), std::sync::mpsc::channel::<()>());
        let _ = std::thread::Builder::new().spawn(move || drop((writer, done)));
        let _ = flushed.recv_timeout(MAX_FLUSH_TIME);
    }
}

/// A lone line goes out at once, and those of a burst together. Each time that the log's thread
/// wakes costs a tenth of a small review.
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

/// tracing's own JSON format nests the fields and cannot hold a list, and this log's are released.
struct JsonLines {
    output: NonBlocking,
    level: Level,
}

fn is_own(metadata: &Metadata) -> bool {
    metadata.target() == module_path!()
}

impl<S: Subscriber> Layer<S> for JsonLines {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let level = if is_own(metadata) || self.level > Level::INFO {
            self.level
        } else {
            self.level.min(Level::WARN)
        };
        metadata.is_event() && *metadata.level() <= level
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let (metadata, mut fields) = (event.metadata(), Fields::default());
        event.record(&mut fields);
        if !is_own(metadata) {
            fields
                .flat
                .insert("target".to_owned(), metadata.target().into());
        }
        let (time, level) = (
            jiff::Timestamp::now(),
            metadata.level().as_str().to_ascii_lowercase(),
        );
        let mut line = format!(
            "{{\"time\":\"{time}\",\"level\":\"{level}\",\"message\":{}",
            json!(fields.message)
        );
        for object in [fields.nested, Value::from(fields.flat).to_string()] {
            if let Some(members) = object
                .strip_prefix('{')
                .and_then(|rest| rest.strip_suffix('}'))
                .filter(|members| !members.is_empty())
            {
                line.extend([",", members]);
            }
        }
        let _ = self
            .output
            .clone()
            .write_all((inert_json(&line) + "}\n").as_bytes());
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    /// A JSON object.
    nested: String,
    flat: Map<String, Value>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = clipped(value, MAX_ERROR_BYTES),
            "fields" => self.nested = value.to_owned(),
            name => drop(
                self.flat
                    .insert(name.to_owned(), clipped(value, MAX_ERROR_BYTES).into()),
            ),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
