//! STANDARD is the default type, so it is what a node role gets when the type is forgotten.

use crate::access::{EntryType, Obstacle, Principal};
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn finding(_: Protection, principal: &Principal) -> Option<Finding> {
    let is_standard = principal.entry()?.entry_type == Some(EntryType::Standard);
    (is_standard && principal.is_for_nodes() && principal.obstacle != Some(Obstacle::NotInIam))
        .then(|| {
            let message = format!(
                "{} is a node role with a STANDARD access entry, by which no node gets in.",
                shown(principal.arn())
            );
            let remedy = format!(
                "Delete the entry, and create one of type {}.",
                principal.node_kind()
            );
            Finding::new(Rule::NodeRoleWithStandardEntry, message)
                .remedied(remedy)
                .about(principal.arn())
        })
}
