//! An admin's access entry goes, or loses what made it an admin.

use super::Rule;
use crate::access::{Lost, PrincipalDiff};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::{ProposedChange, unseen_map};
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "admin_access_entry_lost",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "An admin by access entry stops being one.",
    detail: "Its entry goes, or loses the policy or the group that made it an admin. Destroying \
        its role in the same change approves nothing.",
    remedy: "Keep the entry, or check that another admin gets in and approve the loss.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let with_old_bindings = change.with_old_bindings();
    let with_old_bindings = change.policy.on(&with_old_bindings);
    let mut findings = Vec::new();
    for diff in change.diffs() {
        let PrincipalDiff { before, after } = diff;
        let Some(entry) = before.entry() else {
            continue;
        };
        if diff.loss_of(Lost::Admin).is_none() {
            continue;
        }
        let is_about_a_binding = with_old_bindings.resolve(&before.key).is_admin();
        let is_about_the_role = after.entry().is_some() && after.is_unusable();
        if is_about_a_binding || is_about_the_role {
            continue;
        }

        let mut message = format!(
            "{} is an admin by an access entry now, and the change does not show that it stays one.",
            shown(before.arn())
        );
        if after.entry().is_none() && !change.unknown_entries.is_empty() {
            message +=
                " A new entry may be its own, but that one's principal is unknown until apply.";
        }
        findings.push(
            Finding::new(Rule::AdminAccessEntryLost, message)
                .loss(before.arn(), Lost::Admin)
                .at(&entry.origin)
                .without_seeing(unseen_map(after))
                .remedied("Keep its entry and what makes it an admin."),
        );
    }
    findings
}
