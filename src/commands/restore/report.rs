//! What `restore` and `add` say, as JSON and as text.

use std::collections::HashSet;

use serde::Serialize;

use crate::aws_auth::PrincipalKey;
use crate::history::{Ledger, Source};
use crate::rules::{Change, Comparison, Finding, restored_though_unlisted};
use crate::text::{shell_quoted, shown};
use crate::typed_text::{Text, Tone, text};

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
    /// The last good version, which the entries come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    pub changes: Vec<Change>,
    /// The ClusterRoleBindings and ClusterRoles that it writes, as they will be.
    pub rbac: Vec<serde_json::Value>,
    /// The writes to access entries, as commands for the AWS CLI.
    pub aws: Vec<String>,
    pub findings: Vec<Finding>,
    pub left_alone: Vec<OpenLoss>,
    pub notes: Vec<Text>,
    pub message: Text,
    /// The user has seen the plan with the question, so the text does not repeat it.
    #[serde(skip)]
    pub was_previewed: bool,
}

#[derive(Serialize)]
pub struct OpenLoss {
    pub arn: String,
    /// The version of the map that lost it, if a write to the map did.
    pub version: Option<u64>,
    pub source: Source,
    /// The command that gives the access back.
    pub command: String,
}

impl Report {
    pub fn new(result: Ending, message: impl Into<Text>) -> Self {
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
            was_previewed: false,
        }
    }

    pub fn passed(&self) -> bool {
        !matches!(
            self.result,
            Ending::Declined | Ending::Refused | Ending::Conflict
        )
    }

    pub fn end(&mut self, result: Ending, message: impl Into<Text>) {
        self.result = result;
        self.message = message.into();
    }

    pub fn end_as_dry_run(&mut self) {
        self.end(Ending::DryRun, "Dry run: nothing was written.");
    }

    pub fn refuse(&mut self, why: impl Into<Text>) {
        self.end(Ending::Refused, refusal(why));
    }

    pub fn note(&mut self, note: impl Into<Text>) {
        self.notes.push(note.into());
    }

    /// Names each admin whom the repair brings back, and whom the list of admins does not allow.
    pub fn note_unlisted_admins(&mut self, repair: &Comparison) {
        for admin in repair.new_unlisted_admins().values() {
            self.note(restored_though_unlisted(admin.principal.arn()));
        }
    }

    /// Adds why no access entry was put back, which is then the reason for a refusal.
    #[cfg(feature = "aws")]
    pub fn with_reasons_from_aws(mut self, reasons: Vec<Text>) -> Self {
        if self.result == Ending::Refused && self.findings.is_empty() && !reasons.is_empty() {
            self.refuse("see the notes.");
        }
        self.notes.extend(reasons);
        self
    }

    /// Joins the report on the access entries with that on the map and the bindings.
    #[cfg(feature = "aws")]
    pub fn followed_by(self, later: Self) -> Self {
        if later.changes.is_empty() && later.rbac.is_empty() {
            return self;
        }
        Self {
            aws: self.aws,
            changes: [self.changes, later.changes].concat(),
            notes: [self.notes, later.notes].concat(),
            ..later
        }
    }

    pub fn text(&self) -> Text {
        let details = if self.was_previewed {
            Text::section("Notes", &self.notes)
        } else {
            self.preview()
        };
        text![details, "\n", &self.message].trimmed()
    }

    /// Everything but the last line, which says how it ended.
    pub fn preview(&self) -> Text {
        let source = self
            .version
            .map(|number| format!("Restoring from version {number}.\n"));
        text![
            source.unwrap_or_default(),
            Text::section("Access", self.changes.iter().map(ToString::to_string)),
            self.rbac_as_yaml(),
            Text::section("In AWS", self.aws.iter().map(Text::command)),
            Text::section(
                "It would drop protected access or break the map",
                self.findings.iter().map(ToString::to_string)
            ),
            open_losses_text("Open losses that this leaves alone", &self.left_alone),
            Text::section("Notes", &self.notes),
        ]
    }

    fn rbac_as_yaml(&self) -> Text {
        let documents = self.rbac.iter().map(|manifest| {
            // JSON is YAML too, and a value that was read as JSON always converts.
            serde_yaml::to_string(manifest).unwrap_or_else(|_| format!("{manifest}\n"))
        });
        let yaml = Vec::from_iter(documents).join("---\n");
        Text::section("RBAC, as it will be", yaml.lines().map(Text::command))
    }
}

pub fn refusal(why: impl Into<Text>) -> Text {
    text![Text::label(Tone::Bad, "Refused"), ": ", why]
}

impl OpenLoss {
    pub fn needs_aws(&self) -> bool {
        self.source == Source::Aws
    }

    fn text(&self) -> Text {
        let place = match self.version {
            Some(number) => format!("in version {number}"),
            None if self.needs_aws() => "in AWS".to_owned(),
            None => "with its binding".to_owned(),
        };
        let arn = shown(&self.arn);
        text![
            format!("{arn}, lost {place}: "),
            Text::command(&self.command)
        ]
    }
}

/// Lists each loss with the command that mends it. With no losses it is empty.
pub fn open_losses_text(title: &str, losses: &[OpenLoss]) -> Text {
    let mut lines = Vec::from_iter(losses.iter().map(OpenLoss::text));
    if !lines.is_empty() {
        let needs_aws = losses.iter().any(OpenLoss::needs_aws);
        let aws = if needs_aws { "--aws " } else { "" };
        lines.push(text![
            "To close one that was intended: ",
            Text::command(format!("aws-auth-guard restore {aws}--accept ARN"))
        ]);
    }
    Text::section(title, lines)
}

pub fn restore_command(source: Source, arn: &str) -> String {
    let aws = if source == Source::Aws { "--aws " } else { "" };
    format!("aws-auth-guard restore {aws}--arn {}", shell_quoted(arn))
}

/// Lists each principal with an open loss once, apart from those that a repair gives back.
pub fn left_alone(ledger: &Ledger, repaired: &HashSet<PrincipalKey>) -> Vec<OpenLoss> {
    let mut seen = repaired.clone();
    let mut open_losses = Vec::new();
    for incident in ledger.state.open_incidents() {
        let source = incident.source;
        for loss in incident.open() {
            if !seen.insert(loss.key()) {
                continue;
            }
            let arn = loss.had.name();
            open_losses.push(OpenLoss {
                command: restore_command(source, &arn),
                arn,
                version: (source == Source::Map).then_some(incident.after.version),
                source,
            });
        }
    }
    open_losses
}
