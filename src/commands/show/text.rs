//! Writes the report of `show` for a person to read.

use super::report::{MapRow, ProtectedKind, Report};
use crate::aws_auth::{NAME, NAMESPACE};
use crate::render::findings::{findings_text, table_of_ways};
use crate::text::listed;
use crate::typed_text::{Text, Tone, text};

pub fn of(report: &Report) -> Text {
    if report.lacks_map() {
        return text![
            format!("{NAMESPACE}/{NAME} does not exist. To put a saved version back: "),
            Text::command("aws-auth-guard restore"),
        ];
    }
    let mut text = Text::default();
    if !report.principals.is_empty() || report.access.is_empty() {
        text += map_table(report);
    }
    if !report.access.is_empty() {
        text += text!["\nWho gets in:\n", table_of_ways(&report.access)];
    }
    text += Text::section(
        "Accounts, whose principals get in with no groups",
        &report.accounts,
    );
    let defects = report.defects.iter().map(|defect| match &defect.arn {
        Some(arn) => format!("{arn}: {}", defect.problem),
        None => defect.problem.clone(),
    });
    text += Text::section(Text::label(Tone::Warning, "Defects"), defects);
    if !report.findings.is_empty() {
        let findings = findings_text(&report.findings, "error");
        text += text!["\n", findings.trimmed(), "\n"];
    }
    text += Text::section("Override not counted", &report.idle_overrides);
    text += Text::section("Notes", &report.notes);
    if let Some(sentence) = report.not_checked.text() {
        text += text!["\n", sentence];
    }
    text
}

/// The entries of the map. If the nodes were seen, a last column counts each role's Ready nodes.
fn map_table(report: &Report) -> Text {
    let mut header = vec!["PRINCIPAL", "USERNAME", "GROUPS", "PROTECTED AS", "LINE"];
    let Some(unknown) = report.nodes_with_unknown_role else {
        return Text::table(&header, report.principals.iter().map(cells));
    };
    header.push("READY NODES");
    let rows = report.principals.iter().map(|principal| {
        let mut cells = cells(principal);
        cells.push(ready_nodes(principal));
        cells
    });
    Text::table(&header, rows) + format!("\nNodes whose role is unknown: {unknown}\n")
}

fn cells(principal: &MapRow) -> Vec<String> {
    vec![
        principal.arn.clone(),
        principal.username.clone(),
        listed(&principal.groups, 10),
        protected_as(principal),
        format!("{}:{}", principal.key, principal.line),
    ]
}

fn protected_as(principal: &MapRow) -> String {
    let mut parts = Vec::new();
    for reason in &principal.protected_as {
        // A group is already in the row, so only a binding or a flag needs to be named.
        if principal.groups.contains(&reason.by) {
            parts.push(reason.kind.to_string());
        } else {
            parts.push(format!("{} ({})", reason.kind, reason.by));
        }
    }
    if principal.removal_approved && !parts.is_empty() {
        parts.push("removal approved".to_owned());
    }
    parts.join(", ")
}

/// A count of zero is shown only for a node role, since it says nothing about anyone else.
fn ready_nodes(principal: &MapRow) -> String {
    let is_node = principal
        .protected_as
        .iter()
        .any(|reason| reason.kind == ProtectedKind::Node);
    match principal.ready_nodes {
        Some(ready) if is_node || ready > 0 => ready.to_string(),
        _ => String::new(),
    }
}
