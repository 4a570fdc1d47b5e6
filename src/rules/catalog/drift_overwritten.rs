//! Terraform's code cannot hold an entry that someone else has added since the last apply.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "drift_overwritten",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "Unknown content will probably drop a protected principal that someone else added.",
    detail: "Terraform's code cannot hold an entry that was added since the last apply, so the \
        webhook will refuse the write in mid-apply.",
    remedy: "Add that entry to the configuration first.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::UnknownContent { foreign, .. } = circumstance {
            let protected: Vec<&String> = foreign
                .iter()
                .filter(|entry| change.policy.protects(&change.was.supposing(entry)))
                .map(|entry| &entry.arn)
                .collect();
            if protected.is_empty() {
                continue;
            }
            let message = format!(
                "Something other than Terraform added {} to aws-auth, so the unknown content will probably drop it.",
                listed(protected, 20)
            );
            let finding = Finding::new(Rule::DriftOverwritten, message).at(origin);
            findings.push(finding.remedied("Add it to the configuration first."));
        }
    }
    findings
}
