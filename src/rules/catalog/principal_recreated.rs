//! An access entry is tied to its principal's unique ID, so a role that is made again under one is
//! locked out.

use super::Rule;
use crate::access::{Facts, Life, Lost, Obstacle, Principal, PrincipalDiff, Topic};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::{Edit, Remedy};
use crate::rules::severity::Severity;
use crate::rules::write::Write;
use crate::typed_text::{Text, text};

pub const RULE: Definition = Definition {
    name: "principal_recreated",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A role or user is made under an access entry that is tied to an earlier one.",
    detail: "The entry looks sound and lets nobody in. It is a warning if it costs no node, admin \
        or pinned principal.",
    remedy: "Replace the entry in the same apply, with -replace or replace_triggered_by, or give \
        the new role another name.",
    checks: &[
        Check::ChangeInPlace(under_a_seen_entry),
        Check::ChangeInPlace(under_an_unseen_entry),
    ],
};

fn under_a_seen_entry(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for PrincipalDiff { before, after } in change.diffs() {
        if after.obstacle != Some(Obstacle::EntryIsOlder) || before.obstacle == after.obstacle {
            continue;
        }
        let remedy = match change.declared_entry_of(&after.key) {
            Some(_) => Remedy::from(Edit::RemakeEntryWithRole),
            None => Remedy::from(text![
                "Give the new role another name, or delete that entry first with ",
                Text::command("aws eks delete-access-entry"),
                "."
            ]),
        };
        let at_stake = change.policy.at_stake(before);
        findings.push(
            finding(change.write.after, after, at_stake.unwrap_or(Lost::Login))
                .rated(Severity::error_if(at_stake.is_some() || after.is_used))
                .remedied(remedy),
        );
    }
    findings
}

/// The access entry that EKS made for a node group's role is in nobody's code.
fn under_an_unseen_entry(change: &ProposedChange) -> Vec<Finding> {
    let Write { before, after, .. } = change.write;
    if !before.may_have_unseen_entries() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (key, identity) in change.identities() {
        if identity.life != Life::Recreated || after.compute_with(key).is_none() {
            continue;
        }
        let role = change.will_be.resolve(key);
        if role.entry().is_none() {
            let remedy =
                "Give the new role another name, since EKS made that entry for its node groups.";
            findings.push(
                finding(after, &role, Lost::Node)
                    .without_seeing([Topic::AccessEntries])
                    .remedied(remedy),
            );
        }
    }
    findings
}

fn finding(facts: &Facts, principal: &Principal, lost: Lost) -> Finding {
    let (what, origin) = match facts.identity(&principal.key) {
        Some(identity) => ("recreated under", identity.origin.as_str()),
        None => (
            "made again under what was left of",
            principal.entry().map_or("", |entry| &entry.origin),
        ),
    };
    let message = format!(
        "{} is {what} its access entry, which will look sound and let nobody in.",
        principal.iam_arn()
    );
    Finding::new(Rule::PrincipalRecreated, message)
        .loss(principal.arn(), lost)
        .at(origin)
}
