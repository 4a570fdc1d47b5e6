//! The record of a change that only the history saw. It names no user.

use super::occurrence::{MAX_FIELD_BYTES, Occurrence};
use super::record::RecordVerdict;
use crate::access::BeforeAfter;
use crate::history::{Outcome, Source, Step, Unreviewed, Version};
use crate::rules::{
    ClusterState, Comparison, Decision, Finding, Policy, RbacWrite, Verdict, Write,
    resolved_changes,
};
use crate::text::clipped;

impl Occurrence {
    /// `None` for one that nobody will ask about.
    pub fn unreviewed(change: Unreviewed, policy: &Policy) -> Option<Self> {
        let (mut occurrence, batch) = match change {
            Unreviewed::Version {
                version,
                previous,
                outcome,
                state,
            } => (
                Self::of_version(version, previous, outcome, state)?,
                format!("version-{}", version.number),
            ),
            Unreviewed::Step {
                step,
                states,
                losses,
            } => (
                Self::of_step(step, states, losses, policy)?,
                format!("step-{}", step.number),
            ),
        };
        // Each replica may write this; the shared batch makes it count once.
        occurrence.record.batches = vec![batch];
        Some(occurrence)
    }

    fn of_version(
        version: &Version,
        previous: &Version,
        outcome: Outcome,
        state: &ClusterState,
    ) -> Option<Self> {
        let (distinction, uid) = (
            format!("{} {}", version.number, version.revision),
            version.object_uid.clone(),
        );
        let judged = version.rejudge(previous, state, |write, decision| match outcome {
            Outcome::Harmless => Self::allowed(&state.policy, write, &decision, uid, &distinction),
            Outcome::Approved => Some(Self::new(
                RecordVerdict::Overridden,
                write,
                &decision,
                uid,
                &distinction,
            )),
            _ => Some(Self::new(
                RecordVerdict::Unguarded,
                write,
                &decision,
                uid,
                &distinction,
            )),
        });
        let mut occurrence = judged.ok()??;
        // The reason lifted nothing, and may still explain the write.
        occurrence.record.overrides.break_glass = version
            .break_glass_after(previous)
            .map(|reason| clipped(reason, MAX_FIELD_BYTES));
        Some(occurrence)
    }

    fn of_step(
        step: &Step,
        states: &BeforeAfter,
        losses: Vec<Finding>,
        policy: &Policy,
    ) -> Option<Self> {
        let object = (step.source == Source::Rbac)
            .then(|| changed_object(states, &losses))
            .flatten();
        let write = Write {
            object: object.as_ref(),
            ..Write::between(states, step.at)
        };
        let changes = resolved_changes(&Comparison::new(policy, &write));
        let verdict = match losses.iter().any(Finding::stands) {
            true => RecordVerdict::Unguarded,
            false if losses.is_empty() => RecordVerdict::Allowed,
            false => RecordVerdict::Overridden,
        };
        let violations = if verdict == RecordVerdict::Unguarded {
            losses.into_iter().filter(Finding::stands).collect()
        } else {
            losses
        };
        let decision = Decision {
            verdict: Verdict::Allowed,
            violations,
            denial: None,
            warnings: Vec::new(),
            notes: Vec::new(),
            break_glass: None,
        };
        let distinction = format!("step {} {}", step.number, step.at);
        let mut occurrence = match verdict {
            RecordVerdict::Allowed => Self::allowed(policy, &write, &decision, None, &distinction)?,
            _ => Self::new(verdict, &write, &decision, None, &distinction),
        };
        if step.source == Source::Aws {
            (occurrence.record.operation, occurrence.record.object) =
                ("UPDATE".to_owned(), Some(IN_AWS.to_owned()));
            occurrence.record.first_seen = step.since.unwrap_or(step.at);
        }
        Some(occurrence.with_changes(changes))
    }
}

/// The `object` of a record about access entries, the mode or IAM.
pub const IN_AWS: &str = "AWS";

/// One object that went, came or changed. Of a role that was narrowed, only the end of its binding's power is stored.
fn changed_object(
    BeforeAfter { before, after }: &BeforeAfter,
    losses: &[Finding],
) -> Option<RbacWrite> {
    let (old, new) = before.rbac.seen().zip(after.rbac.seen())?;
    let object = match losses.iter().find_map(|loss| loss.binding.as_deref()) {
        Some(binding) => *old.chain_of(binding).first()?,
        None => *new
            .chain_of(&new.admins_beyond(old).first()?.binding)
            .first()?,
    };
    RbacWrite::between(old.get(object).cloned(), new.get(object).cloned())
}
