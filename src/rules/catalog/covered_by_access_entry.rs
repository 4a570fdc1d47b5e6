//! The webhook cannot see access entries, so it refuses a removal from the map even where an entry
//! gives the same access.

use std::collections::BTreeSet;

use super::Rule;
use crate::access::Tool;
use crate::aws_auth::PrincipalKey;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "covered_by_access_entry",
    family: Family::Change,
    severity: Severity::Note,
    meaning: "Says which of the principals that leave the map have an equivalent access entry.",
    detail: "The webhook cannot see access entries, so it refuses these removals until they are \
        approved.",
    remedy: "Apply the entries first. With --approvals, a principal whose equivalent entry exists \
        already needs no line.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let eks = change.write.after.eks.seen();
    if change.is_one_write() || eks.is_none_or(|eks| eks.keys().next().is_none()) {
        return Vec::new();
    }
    let refused: BTreeSet<PrincipalKey> = change
        .writes
        .iter()
        .flat_map(|write| write.decision.standing())
        .filter_map(Finding::principal_key)
        .collect();
    let mut covered = Vec::new();
    let mut uncovered = Vec::new();
    for key in &refused {
        let by_map = change.was.by_map_alone(key);
        let afterwards = change.will_be.resolve(key);
        if by_map.losses(&change.will_be.by_map_alone(key)).is_empty() {
            // A later write puts it back, as the second half of a replacement does.
            continue;
        }
        if afterwards.entry().is_some() && by_map.losses(&afterwards).is_empty() {
            covered.push(by_map.arn().to_owned());
        } else {
            uncovered.push(by_map.arn().to_owned());
        }
    }

    let input = if change.proposal.tool == Tool::Terraform {
        "plan"
    } else {
        "change"
    };
    let mut lines = Vec::new();
    if !covered.is_empty() {
        lines.push(format!(
            "Covered by an access entry in this {input}, so approve the removal once that entry exists: {}",
            listed(covered, 50)
        ));
    }
    if !uncovered.is_empty() {
        lines.push(format!(
            "Not covered by an access entry in this {input}: {}",
            listed(uncovered, 50)
        ));
    }
    if lines.is_empty() {
        return Vec::new();
    }
    vec![Finding::new(Rule::CoveredByAccessEntry, lines.join("\n"))]
}
