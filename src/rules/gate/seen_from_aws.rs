//! What AWS's facts add to the judgement of a change to the map. The webhook has none of them.

use std::collections::HashSet;

use crate::access::{IamArn, Obstacle};
use crate::rules::comparison::Comparison;
use crate::rules::decision::Decision;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::protection::Protection;
use crate::rules::write::Write;
use crate::text::shown;

/// What `doctor` would find afterwards, and not now.
fn new_findings(
    Comparison { was, will_be, .. }: &Comparison,
) -> impl Iterator<Item = Finding> + use<> {
    let identity = |finding: &Finding| {
        (
            finding.rule,
            finding.arn.as_deref().map(|arn| IamArn::new(arn).key()),
        )
    };
    let known: HashSet<_> = was.diagnosis().iter().map(identity).collect();
    will_be.diagnosis().into_iter().filter(move |finding| {
        finding.severity != Severity::Note && !known.contains(&identity(finding))
    })
}

/// For a plan. Each of the others has a rule of its own there, and so does a principal that the plan destroys.
pub fn missing_principals(comparison: &Comparison) -> Vec<Finding> {
    let Write { before, after, .. } = comparison.write;
    if before.iam.seen().is_none() {
        return Vec::new();
    }
    let is_absent = |finding: &Finding| {
        finding
            .arn
            .as_ref()
            .is_some_and(|arn| after.identity(&IamArn::new(arn).key()).is_none())
    };
    let missing = new_findings(comparison)
        .filter(|finding| finding.rule == Rule::PrincipalMissing && is_absent(finding));
    missing
        .map(|finding| finding.rated(Severity::Warning))
        .collect()
}

/// For a write to the map. `told` are the findings that the gate has made of the same change.
pub fn warnings(comparison: &Comparison, told: &[Finding]) -> Vec<String> {
    let Comparison {
        write,
        before,
        after,
        will_be,
        ..
    } = comparison;
    if !write.before.map_may_count() && write.old_map() != write.new_map() {
        return vec![
            "the authentication mode is API, so EKS no longer reads aws-auth and this changes nobody's access".into(),
        ];
    }
    let is_told = |finding: &Finding| {
        finding
            .arn
            .as_ref()
            .is_some_and(|arn| told.iter().any(|own| own.is_about(&IamArn::new(arn).key())))
    };
    let news = new_findings(comparison)
        .filter(|finding| finding.rule != Rule::MapDefect && !is_told(finding));
    let idle = after.principals().filter(|(key, new)| {
        before
            .get(key)
            .is_some_and(|old| !old.grants_the_same_as(new))
            && will_be.resolve(key).entry().is_some()
    });
    let idle = idle.map(|(_, entry)| {
        format!(
            "{} has an access entry, so its change in the map has no effect",
            shown(&entry.arn)
        )
    });
    news.map(|finding| finding.in_words()).chain(idle).collect()
}

/// For each loss that the webhook would refuse, whether AWS shows it to be a real one.
pub fn losses(was: Protection, decision: &Decision) -> Vec<String> {
    let mut seen = HashSet::new();
    let lost = decision
        .standing()
        .filter(|violation| violation.binding.is_none())
        .filter_map(Finding::principal_key);
    let lines = lost.filter(|key| seen.insert(key.clone())).filter_map(|key| {
        let (had, now) = (was.supposing(was.facts.mapped().get(&key)?), was.resolve(&key));
        let arn = shown(had.arn());
        let why = match now.entry().map(|_| had.losses(&now).is_empty()) {
            _ if !was.facts.map_may_count() => "the authentication mode is API",
            _ if now.obstacle == Some(Obstacle::NotInIam) => "IAM has no such principal",
            Some(true) if now.gets_in == Some(true) => "its access entry grants the same",
            Some(true) => return Some(format!("{arn} has a matching access entry, but was not checked in IAM.")),
            None if !was.facts.may_have_unseen_entries() => return Some(format!("{arn} has no access entry.")),
            _ => return None,
        };
        Some(format!("Approving the loss of {arn} takes no access away: {why}. The webhook cannot see that."))
    });
    lines.collect()
}
