//! Lists the losses in a write to the map that `--approvals` covers. A report shows any other
//! rule's finding under this name too, once it is approved.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::fitted;

pub const RULE: Definition = Definition {
    name: "loss_approved",
    family: Family::Change,
    severity: Severity::Note,
    meaning: "A loss is approved by gate.approvals or --approvals.",
    detail: "The finding says that a line approves it, or why none is needed.",
    remedy: "Apply with allow --plan, which passes the approval on to the webhook and the \
        watcher.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for write in &change.writes {
        let notes = &write.decision.notes;
        if notes.is_empty() {
            continue;
        }
        let message = fitted(notes.iter(), super::write_allowed::MAX_MESSAGE_BYTES).join("\n");
        let mut finding = Finding::new(Rule::LossApproved, message).at(&write.origin);
        finding.losses = write.decision.violations.clone();
        finding.losses.retain(|loss| loss.outcome.is_approved());
        findings.push(finding);
    }
    findings
}
