//! Access that was meant for one night.

use crate::access::{Obstacle, Principal};
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn finding(_: Protection, principal: &Principal) -> Option<Finding> {
    principal
        .entry()
        .filter(|entry| entry.is_rescues() && principal.obstacle != Some(Obstacle::NotInIam))?;
    let message = format!(
        "{} still has the access entry that rescue made.",
        shown(principal.arn())
    );
    let remedy = "Once it gets in another way, delete the entry with aws eks delete-access-entry.";
    Some(
        Finding::new(Rule::RescueEntryLeft, message)
            .remedied(remedy)
            .about(principal.arn()),
    )
}
