//! Passes on the warnings that the webhook would give with a write.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::{JudgedWrite, ProposedChange};
use crate::rules::severity::Severity;
use crate::text::fitted;

pub const RULE: Definition = Definition {
    name: "write_allowed",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "The webhook would allow a write to the map, with warnings.",
    detail: "They are the warnings that kubectl would print.",
    remedy: "Read each: most name an entry that cannot work.",
    checks: &[Check::Change(findings)],
};

pub(super) const MAX_MESSAGE_BYTES: usize = 8000;

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for write in &change.writes {
        let warnings = &write.decision.warnings;
        if !warnings.is_empty() {
            let message = fitted(warnings.iter(), MAX_MESSAGE_BYTES).join("\n");
            let mut finding = Finding::new(Rule::WriteAllowed, message).at(&write.origin);
            finding.losses = unapproved_losses(write);
            findings.push(finding);
        }
    }
    findings
}

/// The webhook's findings about a write, less those that `--approvals` covers.
pub(super) fn unapproved_losses(write: &JudgedWrite) -> Vec<Finding> {
    let violations = write.decision.violations.iter();
    violations
        .filter(|violation| !violation.outcome.is_approved())
        .cloned()
        .collect()
}
