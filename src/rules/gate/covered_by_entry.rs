//! The webhook cannot see access entries, so it refuses these removals until they are approved.

use std::collections::BTreeSet;

use crate::access::Principal;
use crate::aws_auth::PrincipalKey;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::webhook::lost_access;
use crate::text::listed;

pub fn findings(
    Comparison {
        policy,
        write,
        was,
        will_be,
        ..
    }: &Comparison,
) -> Vec<Finding> {
    if write
        .after
        .eks
        .seen()
        .is_none_or(|eks| eks.keys().next().is_none())
    {
        return Vec::new();
    }
    let refused: BTreeSet<PrincipalKey> = policy.compare_in_cluster(write, |in_cluster| {
        let lost = lost_access::findings(in_cluster)
            .into_iter()
            .filter(|loss| loss.binding.is_none() && in_cluster.lift(loss).is_none());
        lost.filter_map(|loss| loss.principal_key()).collect()
    });
    let (covered, uncovered): (Vec<_>, Vec<_>) = refused
        .iter()
        .map(|key| was.by_map_alone(key))
        .partition(|had| {
            let now = will_be.resolve(&had.key);
            now.entry().is_some() && had.losses(&now).is_empty()
        });
    let groups = [
        (
            "Covered by an access entry in this plan, so approve the removal once that entry exists",
            covered,
        ),
        ("Not covered by an access entry in this plan", uncovered),
    ];
    let lines = groups
        .iter()
        .filter(|(_, principals)| !principals.is_empty());
    let lines: Vec<String> = lines
        .map(|(title, principals)| {
            format!(
                "{title}: {}",
                listed(principals.iter().map(Principal::arn), 50)
            )
        })
        .collect();
    Vec::from_iter(
        (!lines.is_empty()).then(|| Finding::new(Rule::CoveredByAccessEntry, lines.join("\n"))),
    )
}
