//! EKS makes some entries itself, and a second one fails.

use crate::access::{AuthMode, Freshness, NodeKind, PrincipalDiff};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::text::shown;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    comparison
        .shifts
        .iter()
        .filter_map(|shift| finding(comparison, shift))
        .collect()
}

fn finding(
    Comparison {
        write,
        was,
        will_be,
        ..
    }: &Comparison,
    PrincipalDiff { before, after }: &PrincipalDiff,
) -> Option<Finding> {
    let (key, entry) = (
        &after.key,
        after
            .entry()
            .filter(|entry| entry.freshness == Freshness::New && before.entry().is_none())?,
    );
    // With entries on, and all of them in sight, one that EKS made would be among them.
    let is_past_making =
        write.before.mode() > Some(AuthMode::ConfigMap) && !write.before.may_have_unseen_entries();
    let whose = match write.after.compute_with(key) {
        Some(_) if is_past_making && write.before.compute_with(key).is_some() => return None,
        Some(compute) => format!("the role of {}", shown(&compute.origin)),
        None if is_past_making => return None,
        None if was.by_map_alone(key).lets_in(NodeKind::Fargate) == Some(true) => {
            "a Fargate profile's role".to_owned()
        }
        None => will_be
            .creator(key)
            .map(|_| "the cluster's creator".to_owned())?,
    };
    let message = format!(
        "{} is {whose}, so EKS makes its access entry itself, and a second one fails.",
        shown(after.arn())
    );
    let remedy = "Leave this one out, or import EKS's once it exists.";
    Some(
        Finding::new(Rule::AccessEntryMadeByEks, message)
            .remedied(remedy)
            .about(after.arn())
            .at(&entry.origin),
    )
}
