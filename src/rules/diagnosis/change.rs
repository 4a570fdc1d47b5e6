//! What AWS's facts add to the judgement of a change. The webhook has none of them.

use std::collections::HashSet;

use super::{Kind, Problem, Severity};
use crate::access::{Facts, IamArn};
use crate::rules::Decision;
use crate::rules::coverage::Coverage;
use crate::rules::finding::Finding;
use crate::rules::settings::Policy;
use crate::rules::violation::Violation;
use crate::rules::write::Write;
use crate::text::shown;

impl Policy {
    /// The problems that the change brings.
    fn new_problems(&self, write: &Write) -> impl Iterator<Item = Problem> + use<> {
        let identity = |problem: &Problem| (problem.kind, problem.arn.as_deref().map(|arn| IamArn::new(arn).key()));
        let known: HashSet<_> = self.on(write.before).diagnosis().iter().map(identity).collect();
        let problems = self.on(write.after).diagnosis().into_iter();
        problems.filter(move |problem| problem.severity != Severity::Note && !known.contains(&identity(problem)))
    }

    /// For a plan. The other kinds each have a rule of their own there.
    pub fn new_in_aws(&self, write: &Write) -> Vec<Finding> {
        let missing = self.new_problems(write).filter(|problem| problem.kind == Kind::PrincipalMissing);
        missing
            .map(|problem| {
                Finding::new(
                    crate::rules::Severity::Warning,
                    crate::rules::Kind::PrincipalMissing,
                    [""; 0],
                    problem.message,
                )
            })
            .collect()
    }

    /// For a write to the map alone.
    pub fn warnings_from_aws(&self, write: &Write) -> Vec<String> {
        let (before, after) = (write.before, write.after);
        if !after.map_may_count() {
            return vec![
                "the authentication mode is API, so EKS no longer reads aws-auth and this changes nobody's access"
                    .into(),
            ];
        }
        let news = self.new_problems(write).filter(|problem| problem.kind != Kind::MapDefect);
        let idle = after.mapped().principals().filter(|(key, new)| {
            let is_changed = before.mapped().get(key).is_some_and(|old| !old.grants_the_same_as(new));
            is_changed && after.access_entry(key).is_some()
        });
        let idle = idle.map(|(_, entry)| {
            format!("{} has an access entry, so its change in the map has no effect", shown(&entry.arn))
        });
        news.map(|problem| problem.message).chain(idle).collect()
    }

    /// For each loss that the webhook would refuse, whether AWS shows it to be a real one.
    pub fn losses_seen_from_aws(&self, before: &Facts, decision: &Decision) -> Vec<String> {
        let state = self.on(before);
        let mut seen = HashSet::new();
        let lost =
            decision.standing().filter(|violation| violation.binding.is_none()).filter_map(Violation::principal_key);
        let lines = lost.filter(|key| seen.insert(key.clone())).filter_map(|key| {
            let mapped = before.mapped().get(&key)?;
            let arn = shown(&mapped.arn);
            let is_stale = before.access_entry(&key).is_some_and(|entry| before.has_outlived_its_principal(entry));
            let why = match (before.iam.has(&key), state.coverage(mapped, state.is_admin(mapped))) {
                _ if !before.map_may_count() => "the authentication mode is API",
                (Some(false), _) => "IAM has no such principal",
                (Some(true), Coverage::Covered) if !is_stale => "its access entry grants the same",
                (None, Coverage::Covered) => {
                    return Some(format!("{arn} has a matching access entry, but was not checked in IAM."));
                }
                (_, Coverage::Missing) if !before.may_have_unseen_entries() => {
                    return Some(format!("{arn} has no access entry."));
                }
                _ => return None,
            };
            Some(format!("Approving the loss of {arn} takes no access away: {why}. The webhook cannot see that."))
        });
        lines.collect()
    }
}
