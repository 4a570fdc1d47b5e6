//! What commands print.

use std::io::{ErrorKind, Write};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::terminal::{STDERR, STDOUT};
use crate::text::{clipped, inert_json, shown, shown_lines};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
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
    pub fn is_text(&self) -> bool {
        self.output == Format::Text
    }

    pub fn report(&self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&match self.output {
            Format::Text => STDOUT.fit(&shown_lines(&text())),
            Format::Json => inert_json(&serde_json::to_string_pretty(json)?),
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum ReviewFormat {
    Text,
    Json,
    Markdown,
}

/// For the commands whose report belongs in a pull request.
#[derive(Args)]
pub struct ReviewOutputFlag {
    /// The form of the report
    #[arg(long, short, value_enum, default_value = "text")]
    output: ReviewFormat,
}

impl ReviewOutputFlag {
    pub fn report(
        &self,
        json: &impl Serialize,
        text: impl FnOnce() -> String,
        markdown: impl FnOnce() -> String,
    ) -> Result<()> {
        match self.output {
            ReviewFormat::Text => OutputFlag {
                output: Format::Text,
            }
            .report(json, text),
            ReviewFormat::Json => OutputFlag {
                output: Format::Json,
            }
            .report(json, text),
            ReviewFormat::Markdown => print(markdown().trim_end()),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum ListFormat {
    Text,
    Json,
    Csv,
}

/// For a list that belongs in a spreadsheet.
#[derive(Args)]
pub struct ListOutputFlag {
    /// The form of the report
    #[arg(long, short, value_enum, default_value = "text")]
    output: ListFormat,
}

impl ListOutputFlag {
    pub fn report(
        &self,
        json: &impl Serialize,
        text: impl FnOnce() -> String,
        csv: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        match self.unless_csv() {
            Some(output) => output.report(json, text),
            None => print(csv()?.trim_end()),
        }
    }

    pub fn unless_csv(&self) -> Option<OutputFlag> {
        match self.output {
            ListFormat::Text => Some(OutputFlag {
                output: Format::Text,
            }),
            ListFormat::Json => Some(OutputFlag {
                output: Format::Json,
            }),
            ListFormat::Csv => None,
        }
    }
}

/// As it is, however wide.
pub fn print(report: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{report}") {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// To standard error, so that it never mixes with JSON.
pub fn remark(text: &str) {
    // In one write, so that a line of the log cannot land inside it.
    let _ = std::io::stderr().write_all((STDERR.fit(&shown_lines(text)) + "\n").as_bytes());
}

/// Replaces the last such line on a terminal, and with no text clears it. Elsewhere it prints nothing.
pub fn progress(text: &str) {
    if let Some(width) = STDERR.width {
        let _ = write!(
            std::io::stderr(),
            "\r\x1b[K{}",
            clipped(&shown(text), width - 1)
        );
    }
}

pub fn confirmed(question: &str) -> Result<bool> {
    remark(&format!("\n{question} [y/N]"));
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        bail!("nobody answered, so nothing was written; pass --yes to go ahead without asking");
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Each item on an indented line under a title, or nothing if there are none.
pub fn section(title: &str, items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let lines: String = items
        .into_iter()
        .map(|item| format!("  {item}\n"))
        .collect();
    if lines.is_empty() {
        lines
    } else {
        format!("\n{title}:\n{lines}")
    }
}
