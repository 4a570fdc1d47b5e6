//! Prints findings, and the table of who gets in, as several commands show them.

use super::markdown::Markdown;
use super::views::{WayIn, severity};
use crate::rules::{Finding, HOW_TO_APPROVE, Rule, Severity};
use crate::text::listed;
use crate::typed_text::{Text, Tone, text};

/// Gives each finding with a blank line after it, and then what to do next. `error` is this
/// command's word for a finding of the gravest severity.
pub fn findings_text(findings: &[Finding], error: &'static str) -> Text {
    let mut text = Text::default();
    for finding in findings {
        text += text![label(finding, error), " ", finding.kind().name()];
        if !finding.resources.is_empty() {
            text += format!(" at {}", listed(&finding.resources, 5));
        }
        text += "\n";
        for line in body(finding) {
            // A command starts at the margin, so that it can be copied as a whole line.
            let indent = if line.starts_with_command() { "" } else { "  " };
            text += text![indent, line, "\n"];
        }
        text += "\n";
    }
    for line in next_steps(findings) {
        text += text![line, "\n"];
    }
    text
}

pub fn learn_more(rule: Rule) -> Text {
    let command = Text::command(format!("aws-auth-guard explain {rule}"));
    text!["To learn more: ", command]
}

fn label(finding: &Finding, error: &'static str) -> Text {
    let tone = match finding.severity {
        Severity::Error => Tone::Bad,
        Severity::Warning => Tone::Warning,
        Severity::Note => Tone::Note,
    };
    Text::label(tone, severity(finding, error).to_uppercase())
}

fn body(finding: &Finding) -> Vec<Text> {
    let mut lines: Vec<Text> = finding.statement().lines().map(Text::from).collect();
    lines.extend(finding.command.as_ref().map(Text::command));
    if let Some(fix) = finding.fix() {
        lines.push(text!["Fix: ", fix]);
    }
    lines
}

/// The findings must come most severe first.
fn next_steps(findings: &[Finding]) -> Vec<Text> {
    let mut lines = Vec::new();
    if findings.iter().any(Finding::is_approvable) {
        lines.push(HOW_TO_APPROVE.into());
    }
    if let Some(worst) = findings.first()
        && worst.severity != Severity::Note
    {
        lines.push(learn_more(worst.rule));
    }
    lines
}

impl Markdown {
    pub fn findings(mut self, findings: &[Finding]) -> Self {
        for finding in findings {
            let title = format!("{}: `{}`", label(finding, "blocked"), finding.kind());
            let mut lines = body(finding);
            if !finding.resources.is_empty() {
                lines.insert(0, listed(&finding.resources, 5).into());
            }
            self = self.block(&title, "text", lines);
        }
        self.block("Next", "text", next_steps(findings))
    }
}

pub fn table_of_ways(principals: &[WayIn]) -> Text {
    let header = ["PRINCIPAL", "BY", "AS", "GETS IN", "GROUPS AND POLICIES"];
    Text::table(&header, principals.iter().map(row))
}

fn row(principal: &WayIn) -> [String; 5] {
    let by = match (principal.by, &principal.entry_type) {
        ("map", _) => "aws-auth".to_owned(),
        ("creator", _) => "being the creator".to_owned(),
        (_, Some(entry_type)) => format!("access entry ({entry_type})"),
        (_, None) => "access entry".to_owned(),
    };
    let mut roles = Vec::new();
    if principal.node {
        roles.push("node");
    }
    if principal.admin {
        roles.push("admin");
    }
    let gets_in = match principal.works {
        Some(false) => "NO",
        _ if principal.fails_its_nodes => "NOT AS A NODE",
        Some(true) => "yes",
        None => "not checked",
    };
    [
        principal.arn.clone(),
        by,
        roles.join(", "),
        gets_in.to_owned(),
        listed(principal.groups.iter().chain(&principal.policies), 10),
    ]
}
