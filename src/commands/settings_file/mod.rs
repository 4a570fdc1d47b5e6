//! `aws-auth-guard.yaml` holds a team's policy in Git. The chart reads its `rules` as values, and
//! the commands read all of it.

mod format;
mod mistakes;
#[cfg(test)]
mod schema;
mod search;
mod typos;
mod values;

use std::path::Path;

use anyhow::{Result, ensure};

use self::format::Content;
pub use self::format::GateSection;
pub use self::search::find;
use crate::aws_auth::nests_deeper_than;
use crate::commands::flags::input;
use crate::rules::Settings;

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 16;

pub struct SettingsFile {
    /// Its path, as reports show it.
    pub name: String,
    pub settings: Settings,
    pub gate: GateSection,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(
            !input::is_stdin(path),
            "--config takes a file, and not standard input"
        );
        let content = input::with_text(path, parse)?;
        Ok(Self {
            name: input::name(path),
            settings: content.rules.into_settings(),
            gate: content.gate,
        })
    }
}

fn parse(text: &str) -> Result<Content> {
    ensure!(
        text.len() <= MAX_BYTES,
        "it is past the limit of {} MiB for a settings file",
        MAX_BYTES >> 20
    );
    // The YAML parser takes quadratic time on deep nesting.
    ensure!(
        !nests_deeper_than(text, MAX_DEPTH),
        "it is past the limit of {MAX_DEPTH} levels of nesting"
    );
    serde_yaml::from_str(text).map_err(|error| mistakes::explain(&error, text))
}
