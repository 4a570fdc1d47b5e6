//! The map and EKS both keep naming a role or a user that has gone.

use crate::access::{AuthSource, Eks, Obstacle, Principal};
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    principal
        .obstacle
        .filter(|obstacle| *obstacle == Obstacle::NotInIam)?;
    let (place, remedy, is_grave) = match principal.way {
        AuthSource::Map(_) => (
            "aws-auth",
            "Correct the ARN in the map, where a role has no path, or remove the entry.",
            state.matters(principal),
        ),
        AuthSource::Entry(_) if principal.is_used => (
            "an access entry",
            "Give the right principal an entry, and delete this one.",
            true,
        ),
        AuthSource::Entry(_) => (
            "an access entry",
            "Delete the entry: a role that is made under this name would be locked out by it.",
            false,
        ),
        AuthSource::Creator => (
            "--creator-arn",
            "Make a role of the same name, which is the creator again.",
            true,
        ),
        AuthSource::Matcher(_) | AuthSource::Account | AuthSource::Nothing => return None,
    };
    let (arn, near_miss) = (
        shown(principal.arn()),
        state.facts.did_you_mean(&principal.key),
    );
    let message = format!("{place} names {arn}, and IAM has no such principal{near_miss}.");
    Some(
        Finding::new(Rule::PrincipalMissing, message)
            .remedied(remedy)
            .about(principal.arn())
            .rated(Severity::error_if(is_grave)),
    )
}

pub fn at_earlier_paths(state: Protection) -> Vec<Finding> {
    let entries = state.facts.eks.seen().into_iter().flat_map(Eks::entries);
    let left = entries
        .filter(|entry| state.facts.is_for_an_earlier_path(entry))
        .filter_map(|entry| {
            let arn = entry.principal.as_ref()?;
            let real = &state.facts.identity(&arn.key())?.arn;
            let message =
                format!("an access entry names {arn}, and IAM now has that role  as {real}.");
            Some(
                Finding::new(Rule::PrincipalMissing, message)
                    .remedied("Delete the entry, and give the new ARN one.")
                    .about(arn.as_str())
                    .rated(Severity::Warning),
            )
        });
    left.collect()
}
