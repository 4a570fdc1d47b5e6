//! What commands print.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::text::{inert_json, shown, shown_lines};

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
    pub fn report(&self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&match self.output {
            Format::Text => shown_lines(&text()),
            Format::Json => inert_json(&serde_json::to_string_pretty(json)?),
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum ReviewFormat {
    #[value(alias = "table")]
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
            ReviewFormat::Text => OutputFlag { output: Format::Text }.report(json, text),
            ReviewFormat::Json => OutputFlag { output: Format::Json }.report(json, text),
            ReviewFormat::Markdown => print(markdown().trim_end()),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum ListFormat {
    #[value(alias = "table")]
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
        match self.output {
            ListFormat::Text => OutputFlag { output: Format::Text }.report(json, text),
            ListFormat::Json => OutputFlag { output: Format::Json }.report(json, text),
            ListFormat::Csv => print(csv()?.trim_end()),
        }
    }
}

pub fn print(report: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{report}") {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// To standard error, so that it never mixes with JSON.
pub fn remark(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", shown_lines(text));
}

/// Replaces the last such line on a terminal, and with no text clears it. Elsewhere it prints nothing.
pub fn progress(text: &str) {
    if std::io::stderr().is_terminal() {
        let _ = write!(std::io::stderr(), "\r\x1b[K{}", shown(text));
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

pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    table_of(&header, rows.into_iter().map(Vec::from))
}

/// Aligned columns. An empty cell shows as `-`.
pub fn table_of(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let cell = |text: &str| if text.is_empty() { "-".to_owned() } else { shown(text) };
    let mut lines: Vec<Vec<String>> = vec![header.iter().copied().map(cell).collect()];
    lines.extend(rows.map(|row| row.iter().map(|text| cell(text)).collect()));
    let mut widths = vec![0; header.len()];
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.chars().count().max(*width);
        }
    }
    let aligned = |line: &Vec<String>| {
        let padded: String = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    lines.iter().map(aligned).collect()
}

/// Each item on an indented line under a title, or nothing if there are none.
pub fn section(title: &str, items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let lines: String = items.into_iter().map(|item| format!("  {item}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{title}:\n{lines}") }
}
