//! What `--aws` adds to the judgement of a change. The webhook has none of these facts.

use std::collections::HashSet;

use super::proposed::{JudgedWrite, ProposedChange, was_read_from_aws};
use crate::access::Obstacle;
use crate::aws_auth::Entry;
use crate::rules::catalog::Rule;
use crate::rules::finding::{Effect, Finding};
use crate::rules::protection::Protection;
use crate::rules::settings::Policy;
use crate::rules::severity::Severity;
use crate::text::shown;

/// Warns of what `doctor` would find after the change, and does not find now.
pub fn new_defects(change: &ProposedChange) -> Vec<Finding> {
    if !change.was_read_from_aws() {
        return Vec::new();
    }
    let identity = |finding: &Finding| (finding.rule, finding.key_without_path());
    let known: HashSet<_> = change.was.diagnosis().iter().map(identity).collect();
    let mut defects = Vec::new();
    for finding in change.will_be.diagnosis() {
        if is_worth_a_warning(change, &finding) && !known.contains(&identity(&finding)) {
            defects.push(
                finding
                    .rated(Severity::Warning)
                    .with_effect(Effect::Symptom),
            );
        }
    }
    defects
}

fn is_worth_a_warning(change: &ProposedChange, finding: &Finding) -> bool {
    // A grant is judged as part of the change.
    if finding.is_grant() {
        return false;
    }
    if change.is_one_write() {
        // The webhook's own warnings cover the map's text.
        let is_about_the_map = matches!(finding.rule, Rule::MapDefect | Rule::MapNotCounted);
        return finding.severity != Severity::Note && !is_about_the_map;
    }
    // A plan or a template shows what it does to roles. Only a name that IAM never had is news.
    let after = change.write.after;
    let is_deleted = |key| after.iam.seen().is_some_and(|iam| iam.is_gone(&key));
    finding.rule == Rule::PrincipalMissing && !finding.key_without_path().is_some_and(is_deleted)
}

/// Says for each loss that the webhook would refuse whether AWS shows it to be a real one.
pub fn about_refused_losses(policy: &Policy, write: &JudgedWrite) -> Vec<String> {
    let was = policy.on(&write.states.before);
    let mut seen = HashSet::new();
    let mut sentences = Vec::new();
    if !was_read_from_aws(was.facts) {
        return sentences;
    }
    for violation in write.decision.standing() {
        if violation.binding.is_none()
            && let Some(key) = violation.principal_key()
            && let Some(mapped) = was.facts.mapped().get(&key)
            && seen.insert(key)
        {
            sentences.extend(about_loss_of(was, mapped));
        }
    }
    sentences
}

fn about_loss_of(was: Protection, mapped: &Entry) -> Option<String> {
    let by_map = was.supposing(mapped);
    let really = was.resolve(&mapped.principal);
    let arn = shown(by_map.arn());
    let entry_grants_the_same = really.entry().is_some() && by_map.losses(&really).is_empty();

    let why = if !was.facts.map_may_count() {
        "the authentication mode is API"
    } else if really.obstacle == Some(Obstacle::NotInIam) {
        "IAM has no such principal"
    } else if entry_grants_the_same && really.gets_in == Some(true) {
        "its access entry grants the same"
    } else if entry_grants_the_same {
        return Some(format!(
            "{arn} has a matching access entry, but was not checked in IAM."
        ));
    } else if really.entry().is_none() && !was.facts.may_have_unseen_entries() {
        return Some(format!("{arn} has no access entry."));
    } else {
        return None;
    };
    Some(format!(
        "Approving the loss of {arn} takes no access away: {why}. The webhook cannot see that."
    ))
}
