//! The map matches a principal by its name, and an access entry by its unique ID. Either keeps
//! looking sound after the role or user behind it has gone.

use crate::access::{AuthMode, Freshness, Identity, Life};
use crate::aws_auth::PrincipalKey;
use crate::rules::Comparison;
use crate::rules::finding::{Finding, Kind, Severity};
use crate::rules::write::Write;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let identities = comparison.write.after.iam.seen().into_iter().flat_map(|iam| &iam.identities);
    let findings = identities.filter_map(|(key, identity)| match identity.life {
        Life::Exists => None,
        Life::Recreated => recreated(comparison, key, identity),
        Life::Replaced | Life::Renamed | Life::Destroyed => gone(comparison, key, identity),
    });
    findings.collect()
}

fn gone(comparison: &Comparison, key: &PrincipalKey, identity: &Identity) -> Option<Finding> {
    let Comparison { policy, write, after, will_be, .. } = comparison;
    let has_compute =
        |facts: &crate::access::Facts| facts.eks.seen().is_some_and(|eks| eks.compute_with(key).is_some());
    // EKS takes a node role out of the map along with its last node group.
    let eks_tidies_up = has_compute(write.before) && !has_compute(write.after);
    let is_in_map = write.after.map_may_count()
        && after
            .get(key)
            .is_some_and(|mapped| will_be.protects(mapped) && (will_be.is_admin(mapped) || !eks_tidies_up));
    let has_entry = write.after.access_entry(key).is_some_and(|entry| {
        entry.is_node() || will_be.is_admin_by_entry(key, entry) || policy.pinned_by(key).is_some()
    });
    let place = match (is_in_map, has_entry) {
        (true, _) => "aws-auth",
        (false, true) => "an access entry",
        (false, false) if has_compute(write.after) => "a managed node group or Fargate profile",
        (false, false) if policy.is_creator(key) => "--creator-arn",
        (false, false) => return None,
    };
    let (fate, advice) = match identity.life {
        Life::Destroyed => ("destroyed", "Keep it, or remove its entry in the same change."),
        Life::Renamed => ("renamed", "Give the new name an entry in the same change."),
        _ => ("replaced by one whose name is unknown until apply", "If the name changes, the new one needs an entry."),
    };
    let facts = format!("{} is {fate}, and {place} still names it. Whoever gets in by it is locked out.", identity.arn);
    // A new name with no entry is a slip even where the old one's loss is approved.
    let is_named = write.approvals.is_some_and(|list| list.names(key));
    let unapproved = Write { approvals: None, ..**write };
    let weighed = if identity.life == Life::Destroyed || is_named { write } else { &unapproved };
    Some(Comparison::new(policy, weighed).loss(
        key,
        Severity::Warning,
        Kind::PrincipalDestroyed,
        &identity.origin,
        &facts,
        advice,
    ))
}

fn recreated(Comparison { write, .. }: &Comparison, key: &PrincipalKey, identity: &Identity) -> Option<Finding> {
    let advice = match write.after.access_entry(key) {
        Some(entry) if entry.freshness == Freshness::New => return None,
        Some(_) => "Replace the entry in the same apply, with -replace or replace_triggered_by.",
        None if write.before.mode() != Some(AuthMode::ConfigMap)
            && write.after.eks.seen()?.compute_with(key).is_some() =>
        {
            "EKS made that entry for the role's node groups. Give the new role another name, or delete the entry and make it again."
        }
        None => return None,
    };
    let message = format!(
        "{} is recreated under its access entry. An entry is tied to the old one's unique ID, so it will look sound and \
         let nobody in. {advice}",
        identity.arn
    );
    Some(Finding::new(Severity::Warning, Kind::PrincipalRecreated, [&identity.origin], message))
}
