//! Findings and ways in, as several commands print them.

use super::markdown::Markdown;
use super::output::table;
use crate::ops::views::{WayIn, severity};
use crate::rules::Finding;
use crate::text::listed;

pub fn label(finding: &Finding, error: &'static str) -> String {
    severity(finding, error).to_uppercase()
}

/// Of a change.
pub fn finding_text(finding: &Finding) -> String {
    let heading = format!("{} {}", label(finding, "blocked"), listed(&finding.resources, 5));
    format!("{} ({})\n{}\n", heading.trim_end(), finding.rule, finding.message)
}

impl Markdown {
    pub fn findings(self, findings: &[Finding]) -> Self {
        findings.iter().fold(self, |markdown, finding| {
            let resources = Some(listed(&finding.resources, 5)).filter(|resources| !resources.is_empty());
            let lines = resources.into_iter().chain(finding.message.lines().map(str::to_owned));
            markdown.block(&format!("{}: `{}`", label(finding, "blocked"), finding.rule), "text", lines)
        })
    }
}

pub fn table_of_ways(ways: &[WayIn]) -> String {
    table(["PRINCIPAL", "BY", "AS", "GETS IN", "GROUPS AND POLICIES"], ways.iter().map(row))
}

fn row(way: &WayIn) -> [String; 5] {
    let by = match (way.by, &way.entry_type) {
        ("map", _) => "aws-auth".to_owned(),
        ("creator", _) => "being the creator".to_owned(),
        (_, Some(entry_type)) => format!("access entry ({entry_type})"),
        (_, None) => "access entry".to_owned(),
    };
    let standing = [("node", way.node), ("admin", way.admin)].into_iter().filter_map(|(name, is)| is.then_some(name));
    let works = match way.works {
        Some(false) => "NO",
        _ if way.fails_its_nodes => "NOT AS A NODE",
        Some(true) => "yes",
        None => "not checked",
    };
    [way.arn.clone(), by, listed(standing, 2), works.to_owned(), listed(way.groups.iter().chain(&way.policies), 10)]
}
