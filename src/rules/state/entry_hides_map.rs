//! An access entry decides alone, however much more the map gives.

use crate::access::{EntryType, Lost, Principal};
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    let is_standard = principal
        .entry()
        .filter(|_| !principal.is_void())?
        .entry_type
        == Some(EntryType::Standard);
    let losses = state.supposing(principal.mapped?).real_losses(principal);
    // A node role with a STANDARD entry has a finding of its own.
    let loss = losses
        .into_iter()
        .find(|loss| loss.is_certain)
        .filter(|loss| !(is_standard && loss.of == Lost::Node))?;
    let is_grave = match loss.of {
        // Its groups may be admins by a binding that is out of sight.
        Lost::Admin => {
            !(principal.may_be_admin() && principal.groups.is_some_and(|groups| !groups.is_empty()))
        }
        Lost::Groups => state.policy.pinned_by(principal).is_some(),
        _ => loss.is_vital(),
    };
    let message = format!(
        "An access entry hides the aws-auth entry of {}, and {}.",
        shown(principal.arn()),
        loss.words
    );
    let finding = Finding::new(Rule::EntryHidesMap, message)
        .remedied("Give the access entry the same rights.");
    Some(
        finding
            .about(principal.arn())
            .rated(Severity::error_if(is_grave)),
    )
}
