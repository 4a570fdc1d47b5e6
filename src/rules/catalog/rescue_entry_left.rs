//! The access that `rescue` gives is meant for one night.

use super::Rule;
use crate::access::{Obstacle, Principal};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;
use crate::typed_text::{Text, text};

pub const RULE: Definition = Definition {
    name: "rescue_entry_left",
    family: Family::State,
    severity: Severity::Warning,
    meaning: "The access entry that rescue made is still there.",
    detail: "It makes an admin that your code does not know of.",
    remedy: "Import it into your code, or delete it once someone gets in another way.",
    checks: &[Check::Principal(finding)],
};

fn finding(_: Protection, principal: &Principal) -> Option<Finding> {
    if !principal.entry()?.is_made_by_rescue() || principal.obstacle == Some(Obstacle::NotInIam) {
        return None;
    }
    let message = format!(
        "{} still has the access entry that rescue made.",
        shown(principal.arn())
    );
    let command = Text::command("aws eks delete-access-entry");
    let remedy = text![
        "Once it gets in another way, delete the entry with ",
        command,
        "."
    ];
    Some(
        Finding::new(Rule::RescueEntryLeft, message)
            .about(principal.arn())
            .remedied(remedy),
    )
}
