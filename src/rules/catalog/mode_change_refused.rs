//! EKS checks a new authentication mode only in mid-apply, when the rest of the change may be done.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "mode_change_refused",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The authentication mode skips a step or goes back, which EKS refuses.",
    detail: "The only way is CONFIG_MAP, then API_AND_CONFIG_MAP, then API.",
    remedy: "Take one step in each apply. migrate says when the next is safe.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    Vec::from_iter(finding(change))
}

fn finding(change: &ProposedChange) -> Option<Finding> {
    let cluster = change.write.after.cluster()?;
    if cluster.is_new {
        return None;
    }
    let old = change.write.before.mode()?;
    let new = cluster.mode?;
    let refusal = old.refusal_of_change_to(new)?;
    let message = format!(
        "EKS will refuse to change {} from {} to {}: {}.",
        change.vocabulary().authentication_mode,
        old.name(),
        new.name(),
        refusal.why
    );
    let advice = refusal
        .advice
        .as_deref()
        .unwrap_or("Keep the mode as it is");
    Some(
        Finding::new(Rule::ModeChangeRefused, message)
            .at(&cluster.origin)
            .remedied(format!("{advice}.")),
    )
}
