//! In API mode a write to the map still succeeds, and gives nobody access.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::{Effect, Finding};
use crate::rules::gate::ProposedChange;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "map_not_counted",
    family: Family::State,
    severity: Severity::Warning,
    meaning: "The mode is API, so a write to the map changes nothing.",
    detail: "Tools that still write it succeed, and give nobody access.",
    remedy: "Stop those tools, retire the webhook, and delete the map. Keep watch running.",
    checks: &[Check::Cluster(findings), Check::Change(when_written)],
};

fn findings(state: Protection) -> Vec<Finding> {
    let map = state.facts.mapped();
    if state.facts.map_may_count() || (map.count() == 0 && map.accounts.is_empty()) {
        return Vec::new();
    }
    let message =
        "The mode is API, so aws-auth no longer counts, and a write to it changes nothing.";
    let remedy = "Stop the tools that write it, retire the webhook, and delete the map.";
    vec![Finding::new(Rule::MapNotCounted, message).remedied(remedy)]
}

/// Someone who adds an entry expects it to give access. Emptying the map is only tidying up.
fn when_written(change: &ProposedChange) -> Vec<Finding> {
    if change.write.after.map_may_count() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (key, new) in change.after.principals() {
        let old = change.before.get(key);
        if !old.is_some_and(|old| old.grants_the_same_as(new)) {
            let heading = "The authentication mode is API, so EKS no longer reads aws-auth, and these entries change nobody's access:";
            findings.push(
                Finding::new(Rule::MapNotCounted, shown(&new.arn))
                    .about(&new.arn)
                    .with_effect(Effect::Symptom)
                    .under(heading)
                    .remedied("Give each an access entry instead."),
            );
        }
    }
    findings
}
