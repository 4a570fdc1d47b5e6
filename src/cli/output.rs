//! What commands print.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::text::{clipped, inert_json, shown, shown_lines};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Args)]
pub struct OutputFlag {
    /// The form of the report
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

impl OutputFlag {
    pub fn is_json(&self) -> bool {
        self.output == Format::Json
    }

    pub fn report(&self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let report =
            if self.is_json() { inert_json(&serde_json::to_string_pretty(json)?) } else { shown_lines(&text()) };
        match writeln!(std::io::stdout(), "{report}") {
            // The reader, such as `head`, has all that it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

/// To standard error, so that it never mixes with JSON.
pub fn remark(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", shown_lines(text));
}

/// The chain of causes, less the repeats and the debug dumps that kube's errors carry.
pub fn causes(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let (cause, is_last) = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => (status.message.clone(), true),
            _ => (cause.to_string(), false),
        };
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &clipped(&cause, 40_000);
        }
        if is_last {
            break;
        }
    }
    text
}

/// Aligned columns. An empty cell shows as `-`.
pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let cell = |text: String| if text.is_empty() { "-".to_owned() } else { shown(&text) };
    let rows: Vec<[String; COLUMNS]> =
        std::iter::once(header.map(str::to_owned)).chain(rows).map(|row| row.map(cell)).collect();
    let mut widths = [0; COLUMNS];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &[String; COLUMNS]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Each item on an indented line under a title, or nothing if there are none.
pub fn section(title: &str, items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let lines: String = items.into_iter().map(|item| format!("  {item}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{title}:\n{lines}") }
}
