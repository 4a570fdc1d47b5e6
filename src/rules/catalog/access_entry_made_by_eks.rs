//! EKS makes some access entries itself, and a second one for the same principal fails.

use super::Rule;
use crate::access::{AuthMode, Freshness, NodeKind, PrincipalDiff};
use crate::aws_auth::PrincipalKey;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::rules::write::Write;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "access_entry_made_by_eks",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "EKS makes this access entry itself, so a second one fails.",
    detail: "It does so for the creator, managed node groups, Fargate profiles and Auto Mode's \
        built-in node pools. The second one gets a 409.",
    remedy: "Leave yours out, or import EKS's once it exists.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for PrincipalDiff { before, after } in change.diffs() {
        if let Some(entry) = after.entry()
            && entry.freshness == Freshness::New
            && before.entry().is_none()
            && let Some(whose) = why_eks_makes_one(change, &after.key)
        {
            let message = format!(
                "{} is {whose}, so EKS makes its access entry itself, and a second one fails.",
                shown(after.arn())
            );
            findings.push(
                Finding::new(Rule::AccessEntryMadeByEks, message)
                    .about(after.arn())
                    .at(&entry.origin)
                    .remedied(Edit::LeaveEntryToEks),
            );
        }
    }
    findings
}

fn why_eks_makes_one(change: &ProposedChange, key: &PrincipalKey) -> Option<String> {
    let Write { before, after, .. } = change.write;
    // With entries on and all of them in sight, one that EKS has made would be among them.
    let would_have_seen_it =
        before.mode() > Some(AuthMode::ConfigMap) && !before.may_have_unseen_entries();
    if let Some(compute) = after.compute_with(key) {
        if would_have_seen_it && before.compute_with(key).is_some() {
            return None;
        }
        return Some(format!("the role of {}", shown(&compute.origin)));
    }
    if would_have_seen_it {
        None
    } else if change.was.by_map_alone(key).lets_in(NodeKind::Fargate) == Some(true) {
        Some("a Fargate profile's role".to_owned())
    } else if change.will_be.creator(key).is_some() {
        Some("the cluster's creator".to_owned())
    } else {
        None
    }
}
