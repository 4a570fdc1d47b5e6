//! An entry, in the map or in EKS, that looks sound and does not do what it says.

use super::ways_in::{By, WayIn, WaysIn};
use super::{Kind, Problem, Severity};
use crate::access::{AccessEntry, EntryType};
use crate::aws_auth::PrincipalKey;
use crate::rules::coverage::{Coverage, Shortfall};
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn problems(state: Protection, ways_in: &WaysIn) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (key, way) in ways_in {
        let mapped = state.facts.mapped().get(key).filter(|_| state.facts.map_may_count());
        let matters = way.node
            || way.admin
            || state.policy.pinned_by(key).is_some()
            || mapped.is_some_and(|mapped| state.protects(mapped));
        problems.extend(not_in_iam(state, key, way, matters));
        let Some(entry) = state.facts.access_entry(key).filter(|_| state.facts.iam.has(key) != Some(false)) else {
            continue;
        };
        let mut add = |severity, kind, message| problems.push(Problem::new(severity, kind, Some(&way.arn), message));
        let arn = shown(&way.arn);
        if state.facts.has_outlived_its_principal(entry) {
            let message = format!(
                "The access entry of {arn} is older than that principal, which must have been recreated. An entry is tied to \
                 the old one's unique ID, so it lets nobody in. Delete the entry, and create it again with its policies."
            );
            add(Severity::error_if(matters), Kind::EntryOlderThanPrincipal, message);
        }
        if let Some((severity, kind, message)) = too_weak(state, key, entry, &arn) {
            add(severity, kind, message);
        }
        if entry.is_rescues() {
            let message = format!(
                "{arn} still has the access entry that aws-auth-guard rescue made. Once it gets in another way, delete the \
                 entry with aws eks delete-access-entry."
            );
            add(Severity::Warning, Kind::RescueEntryLeft, message);
        }
    }
    problems
}

fn not_in_iam(state: Protection, key: &PrincipalKey, way: &WayIn, matters: bool) -> Option<Problem> {
    let (facts, arn) = (state.facts, shown(&way.arn));
    if facts.iam.has(key) == Some(false) {
        let (place, remedy) = match way.by {
            By::Map => ("aws-auth", "Correct the ARN in the map, where a role has no path, or remove the entry."),
            By::AccessEntry => ("an access entry", "Give the right principal an entry, and delete this one."),
            By::Creator => ("--creator-arn", "A role of the same name would be the creator again."),
        };
        let message =
            format!("{place} names {arn}, and IAM has no such principal{}. {remedy}", facts.did_you_mean(key));
        return Some(Problem::new(Severity::error_if(matters), Kind::PrincipalMissing, Some(&way.arn), message));
    }
    let own_account = facts.cluster()?.account.as_deref()?;
    (key.account() != Some(own_account) && facts.iam.has(key).is_none()).then(|| {
        let message = format!("{arn} is in another account, so it was not checked. Look it up in that account's IAM.");
        Problem::new(Severity::Note, Kind::PrincipalNotChecked, Some(&way.arn), message)
    })
}

fn too_weak(state: Protection, key: &PrincipalKey, entry: &AccessEntry, arn: &str) -> Option<(Severity, Kind, String)> {
    let facts = state.facts;
    let mapped = facts.mapped().get(key).filter(|_| facts.map_may_count());
    let compute = facts.eks.seen()?.compute_with(key).map(|compute| compute.entry_type());
    let running = facts.nodes.seen().is_some_and(|nodes| nodes.ready(key) > 0).then_some(EntryType::Linux);
    let by_map =
        mapped.filter(|mapped| mapped.is_node()).and_then(|mapped| EntryType::for_node(mapped).first().cloned());
    if let Some(wanted) = compute.or(by_map).or(running).filter(|_| entry.entry_type == Some(EntryType::Standard)) {
        let message = format!(
            "{arn} is a node role with a STANDARD access entry, by which no node gets in, whatever aws-auth says. A type \
             cannot be changed: delete the entry, and create one of type {wanted}."
        );
        return Some((Severity::Error, Kind::NodeRoleWithStandardEntry, message));
    }
    let mapped = mapped?;
    let Coverage::Weak(shortfall, why) = state.coverage(mapped, state.is_admin(mapped)) else { return None };
    // Its groups may be admins by a binding that is out of sight.
    let may_be_admin = !mapped.is_node() && !facts.rbac.is_whole() && entry.groups.iter().flatten().next().is_some();
    let matters = (shortfall == Shortfall::NodeOrAdmin && !may_be_admin)
        || (shortfall == Shortfall::Groups && state.policy.pinned_by(key).is_some());
    let message = format!(
        "An access entry hides the aws-auth entry of {arn}, and {why}. Give the access entry the same rights, or delete it \
         so that the map counts again."
    );
    Some((Severity::error_if(matters), Kind::EntryHidesMap, message))
}
