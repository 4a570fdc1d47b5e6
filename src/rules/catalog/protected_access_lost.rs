//! A principal that `--protect` pins may lose nothing, in the map or in its access entry.

use super::Rule;
use crate::access::{Lost, PrincipalDiff};
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::{ProposedChange, unseen_map};
use crate::rules::severity::Severity;
use crate::rules::webhook::map_losses::Guarded;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "protected_access_lost",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "A principal that --protect pins loses its entry, a group or a policy.",
    detail: "It holds for the map and for access entries. A role's ARN may have its path, but a \
        pattern with both a path and a * in the name matches only where AWS shows the path.",
    remedy: "Keep its access as it is, or approve the loss.",
    checks: &[
        Check::Write(in_the_map),
        Check::ChangeInPlace(by_access_entry),
    ],
};

fn in_the_map(comparison: &Comparison) -> Vec<Finding> {
    if comparison.policy.protect.is_empty() {
        return Vec::new();
    }
    let pinned_access = Guarded {
        rule: Rule::ProtectedAccessLost,
        lost: Lost::Groups,
        is_held_by: &|principal| comparison.policy.pinned_by(principal).is_some(),
    };
    pinned_access.findings(comparison)
}

fn by_access_entry(change: &ProposedChange) -> Vec<Finding> {
    change
        .diffs()
        .iter()
        .filter_map(|diff| entry_loss(change, diff))
        .collect()
}

fn entry_loss(change: &ProposedChange, diff: &PrincipalDiff) -> Option<Finding> {
    let PrincipalDiff { before, after } = diff;
    let entry = before.entry()?;
    let pattern = change.policy.pinned_by(before)?;
    let loss = diff
        .losses()
        .into_iter()
        .find(|loss| matches!(loss.of, Lost::Login | Lost::Groups | Lost::Policies))?;
    let what = match after.entry() {
        Some(_) => &loss.words,
        None => "its access entry goes",
    };
    let message = format!(
        "{} is protected by --protect {}, and {what}.",
        shown(before.arn()),
        shown(pattern.as_str())
    );
    Some(
        Finding::new(Rule::ProtectedAccessLost, message)
            .loss(before.arn(), loss.of)
            .at(&entry.origin)
            .without_seeing(unseen_map(after))
            .remedied("Keep the entry as it is."),
    )
}
