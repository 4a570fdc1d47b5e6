//! An access entry is tied to its principal's unique ID, so a role that is made under one is locked out.

use crate::access::{Facts, IN_EKS, Life, Obstacle, Principal, PrincipalDiff};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Comparison {
        write,
        will_be,
        shifts,
        ..
    } = comparison;
    let under_an_entry = shifts.iter().filter(|shift| {
        shift.after.obstacle == Some(Obstacle::EntryIsOlder)
            && shift.before.obstacle != shift.after.obstacle
    });
    let mut findings: Vec<Finding> = under_an_entry
        .map(|PrincipalDiff { after, .. }| {
            let advice = match after.entry() {
                Some(entry) if entry.origin != IN_EKS => {
                    "Replace the entry in the same apply, with -replace or replace_triggered_by."
                }
                _ => "Give the new role another name, or delete that entry first with aws eks delete-access-entry.",
            };
            finding(write.after, after, advice).rated(Severity::error_if(after.is_used))
        })
        .collect();
    // The entry that EKS made for a node group is in no plan.
    let recreated = write
        .after
        .iam
        .seen()
        .into_iter()
        .flat_map(|iam| &iam.identities)
        .filter(|(key, identity)| {
            identity.life == Life::Recreated
                && write.before.may_have_unseen_entries()
                && write.after.compute_with(key).is_some()
        });
    let advice = "Give the new role another name, since EKS made that entry for its node groups.";
    let unseen = recreated
        .map(|(key, _)| will_be.resolve(key))
        .filter(|role| role.entry().is_none());
    findings.extend(unseen.map(|role| finding(write.after, &role, advice)));
    findings
}

fn finding(facts: &Facts, principal: &Principal, advice: &str) -> Finding {
    let identity = facts.identity(&principal.key);
    let message = format!(
        "{} is {} its access entry, which will look sound and let nobody in.",
        principal.iam_arn(),
        if identity.is_some() {
            "recreated under"
        } else {
            "made again under what was left of"
        }
    );
    let origin = identity
        .map(|identity| &identity.origin)
        .or(principal.entry().map(|entry| &entry.origin));
    Finding::new(Rule::PrincipalRecreated, message)
        .remedied(advice)
        .about(principal.arn())
        .at(origin.map_or("", String::as_str))
}
