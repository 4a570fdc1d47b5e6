//! Whom the map still lists once it no longer counts.

use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn findings(state: Protection) -> Vec<Finding> {
    let (facts, map) = (state.facts, state.facts.mapped());
    if facts.map_may_count() || (map.count() == 0 && map.accounts.is_empty()) {
        return Vec::new();
    }
    let left_behind = map
        .principals()
        .map(|(_, mapped)| state.supposing(mapped))
        .filter(|had| {
            had.gets_in != Some(false)
                && state.resolve(&had.key).entry().is_none()
                && !facts.may_have_unseen_entries()
        });
    let left_behind = left_behind.map(|had| {
        let message = format!(
            "{} is only in aws-auth, which no longer counts, so it has no way in.",
            shown(had.arn())
        );
        let finding = Finding::new(Rule::OnlyInMap, message)
            .remedied("To print its access entry: aws-auth-guard migrate --emit aws-cli");
        finding
            .about(had.arn())
            .rated(Severity::error_if(state.policy.protects(&had)))
    });
    let idle = Finding::new(
        Rule::MapNotCounted,
        "The mode is API, so aws-auth no longer counts, and a write to it changes nothing.",
    );
    left_behind
        .chain([
            idle.remedied("Stop the tools that write it, retire the webhook, and delete the map.")
        ])
        .collect()
}
