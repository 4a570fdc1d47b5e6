//! Content that is unknown until apply is neither safe nor a loss.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "known_after_apply",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "The map's new content is unknown until apply.",
    detail: "Terraform draws that as every entry being removed, which it does not mean. It is \
        neither safe nor a loss.",
    remedy: "Leave it to the webhook, or apply what the content depends on first.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::UnknownContent { keys, .. } = circumstance {
            let message = format!(
                "The new content of aws-auth ({}) is unknown until apply, when the webhook will judge it.",
                listed(keys, 5)
            );
            let finding = Finding::new(Rule::KnownAfterApply, message).at(origin);
            findings.push(finding.remedied(Edit::ResolveUnknownContent));
        }
    }
    findings
}
