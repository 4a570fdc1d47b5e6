//! An access entry still looks sound after its role has been deleted and made again.

use super::Rule;
use crate::access::{Obstacle, Principal};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "entry_older_than_principal",
    family: Family::State,
    severity: Severity::Error,
    meaning: "A principal was recreated, so its access entry lets nobody in.",
    detail: "An entry is tied to its principal's unique ID, so it looks sound, and still hides \
        the map. It is a warning if no node, admin or pinned principal is lost by it.",
    remedy: "Delete the entry, and create it again with its policies. If watch saw the entry, \
        restore --aws --arn does both.",
    checks: &[Check::Principal(finding)],
};

fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    if principal.obstacle != Some(Obstacle::EntryIsOlder) {
        return None;
    }
    let message = format!(
        "{} was recreated after its access entry was made, so the entry lets nobody in.",
        shown(principal.arn())
    );
    Some(
        Finding::new(Rule::EntryOlderThanPrincipal, message)
            .about(principal.arn())
            .rated(Severity::error_if(state.matters(principal)))
            .remedied("Delete the entry, and create it again with its policies."),
    )
}
