//! The server's log: one JSON object a line, on standard output.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;
use serde_json::json;

use crate::text::{clipped, inert_json};

pub fn info(message: &str, fields: impl Serialize) {
    write("info", message, fields);
}

pub fn warn(message: &str, error: impl Display) {
    write("warn", message, json!({"error": clipped(&format!("{error:#}"), 2000)}));
}

fn write(level: &str, message: &str, fields: impl Serialize) {
    #[derive(Serialize)]
    struct Line<'a, Fields> {
        time: jiff::Timestamp,
        level: &'a str,
        message: &'a str,
        #[serde(flatten)]
        fields: Fields,
    }
    if let Ok(line) = serde_json::to_string(&Line { time: jiff::Timestamp::now(), level, message, fields }) {
        // A closed log must not stop the guard.
        let _ = std::io::stdout().write_all((inert_json(&line) + "\n").as_bytes());
    }
}

/// Logs a retried failure when it changes, not on each attempt.
#[derive(Default)]
pub struct Failures(Option<String>);

impl Failures {
    pub fn note<T, E: Display>(&mut self, message: &str, result: &Result<T, E>) {
        let error = result.as_ref().err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|&error| Some(error) != self.0.as_ref()) {
            warn(message, error);
        }
        self.0 = error;
    }
}
