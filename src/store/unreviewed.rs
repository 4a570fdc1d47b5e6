//! The record of a change that only the history saw. It names no user.

use super::occurrence::{MAX_FIELD_BYTES, Occurrence};
use super::record::RecordVerdict;
use crate::access::{BeforeAfter, Facts, IamArn};
use crate::aws_auth::RecentReadings;
use crate::history::{CloseReason, Incident, Ledger, Outcome, Source, Version, step_findings};
use crate::rules::{
    Comparison, Decision, Exemption, Finding, Policy, RbacWrite, Verdict, Write, resolved_changes,
};
use crate::text::clipped;

/// The `object` of a record about access entries, the authentication mode or IAM.
pub const IN_AWS: &str = "AWS";

/// The cluster before and after a change to RBAC or in AWS. `map` is the version of that time.
pub fn step_change(incident: &Incident, ledger: &Ledger, map: Option<&Version>) -> BeforeAfter {
    let before = ledger
        .facts_at(incident.before.step)
        .with_map(map.and_then(|version| version.document().ok()?));
    let after = Facts {
        map: before.map.clone(),
        ..ledger.facts_at(incident.after.step)
    };
    BeforeAfter::new(before, after)
}

impl Occurrence {
    /// Gives `None` for a harmless version that nobody will ask about.
    pub fn of_unreviewed_version(
        incident: &Incident,
        versions: BeforeAfter<&Version>,
        ledger: &Ledger,
        policy: &Policy,
    ) -> Option<Self> {
        let BeforeAfter {
            before: previous,
            after: version,
        } = versions;
        let facts = ledger.facts_at(incident.after.step).without_aws();
        let facts = Facts {
            used_up_approvals: ledger.state.used_approvals.used_up().into(),
            ..facts
        };
        let states = version
            .change_from(previous, &facts, &RecentReadings::default())
            .ok()?;
        let write = version.as_write(&states);
        let decision = policy.for_losses().judge(&write);

        let distinction = format!("{} {}", version.number, version.revision);
        let uid = version.object_uid.clone();
        let mut occurrence = match incident.outcome {
            Outcome::Harmless => Self::allowed(policy, &write, &decision, uid, &distinction)?,
            Outcome::Approved => Self::new(
                RecordVerdict::Overridden,
                &write,
                &decision,
                uid,
                &distinction,
            ),
            _ => Self::new(
                RecordVerdict::Unguarded,
                &write,
                &decision,
                uid,
                &distinction,
            ),
        };
        // The reason approved nothing, and may still tell a reader who wrote this and why.
        occurrence.record.overrides.break_glass = version
            .break_glass_after(previous)
            .map(|reason| clipped(reason, MAX_FIELD_BYTES));
        Some(occurrence.counted_once_as(format!("version-{}", version.number)))
    }

    /// The same for a change to RBAC or in AWS.
    pub fn of_unreviewed_step(
        incident: &Incident,
        ledger: &Ledger,
        map: Option<&Version>,
        policy: &Policy,
    ) -> Option<Self> {
        let states = step_change(incident, ledger, map);
        let (verdict, findings) = verdict_of(
            incident,
            step_findings(
                incident.source,
                states.as_ref().map(|facts| policy.on(facts)),
            ),
        );
        let object = if incident.source == Source::Rbac {
            changed_object(&states, &findings)
        } else {
            None
        };
        let write = Write {
            object: object.as_ref(),
            ..Write::between(&states, incident.at)
        };
        let decision = Decision {
            verdict: Verdict::Allowed,
            violations: findings,
            denial: None,
            warnings: Vec::new(),
            notes: Vec::new(),
            break_glass: None,
        };

        let number = incident.after.step;
        let distinction = format!("step {number} {}", incident.at);
        let mut occurrence = match verdict {
            RecordVerdict::Allowed => Self::allowed(policy, &write, &decision, None, &distinction)?,
            _ => Self::new(verdict, &write, &decision, None, &distinction),
        };
        if incident.source == Source::Aws {
            let since = ledger
                .steps
                .iter()
                .find(|step| step.number == number)
                .and_then(|step| step.since);
            occurrence.record.operation = "UPDATE".to_owned();
            occurrence.record.object = Some(IN_AWS.to_owned());
            occurrence
                .record
                .eks_cluster
                .clone_from(&ledger.eks_cluster);
            occurrence.record.first_seen = since.unwrap_or(incident.at);
        }
        let changes = resolved_changes(&Comparison::new(policy, &write));
        Some(
            occurrence
                .with_changes(changes)
                .counted_once_as(format!("step-{number}")),
        )
    }
}

/// The verdict for a step's record, with the findings that it rests on.
fn verdict_of(incident: &Incident, findings: Vec<Finding>) -> (RecordVerdict, Vec<Finding>) {
    let mut unapproved = Vec::new();
    let mut meant = Vec::new();
    for mut finding in findings {
        let key = IamArn::new(finding.arn.clone().unwrap_or_default()).key();
        let Some(loss) = incident.losses.iter().find(|loss| loss.key() == key) else {
            continue;
        };
        finding.lifted_by = match loss.justification() {
            None => None,
            Some(CloseReason::NeverHadAccess) => continue,
            Some(CloseReason::Excused) => Some(Exemption::NodeManager),
            Some(_) => Some(Exemption::AllowRemoval),
        };
        if finding.stands() {
            unapproved.push(finding)
        } else {
            meant.push(finding)
        }
    }
    if !unapproved.is_empty() {
        (RecordVerdict::Unguarded, unapproved)
    } else if meant.is_empty() {
        (RecordVerdict::Allowed, meant)
    } else if meant
        .iter()
        .all(|finding| finding.lifted_by == Some(Exemption::NodeManager))
    {
        (RecordVerdict::Excused, meant)
    } else {
        (RecordVerdict::Overridden, meant)
    }
}

/// One binding that the step removed, added or changed. If a role was narrowed, the history knows
/// only that its binding stopped making admins.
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
