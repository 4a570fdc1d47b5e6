//! An access entry decides alone, however much more the map gives.

use super::Rule;
use crate::access::{Lost, Principal};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "entry_hides_map",
    family: Family::State,
    severity: Severity::Error,
    meaning: "An access entry grants less than the map's entry that it hides.",
    detail: "An access entry decides alone, however much the map gives. It is a warning if no \
        node, admin or pinned principal is lost by it.",
    remedy: "Give the entry the same rights with migrate --raise, or delete it so that the map \
        counts again.",
    checks: &[Check::Principal(finding)],
};

fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    if principal.entry().is_none() || principal.is_unusable() {
        return None;
    }
    let losses = state.supposing(principal.mapped?).real_losses(principal);
    let loss = losses.into_iter().find(|loss| loss.is_certain)?;
    let has_groups = principal.groups.is_some_and(|groups| !groups.is_empty());
    let is_grave = match loss.of {
        // A binding that was not seen may make admins of its groups.
        Lost::Admin => !(principal.may_be_admin() && has_groups),
        Lost::Groups => state.policy.pinned_by(principal).is_some(),
        _ => loss.is_vital(),
    };
    let message = format!(
        "An access entry hides the aws-auth entry of {}, and {}.",
        shown(principal.arn()),
        loss.words
    );
    Some(
        Finding::new(Rule::EntryHidesMap, message)
            .loss(principal.arn(), loss.of)
            .rated(Severity::error_if(is_grave))
            .remedied("Give the access entry the same rights."),
    )
}
