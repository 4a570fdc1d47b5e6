//! The `--output` flags, and the functions through which every command prints.
//!
//! Reports go to standard output. Everything else goes to standard error, so that it never mixes
//! with JSON or CSV.

use std::io::{ErrorKind, Write};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::terminal::{STDERR, STDOUT};
use crate::kube_api::{RESCUE_COMMAND, causes, status_code};
use crate::text::{clipped, inert_json, shown};
use crate::typed_text::{Text, Tone, text};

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

    pub fn report<T: Into<Text>>(
        &self,
        json: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> Result<()> {
        match self.output {
            Format::Text => print_text(text()),
            Format::Json => print_json(json),
        }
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
    pub fn report<T: Into<Text>>(
        &self,
        json: &impl Serialize,
        text: impl FnOnce() -> T,
        markdown: impl FnOnce() -> String,
    ) -> Result<()> {
        match self.output {
            ReviewFormat::Text => print_text(text()),
            ReviewFormat::Json => print_json(json),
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
    pub fn report<T: Into<Text>>(
        &self,
        json: &impl Serialize,
        text: impl FnOnce() -> T,
        csv: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        match self.output {
            ListFormat::Text => print_text(text()),
            ListFormat::Json => print_json(json),
            ListFormat::Csv => print(csv()?.trim_end()),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.output, ListFormat::Text)
    }

    pub fn is_csv(&self) -> bool {
        matches!(self.output, ListFormat::Csv)
    }
}

fn print_text(report: impl Into<Text>) -> Result<()> {
    print(&STDOUT.fit(&report.into()))
}

fn print_json(report: &impl Serialize) -> Result<()> {
    print(&inert_json(&serde_json::to_string_pretty(report)?))
}

/// Prints to standard output, with no wrapping and no escaping.
pub fn print(report: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{report}") {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Prints a note, a preview or a question to standard error.
pub fn remark<T: ?Sized>(text: &T)
where
    for<'a> &'a T: Into<Text>,
{
    // A single write keeps a line of the log from landing in the middle.
    let line = STDERR.fit(&text.into()) + "\n";
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Says why the command could not run.
pub fn failure(error: &anyhow::Error) {
    remark(&text![
        Text::label(Tone::Bad, "aws-auth-guard:"),
        " ",
        error_text(error)
    ]);
}

/// An error and its causes. If it was made from a [`Text`], the commands in that keep their type.
pub fn error_text(error: &anyhow::Error) -> Text {
    let message = causes(error);
    if let Some(typed) = error.downcast_ref::<Text>()
        && let Some((before, after)) = message.split_once(typed.as_str())
    {
        return text![before, typed, after];
    }
    let is_unauthorized = error
        .chain()
        .any(|cause| cause.downcast_ref().and_then(status_code) == Some(401));
    if is_unauthorized && let Some(before) = message.strip_suffix(RESCUE_COMMAND) {
        return text![before, Text::command(RESCUE_COMMAND)];
    }
    message.into()
}

/// Replaces the last progress line on a terminal. Empty text clears it, and a pipe gets nothing.
pub fn progress(text: &str) {
    if let Some(width) = STDERR.width {
        let line = clipped(&shown(text), width - 1);
        let _ = write!(std::io::stderr(), "\r\x1b[K{line}");
    }
}

/// Asks a question that takes yes or no for an answer.
pub fn confirmed(question: &str) -> Result<bool> {
    remark(&format!("\n{question} [y/N]"));
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        bail!("nobody answered, so nothing was written; pass --yes to go ahead without asking");
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
