//! The map and EKS both keep naming a role or a user that has gone.

use super::Rule;
use crate::access::{AuthSource, Eks, Obstacle, Principal};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "principal_missing",
    family: Family::State,
    severity: Severity::Error,
    meaning: "IAM has no such role or user.",
    detail: "The map and EKS both keep naming a principal that has gone. The finding names a near \
        miss if there is one: a typo, another path, or a new Identity Center or name_prefix \
        suffix. It is a warning if it costs no node, admin or pinned principal, for an \
        access entry that was left behind, and in a plan.",
    remedy: "Correct the ARN, or delete the entry. One that is left behind locks out the next \
        role of that name.",
    checks: &[Check::Principal(finding), Check::Cluster(at_earlier_paths)],
};

fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    if principal.obstacle != Some(Obstacle::NotInIam) {
        return None;
    }
    let (place, remedy, severity) = match principal.source {
        AuthSource::Map(_) => (
            "aws-auth",
            "Correct the ARN in the map, where a role has no path, or remove the entry.",
            Severity::error_if(state.matters(principal)),
        ),
        AuthSource::Entry(_) if principal.is_used => (
            "an access entry",
            "Give the right principal an entry, and delete this one.",
            Severity::Error,
        ),
        AuthSource::Entry(_) => (
            "an access entry",
            "Delete the entry: a role that is made under this name would be locked out by it.",
            Severity::Warning,
        ),
        AuthSource::Creator => (
            "--creator-arn",
            "Make a role of the same name, which is the creator again.",
            Severity::Error,
        ),
        AuthSource::Matcher(_) | AuthSource::Account | AuthSource::Nothing => return None,
    };
    let message = format!(
        "{place} names {}, and IAM has no such principal{}.",
        shown(principal.arn()),
        state.facts.did_you_mean(&principal.key)
    );
    Some(
        Finding::new(Rule::PrincipalMissing, message)
            .about(principal.arn())
            .rated(severity)
            .remedied(remedy),
    )
}

/// Finds the access entries whose role was made again under another path.
fn at_earlier_paths(state: Protection) -> Vec<Finding> {
    let facts = state.facts;
    let mut findings = Vec::new();
    for entry in facts.eks.seen().into_iter().flat_map(Eks::entries) {
        if facts.is_for_an_earlier_path(entry)
            && let Some(arn) = &entry.principal
            && let Some(role) = facts.identity(&arn.key())
        {
            let message = format!(
                "an access entry names {arn}, and IAM now has that role as {}.",
                role.arn
            );
            findings.push(
                Finding::new(Rule::PrincipalMissing, message)
                    .about(arn.as_str())
                    .rated(Severity::Warning)
                    .remedied("Delete the entry, and give the new ARN one."),
            );
        }
    }
    findings
}
