//! A plan rarely holds the annotations on the map, and they may approve a write already.

use super::Rule;
use crate::access::Topic;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "annotations_not_known",
    family: Family::Change,
    severity: Severity::Note,
    meaning: "The plan does not show the approvals on the live map.",
    detail: "A write that it calls denied may therefore be approved already.",
    remedy: "Pass --live, or the live map with --aws-auth FILE.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let has_refused_loss = change
        .writes
        .iter()
        .any(|write| write.decision.standing().any(Finding::is_loss));
    if !has_refused_loss || change.write.before.map.is_whole() || change.is_one_write() {
        return Vec::new();
    }
    let message = "This change does not show the map's own annotations, which may approve a loss.";
    vec![Finding::new(Rule::AnnotationsNotKnown, message).without_seeing([Topic::Map])]
}
