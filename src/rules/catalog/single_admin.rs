//! A cluster with one admin is one mistake away from having none.

use super::Rule;
use crate::access::Principal;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "single_admin",
    family: Family::State,
    severity: Severity::Warning,
    meaning: "Only one admin was seen.",
    detail: "One mistake, such as recreating that role, locks everyone out.",
    remedy: "Make a second role an admin, and keep it out of the same Terraform state.",
    checks: &[Check::Cluster(findings)],
};

fn findings(state: Protection) -> Vec<Finding> {
    let admins: Vec<Principal> = state
        .possible_admins()
        .filter(Principal::is_admin)
        .collect();
    let [only] = admins.as_slice() else {
        return Vec::new();
    };
    let message = format!(
        "{} is the only admin that was seen.{}",
        shown(only.arn()),
        super::no_admin::hint_at_creator(state)
    );
    vec![
        Finding::new(Rule::SingleAdmin, message)
            .about(only.arn())
            .remedied("Make a second role an admin."),
    ]
}
