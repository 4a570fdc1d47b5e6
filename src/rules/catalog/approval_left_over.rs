//! A line in the approvals file has no end. If it is still there when its principal gets access
//! again, it approves the next loss without anyone's meaning it.

use super::Rule;
use crate::access::{Lost, Principal, PrincipalDiff, Proposal};
use crate::aws_auth::PrincipalKey;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::{Effect, Finding};
use crate::rules::gate::ProposedChange;
use crate::rules::settings::Policy;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "approval_left_over",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A principal gets protected access while a line in --approvals still names it.",
    detail: "That line has no end, so it would approve the next loss. It is not reported if the \
        same change uses the line.",
    remedy: "Remove the line from that file. An approval under gate.approvals has an end, and may stay.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(approvals) = change.write.approvals else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for diff in change.diffs() {
        let key = &diff.after.key;
        let Some(file) = approvals.file_that_names(key) else {
            continue;
        };
        let mut proposals = change.all_proposals.iter();
        if !gains_protected_access(change.policy, diff)
            || proposals.any(|proposal| needs_approval(change.policy, proposal, key))
        {
            continue;
        }
        let file = shown(file);
        let arn = diff.after.arn();
        let message = format!(
            "{} gets protected access, and {file} still approves its loss.",
            shown(arn)
        );
        let remedy = format!("Remove its line from {file}, or that will approve the next loss.");
        findings.push(
            Finding::new(Rule::ApprovalLeftOver, message)
                .about(arn)
                .with_effect(Effect::Grant)
                .remedied(remedy),
        );
    }
    findings
}

fn gains_protected_access(policy: &Policy, diff: &PrincipalDiff) -> bool {
    let PrincipalDiff { before, after } = diff;
    let gets_in =
        |principal: &Principal| principal.source.name().is_some() && principal.obstacle.is_none();
    let is_pinned = policy.pinned_by(after).is_some();
    diff.makes_an_admin()
        || (after.is_node() && !before.is_node())
        || (is_pinned && gets_in(after) && !gets_in(before))
}

/// Whether the principal loses something in this cluster, or leaves its map.
fn needs_approval(policy: &Policy, proposal: &Proposal, key: &PrincipalKey) -> bool {
    let was = policy.on(&proposal.states.before);
    let will_be = policy.on(&proposal.states.after);
    let real_losses = was.resolve(key).real_losses(&will_be.resolve(key));
    let map_losses = was.by_map_alone(key).losses(&will_be.by_map_alone(key));
    let had = was.resolve(key);
    real_losses
        .iter()
        .chain(&map_losses)
        .any(|loss| loss.of == Lost::Login || policy.guards_against(&had, loss.of))
}
