//! The map and an access entry both keep looking sound after the role or user behind them has gone.

use super::Rule;
use crate::access::{Identity, Life, Lost};
use crate::aws_auth::PrincipalKey;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::{Effect, Finding};
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::rules::write::Write;

pub const RULE: Definition = Definition {
    name: "principal_destroyed",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A protected role or user is destroyed or renamed while something still names it.",
    detail: "The map and an access entry both keep looking sound. A node role that is not pinned \
        may go if nothing uses it: its managed group or Fargate profile goes too and no \
        other use is seen, or --live knows every node's role. An entry that it leaves behind \
        is a warning.",
    remedy: "Keep it, or give its users another role first and approve the loss.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    change
        .identities()
        .filter_map(|(key, identity)| finding(change, key, identity))
        .collect()
}

fn finding(change: &ProposedChange, key: &PrincipalKey, identity: &Identity) -> Option<Finding> {
    let (fate, remedy) = match identity.life {
        Life::Exists | Life::Recreated => return None,
        Life::Destroyed => ("destroyed", "Keep it until nobody needs it."),
        Life::Renamed => ("renamed", "Keep the name, or give the new name an entry."),
        Life::Replaced => (
            "replaced by one whose name is unknown until apply",
            "If the name changes, the new one needs an entry.",
        ),
    };
    let place = what_still_names(change, key)?;
    let Write { before, after, .. } = change.write;
    let is_retired = change.retires_node_role(key);
    // EKS removes a node role's entries along with its last node group.
    if is_retired && before.compute_with(key).is_some() && change.declared_entry_of(key).is_none() {
        return None;
    }
    let mut message = format!("{} is {fate}, and {place} still names it.", identity.arn);

    let mut at_stake = change.policy.at_stake(&change.was.resolve(key));
    if at_stake.is_none() && after.compute_with(key).is_some() {
        at_stake = Some(Lost::Node);
    }
    let finding = match at_stake {
        Some(lost) if !is_retired => {
            message += " Whoever gets in by it is locked out.";
            Finding::new(Rule::PrincipalDestroyed, message)
                .with_effect(Effect::Loss(lost))
                .remedied(remedy)
        }
        _ => Finding::new(Rule::PrincipalDestroyed, message)
            .with_effect(Effect::Loss(Lost::Login))
            .rated(Severity::Warning)
            .remedied("Remove its entry too."),
    };
    Some(finding.about(identity.arn.as_str()).at(&identity.origin))
}

/// Only what gives protected access counts, so that an ordinary role can go in silence.
fn what_still_names(change: &ProposedChange, key: &PrincipalKey) -> Option<&'static str> {
    let after = change.write.after;
    let will_be = change.will_be;
    let principal = will_be.resolve(key);
    let is_protected_in_map = principal
        .mapped
        .is_some_and(|mapped| change.policy.protects(&will_be.supposing(mapped)));
    if is_protected_in_map {
        Some("aws-auth")
    } else if principal.entry().is_some() && change.policy.protects(&principal) {
        Some("an access entry")
    } else if after.compute_with(key).is_some() {
        Some("a managed node group or Fargate profile")
    } else if after.nodes.unmanaged_users(key).is_some() {
        Some("a running node")
    } else if will_be.creator(key).is_some() {
        Some("--creator-arn")
    } else {
        None
    }
}
