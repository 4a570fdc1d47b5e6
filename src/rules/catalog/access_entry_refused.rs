//! EKS checks an access entry or a policy only in mid-apply, when the rest of the change may be
//! done.

use std::collections::BTreeSet;

use super::Rule;
use crate::access::{AccessEntry, Association, Eks, Facts, Freshness, IamArn, Refusal, Topic};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::rules::write::Write;

pub const RULE: Definition = Definition {
    name: "access_entry_refused",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "EKS will refuse an access entry or an access policy.",
    detail: "EKS checks only in mid-apply, when the rest of the change may be done. Such an entry \
        never counts as a way in. A policy whose entry may be outside the plan is a warning.",
    remedy: "Correct what the finding names. --aws shows the entries outside the plan.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Write { before, after, .. } = change.write;
    let Some(eks) = after.eks.seen() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for entry in eks.entries() {
        let refusal = after
            .refusal_of_entry(entry)
            .or_else(|| renamed_node_entry(before, entry));
        if let Some(refusal) = refusal {
            let finding = refused("access entry", entry.principal.as_ref(), &refusal);
            findings.push(finding.at(&entry.origin));
        }
    }
    for policy in eks.associations() {
        let finding = match after.refusal_of_association(policy) {
            Some(refusal) => Some(refused(
                "access policy",
                policy.principal.as_ref(),
                &refusal,
            )),
            None => policy_without_entry(change, eks, policy),
        };
        if let Some(finding) = finding {
            findings.push(finding.at(&policy.origin));
        }
    }
    findings
}

fn refused(what: &str, principal: Option<&IamArn>, refusal: &Refusal) -> Finding {
    let whose = principal.map_or(String::new(), |arn| format!(" for {arn}"));
    let message = format!("EKS will refuse this {what}{whose}: {}.", refusal.why);
    let advice = refusal
        .advice
        .as_deref()
        .unwrap_or("Correct it, or leave it out");
    let mut finding =
        Finding::new(Rule::AccessEntryRefused, message).remedied(format!("{advice}."));
    finding.arn = principal.map(|arn| arn.as_str().to_owned());
    finding
}

/// A stored node entry shows the groups and the username that EKS gave it, so only a change to them
/// is refused.
fn renamed_node_entry(before: &Facts, entry: &AccessEntry) -> Option<Refusal> {
    if entry.freshness != Freshness::Updated || !entry.has_node_type() {
        return None;
    }
    let arn = entry.principal.as_ref()?;
    let old = before
        .accepted_entries(Some(&arn.key()))
        .find(|old| old.is_for(Some(arn)))?;
    let groups = |entry: &AccessEntry| entry.groups.clone().map(BTreeSet::from_iter);
    let changes_groups = entry.groups.is_some() && groups(entry) != groups(old);
    let changes_username = entry.username.is_some() && entry.username != old.username;
    if !changes_groups && !changes_username {
        return None;
    }
    let why = "the groups and the username of a node's entry cannot be updated";
    Some(Refusal::new(why).advising("Leave them out"))
}

fn policy_without_entry(
    change: &ProposedChange,
    eks: &Eks,
    policy: &Association,
) -> Option<Finding> {
    if policy.freshness != Freshness::New {
        return None;
    }
    let after = change.write.after;
    let arn = policy.principal.as_ref()?;
    let key = arn.key();
    let has_declared_entry = eks
        .entries_of(Some(&key))
        .iter()
        .any(|entry| entry.is_for(Some(arn)) || after.refusal_of_entry(entry).is_some());
    if has_declared_entry
        || !change.unknown_entries.is_empty()
        || change.will_be.may_give_creator_an_entry(*change.was)
    {
        return None;
    }

    let surely_has_none = eks.has_every_entry
        || after.cluster().is_some_and(|cluster| cluster.is_new)
        || change.was.resolve(&key).entry().is_some();
    if surely_has_none {
        let refusal = Refusal::new("that ARN has no access entry")
            .advising("Add one, and let the policy refer to it");
        return Some(refused("access policy", Some(arn), &refusal));
    }
    let message = format!(
        "EKS will refuse this access policy unless {arn} has an access entry, and this change shows none."
    );
    Some(
        Finding::new(Rule::AccessEntryRefused, message)
            .about(arn.as_str())
            .rated(Severity::Warning)
            .without_seeing([Topic::AccessEntries]),
    )
}
