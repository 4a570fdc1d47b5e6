//! Findings and ways in, as several commands print them.

use super::markdown::Markdown;
use super::pasteable::starts_with_a_command;
use super::table::table;
use super::views::{WayIn, severity};
use crate::rules::{Finding, HOW_TO_APPROVE, Severity};
use crate::text::listed;

fn label(finding: &Finding, error: &'static str) -> String {
    severity(finding, error).to_uppercase()
}

/// Each with a blank line after it, then where to learn more. `error` is what this command calls one.
pub fn findings_text(findings: &[Finding], error: &'static str) -> String {
    let each = findings.iter().map(|finding| {
        let resources = finding
            .resources
            .first()
            .map(|_| format!(" at {}", listed(&finding.resources, 5)));
        let indented = body(finding).map(|line| {
            if starts_with_a_command(&line) {
                line + "\n"
            } else {
                format!("  {line}\n")
            }
        });
        format!(
            "{} {}{}\n{}\n",
            label(finding, error),
            finding.rule,
            resources.unwrap_or_default(),
            indented.collect::<String>()
        )
    });
    each.chain(afterword(findings).map(|line| line + "\n"))
        .collect()
}

fn body(finding: &Finding) -> impl Iterator<Item = String> {
    finding
        .message
        .lines()
        .map(str::to_owned)
        .chain(finding.remedy.iter().map(|remedy| format!("Fix: {remedy}")))
}

fn afterword(findings: &[Finding]) -> impl Iterator<Item = String> {
    let approval = findings
        .iter()
        .any(|finding| finding.is_approvable)
        .then(|| HOW_TO_APPROVE.to_owned());
    let worst = findings
        .first()
        .filter(|finding| finding.severity != Severity::Note);
    approval.into_iter().chain(
        worst.map(|finding| format!("To learn more: aws-auth-guard explain {}", finding.rule)),
    )
}

impl Markdown {
    pub fn findings(self, findings: &[Finding]) -> Self {
        let markdown = findings.iter().fold(self, |markdown, finding| {
            let resources =
                Some(listed(&finding.resources, 5)).filter(|resources| !resources.is_empty());
            let lines = resources.into_iter().chain(body(finding));
            markdown.block(
                &format!("{}: `{}`", label(finding, "blocked"), finding.rule),
                "text",
                lines,
            )
        });
        markdown.block("Next", "text", afterword(findings))
    }
}

pub fn table_of_ways(ways: &[WayIn]) -> String {
    table(
        ["PRINCIPAL", "BY", "AS", "GETS IN", "GROUPS AND POLICIES"],
        ways.iter().map(row),
    )
}

fn row(way: &WayIn) -> [String; 5] {
    let by = match (way.by, &way.entry_type) {
        ("map", _) => "aws-auth".to_owned(),
        ("creator", _) => "being the creator".to_owned(),
        (_, Some(entry_type)) => format!("access entry ({entry_type})"),
        (_, None) => "access entry".to_owned(),
    };
    let standing = [("node", way.node), ("admin", way.admin)]
        .into_iter()
        .filter_map(|(name, is)| is.then_some(name));
    let works = match way.works {
        Some(false) => "NO",
        _ if way.fails_its_nodes => "NOT AS A NODE",
        Some(true) => "yes",
        None => "not checked",
    };
    [
        way.arn.clone(),
        by,
        listed(standing, 2),
        works.to_owned(),
        listed(way.groups.iter().chain(&way.policies), 10),
    ]
}
