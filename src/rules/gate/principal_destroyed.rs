//! The map and an access entry both keep looking sound after the role or user behind them has gone.

use crate::access::{IN_EKS, Identity, Life};
use crate::aws_auth::PrincipalKey;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let identities = comparison
        .write
        .after
        .iam
        .seen()
        .into_iter()
        .flat_map(|iam| &iam.identities);
    let going = identities.filter(|(_, identity)| {
        matches!(
            identity.life,
            Life::Replaced | Life::Renamed | Life::Destroyed
        )
    });
    going
        .filter_map(|(key, identity)| finding(comparison, key, identity))
        .collect()
}

fn finding(comparison: &Comparison, key: &PrincipalKey, identity: &Identity) -> Option<Finding> {
    let Comparison {
        policy,
        write,
        will_be,
        ..
    } = comparison;
    let (now, has_compute) = (
        will_be.resolve(key),
        write.after.compute_with(key).is_some(),
    );
    // EKS takes a node role's access away along with its last node group.
    let eks_tidies_up = write.before.compute_with(key).is_some() && !has_compute;
    let is_in_map = now
        .mapped
        .map(|mapped| will_be.supposing(mapped))
        .is_some_and(|had| policy.protects(&had) && (had.admin.is_granted() || !eks_tidies_up));
    let place = match now.entry() {
        _ if is_in_map => "aws-auth",
        Some(entry) if policy.protects(&now) && !(eks_tidies_up && entry.origin == IN_EKS) => {
            "an access entry"
        }
        _ if has_compute => "a managed node group or Fargate profile",
        _ if write.after.nodes.unmanaged_users(key).is_some() => "a running node",
        _ => will_be.creator(key).map(|_| "--creator-arn")?,
    };
    let (fate, advice) = match identity.life {
        Life::Destroyed => (
            "destroyed",
            "Keep it, or remove its entry in the same change.",
        ),
        Life::Renamed => ("renamed", "Give the new name an entry in the same change."),
        _ => (
            "replaced by one whose name is unknown until apply",
            "If the name changes, the new one needs an entry.",
        ),
    };
    let message = format!(
        "{} is {fate}, and {place} still names it. Whoever gets in by it is locked out.",
        identity.arn
    );
    let drops_nodes = has_compute && identity.life != Life::Replaced;
    let finding = Finding::new(Rule::PrincipalDestroyed, message)
        .at(&identity.origin)
        .rated(Severity::error_if(drops_nodes));
    // A new name with no entry, or a node group that stays, is a slip even where the old role's loss is approved.
    if (identity.life == Life::Destroyed && !drops_nodes)
        || write.approvals.is_some_and(|list| list.names(key))
    {
        return Some(comparison.weighed(&now, finding, advice));
    }
    Some(finding.about(now.arn()).remedied(advice).approvable())
}
