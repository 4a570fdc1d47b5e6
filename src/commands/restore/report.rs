//! What `restore` and `add` say.

use std::collections::HashSet;

use serde::Serialize;

use crate::aws_auth::PrincipalKey;
use crate::history::{Ledger, Source};
use crate::rules::{Change, Finding};
use crate::text::shell_quoted;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Restored,
    Unchanged,
    DryRun,
    Declined,
    Refused,
    Conflict,
    Accepted,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub result: Ending,
    /// The last good one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    pub changes: Vec<Change>,
    /// The ClusterRoleBindings and ClusterRoles that it writes, as they will be.
    pub rbac: Vec<serde_json::Value>,
    /// The writes to access entries, as commands for the AWS CLI.
    pub aws: Vec<String>,
    pub findings: Vec<Finding>,
    pub left_alone: Vec<OpenLoss>,
    pub notes: Vec<String>,
    pub message: String,
}

#[derive(Serialize)]
pub struct OpenLoss {
    pub arn: String,
    /// The one that lost it. `None` unless that was a write to the map.
    pub version: Option<u64>,
    pub source: Source,
    pub command: String,
}

impl Report {
    pub fn new(result: Ending, message: impl Into<String>) -> Self {
        Self {
            result,
            version: None,
            changes: Vec::new(),
            rbac: Vec::new(),
            aws: Vec::new(),
            findings: Vec::new(),
            left_alone: Vec::new(),
            notes: Vec::new(),
            message: message.into(),
        }
    }

    pub fn passed(&self) -> bool {
        !matches!(
            self.result,
            Ending::Declined | Ending::Refused | Ending::Conflict
        )
    }

    pub fn ending(self, result: Ending, message: impl Into<String>) -> Self {
        Self {
            result,
            message: message.into(),
            ..self
        }
    }
}

pub fn restore_command(source: Source, arn: &str) -> String {
    format!(
        "aws-auth-guard restore {}--arn {}",
        if source == Source::Aws { "--aws " } else { "" },
        shell_quoted(arn)
    )
}

/// Each principal with an open loss, once.
pub fn left_alone(ledger: &Ledger, except: &HashSet<PrincipalKey>) -> Vec<OpenLoss> {
    let mut listed = except.clone();
    let all = ledger
        .incidents
        .iter()
        .flat_map(|incident| incident.open().map(move |loss| (incident, loss)));
    let open = all
        .filter(|(_, loss)| listed.insert(loss.key()))
        .map(|(incident, loss)| {
            let (arn, source) = (loss.had.name(), incident.source);
            OpenLoss {
                command: restore_command(source, &arn),
                arn,
                version: (source == Source::Map).then_some(incident.after.version),
                source,
            }
        });
    open.collect()
}
