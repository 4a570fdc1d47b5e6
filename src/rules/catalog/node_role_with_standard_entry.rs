//! STANDARD is the default type of an access entry, so a node role gets it when the type is
//! forgotten.

use super::Rule;
use crate::access::{EntryType, Lost, Obstacle, Principal};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "node_role_with_standard_entry",
    family: Family::State,
    severity: Severity::Error,
    meaning: "A role of nodes has a STANDARD access entry, by which no node gets in.",
    detail: "STANDARD is what an entry gets when its type is forgotten. It hides the map, and a \
        type cannot be changed.",
    remedy: "Delete the entry, and create one of the type that the finding names.",
    checks: &[Check::Principal(finding)],
};

fn finding(_: Protection, principal: &Principal) -> Option<Finding> {
    let is_standard = principal.entry()?.entry_type == Some(EntryType::Standard);
    let exists = principal.obstacle != Some(Obstacle::NotInIam);
    if !(is_standard && exists && principal.is_for_nodes()) {
        return None;
    }
    let message = format!(
        "{} is a node role with a STANDARD access entry, by which no node gets in.",
        shown(principal.arn())
    );
    let remedy = format!(
        "Delete the entry, and create one of type {}.",
        principal.node_kind()
    );
    Some(
        Finding::new(Rule::NodeRoleWithStandardEntry, message)
            .loss(principal.arn(), Lost::Node)
            .remedied(remedy),
    )
}
