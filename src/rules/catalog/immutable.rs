//! An immutable map cannot be repaired, only deleted.

use super::Rule;
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "immutable",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "The map becomes immutable, which would block every repair.",
    detail: "An immutable ConfigMap can only be deleted and made again, and every node is out in \
        between. allow-removal does not approve this.",
    remedy: "Remove immutable: true from the write.",
    checks: &[Check::Write(findings)],
};

fn findings(comparison: &Comparison) -> Vec<Finding> {
    let was_immutable = comparison.write.old_map().is_some_and(|map| map.immutable);
    let is_immutable = comparison.write.new_map().is_some_and(|map| map.immutable);
    if was_immutable || !is_immutable {
        return Vec::new();
    }
    let finding = Finding::new(Rule::Immutable, "the map becomes immutable");
    vec![finding.because("immutable: true would block every later repair")]
}
