//! An access entry still looks sound after its role has been deleted and made again.

use crate::access::{Obstacle, Principal};
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    (principal.obstacle == Some(Obstacle::EntryIsOlder)).then(|| {
        let message = format!(
            "{} was recreated after its access entry was made, so the entry lets nobody in.",
            shown(principal.arn())
        );
        Finding::new(Rule::EntryOlderThanPrincipal, message)
            .remedied("Delete the entry, and create it again with its policies.")
            .about(principal.arn())
            .rated(Severity::error_if(state.matters(principal)))
    })
}
