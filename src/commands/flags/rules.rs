//! The flags and the settings file that shape a verdict. They are the same on every command that
//! gives one.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use serde::Serialize;

use crate::commands::settings_file::{self, SettingsFile};
use crate::render::output::{ListOutputFlag, error_text, remark};
use crate::rules::Settings;
use crate::text::shown;
use crate::typed_text::{Text, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct RuleFlags {
    /// The settings file [default: aws-auth-guard.yaml, here or above, up to the repository's root]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: Settings,
    /// The file is read once, so that one command never judges by two policies.
    #[arg(skip)]
    file: OnceLock<Option<SettingsFile>>,
}

/// A report in JSON, with the name of the settings file behind it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attributed<'a, T> {
    #[serde(flatten)]
    report: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings_file: Option<&'a str>,
}

impl RuleFlags {
    pub fn file(&self) -> Result<Option<&SettingsFile>> {
        if let Some(file) = self.file.get() {
            return Ok(file.as_ref());
        }
        let path = self.config.clone().or_else(settings_file::find);
        let file = path.as_deref().map(SettingsFile::read).transpose()?;
        Ok(self.file.get_or_init(|| file).as_ref())
    }

    /// The flags on top of the file.
    pub fn settings(&self) -> Result<Settings> {
        self.on_top_of_file(self.flags.clone())
    }

    /// The same, but only a flag can put the gate in warn mode.
    pub fn settings_for_the_gate(&self) -> Result<Settings> {
        self.on_top_of_file(self.flags.clone().with_modes_fixed())
    }

    /// A mistake in a file that the user has not asked for must not stop a repair. The installed
    /// guard's settings count all the same.
    pub fn settings_for_a_repair(&self) -> Result<Settings> {
        if self.config.is_none()
            && let Err(error) = self.file()
        {
            let lead = "note: the repair goes on without the settings file: ";
            remark(&text![lead, error_text(&error)]);
            self.file.get_or_init(|| None);
        }
        self.settings()
    }

    fn on_top_of_file(&self, flags: Settings) -> Result<Settings> {
        Ok(match self.file()? {
            Some(file) => flags.on_top_of(file.settings.clone()),
            None => flags,
        })
    }

    /// The name of the file, if one has been read.
    pub fn file_name(&self) -> Option<&str> {
        Some(&self.file.get()?.as_ref()?.name)
    }

    /// A spreadsheet has no place for the name, so it goes to standard error.
    pub fn name_beside(&self, output: &ListOutputFlag) {
        if output.is_csv() && self.file_name().is_some() {
            remark(&self.in_text("").trimmed());
        }
    }

    pub fn in_json<'a, T>(&'a self, report: &'a T) -> Attributed<'a, T> {
        Attributed {
            report,
            settings_file: self.file_name(),
        }
    }

    /// Starts a report with the name of the file, so that the verdict stays on the last line.
    pub fn in_text(&self, report: impl Into<Text>) -> Text {
        match self.file_name() {
            Some(name) => text![format!("Settings: {}\n", shown(name)), report.into()],
            None => report.into(),
        }
    }
}
