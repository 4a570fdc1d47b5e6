//! The result of judging a change, as JSON, as text and as Markdown.

use std::collections::BTreeSet;

use serde::Serialize;

use super::proposer::Proposed;
use crate::access::{IamArn, NotChecked, Tool};
use crate::render::findings::findings_text;
use crate::render::markdown::Markdown;
use crate::render::views::of_a_change;
use crate::rules::gate::{Conclusion, JudgedWrite, Judgement};
use crate::rules::{Change, Finding};
use crate::typed_text::{Text, Tone, text};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub passed: bool,
    pub changes: Vec<Change>,
    #[serde(serialize_with = "of_a_change")]
    pub findings: Vec<Finding>,
    pub not_checked: NotChecked,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip)]
    pub conclusion: Conclusion,
    #[serde(skip)]
    pub writes: Vec<JudgedWrite>,
    /// The approved losses that `allow` passes on to the webhook.
    #[serde(skip)]
    pub to_arm: BTreeSet<String>,
    /// The other names, such as logical IDs, by which an approval may name a principal.
    #[serde(skip)]
    pub aliases: Vec<(String, IamArn)>,
    /// The name that the input gives its cluster, if it is for just one.
    #[serde(skip)]
    pub cluster_name: Option<String>,
    #[serde(skip)]
    tool: Tool,
}

impl Report {
    pub(super) fn new(judgement: Judgement, conclusion: Conclusion, proposed: Proposed) -> Self {
        let tool = proposed.proposals.first().map(|proposal| proposal.tool);
        let cluster_name = match proposed.proposals.as_slice() {
            [only] => only.cluster_name.clone(),
            _ => None,
        };
        Self {
            cluster_name,
            passed: conclusion.passes(),
            changes: judgement.changes,
            findings: judgement.findings,
            not_checked: judgement.not_checked,
            notes: [judgement.notes, proposed.notes].concat(),
            conclusion,
            writes: judgement.writes,
            to_arm: judgement.to_arm,
            aliases: proposed.aliases,
            tool: tool.unwrap_or(Tool::Manifest),
        }
    }

    /// The sentence that says whether the change passes.
    pub fn verdict(&self) -> Text {
        let passed = Text::label(Tone::Good, "Passed");
        let failed = Text::label(Tone::Bad, "Failed");
        match self.conclusion {
            Conclusion::Clean => text![passed, ": no loss of node or admin access was seen."],
            Conclusion::Tolerated => {
                text![passed, ": each loss that was seen is approved or ignored."]
            }
            Conclusion::Warned => text![Text::label(Tone::Warning, "Passed with warnings"), "."],
            Conclusion::FailedStrict => text![failed, ": --strict allows no warnings."],
            Conclusion::FailedOn(rule) => text![failed, format!(": --fail-on names {rule}.")],
            Conclusion::Blocked => {
                let action = match self.tool {
                    Tool::Terraform => "apply this plan",
                    Tool::Manifest | Tool::Eksctl => "apply this change",
                    Tool::CloudFormation | Tool::Cdk => "deploy this change",
                };
                let blocked = Text::label(Tone::Bad, "Blocked");
                text![blocked, format!(": do not {action} as it is.")]
            }
        }
    }

    pub fn access_section(&self) -> Text {
        Text::section("Access", self.changes.iter().map(ToString::to_string))
    }

    pub fn text(&self) -> Text {
        let mut text = Text::default();
        for section in [self.access_section(), Text::section("Notes", &self.notes)] {
            if !section.is_empty() {
                text += text![section.trimmed(), "\n\n"];
            }
        }
        text += findings_text(&self.findings, "blocked");
        if let Some(sentence) = self.not_checked.text() {
            text += text![sentence, "\n"];
        }
        text + self.verdict()
    }

    /// `command` is the name of the subcommand, for the heading.
    pub fn markdown(&self, command: &str, settings_file: Option<&str>) -> String {
        Markdown::new(&format!("aws-auth-guard {command}"), &self.verdict())
            .block("Settings", "text", settings_file)
            .block("Access", "diff", &self.changes)
            .findings(&self.findings)
            .block("Notes", "text", &self.notes)
            .finish(self.not_checked.sentence())
    }
}
