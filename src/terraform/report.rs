//! What `plan` found. Nothing of the plan goes in here beyond what a finding needs.

use std::fmt;

use serde::Serialize;

use crate::text::listed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocked,
    Warning,
    Note,
}

/// Part of the JSON output.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub kind: &'static str,
    pub resources: Vec<String>,
    pub message: String,
    /// The webhook's own findings, for a write to the map.
    pub losses: Vec<crate::policy::Violation>,
    pub command: Option<String>,
}

impl Finding {
    pub fn new(
        severity: Severity,
        kind: &'static str,
        resources: impl IntoIterator<Item = impl AsRef<str>>,
        message: impl Into<String>,
    ) -> Self {
        let resources = resources.into_iter().map(|address| address.as_ref().to_owned()).collect();
        Self { severity, kind, resources, message: message.into(), losses: Vec::new(), command: None }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Blocked => "BLOCKED",
            Severity::Warning => "WARNING",
            Severity::Note => "NOTE",
        };
        writeln!(f, "{}\n{}", format!("{severity} {}", listed(&self.resources, 5)).trim_end(), self.message)
    }
}
