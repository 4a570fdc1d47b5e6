//! A denial in mid-apply leaves infrastructure half changed, so each write is judged as the webhook will judge it.

use super::wording::SUPPLY_THE_MAP;
use crate::access::{MapWrite, Proposal, WriteAction};
use crate::rules::comparison::Comparison;
use crate::rules::decision::Decision;
use crate::rules::finding::{Exemption, Finding};
use crate::rules::list::{Rule, Severity};
use crate::rules::settings::{BindingsMode, Policy};
use crate::rules::write::Write;
use crate::text::fitted;

const MAX_WARNING_BYTES: usize = 8000;

pub fn findings(comparison: &Comparison, proposal: &Proposal) -> Vec<Finding> {
    // What a change to RBAC costs is judged once, for the whole change.
    let policy = Policy {
        bindings_mode: BindingsMode::Off,
        ..comparison.policy.clone()
    };
    let (mut findings, mut is_refused) = (Vec::new(), false);
    for write in &proposal.writes {
        let decision = policy.judge(&Write {
            before: &write.states.before,
            after: &write.states.after,
            ..*comparison.write
        });
        is_refused |= decision.standing().any(|violation| violation.arn.is_some());
        findings.extend(
            of_decision(write, decision)
                .into_iter()
                .flatten()
                .map(|finding| finding.at(&write.origin)),
        );
    }
    if is_refused && !comparison.write.before.map.is_whole() {
        let message =
            "This plan does not show the map's own annotations, which may approve a loss.";
        findings.push(Finding::new(Rule::AnnotationsNotKnown, message).remedied(SUPPLY_THE_MAP));
    }
    findings
}

fn of_decision(write: &MapWrite, decision: Decision) -> [Option<Finding>; 2] {
    let is_approvable = decision.is_approvable();
    let (approved, losses) = decision
        .violations
        .into_iter()
        .partition(|loss| loss.lifted_by == Some(Exemption::Approvals));
    let listing = |rule, lines: &[String], losses| {
        (!lines.is_empty()).then(|| Finding {
            losses,
            ..Finding::new(rule, fitted(lines.iter(), MAX_WARNING_BYTES).join("\n"))
        })
    };
    let note = listing(Rule::LossApproved, &decision.notes, approved);
    let Some(denial) = decision.denial else {
        return [
            note,
            listing(Rule::WriteAllowed, &decision.warnings, losses),
        ];
    };

    let forget = "To stop managing the map and leave it as it is, use a removed block with destroy = false.\n";
    let (lead, action) = match write.action {
        WriteAction::Replace => ("", "the destroy that is part of this replacement"),
        WriteAction::Destroy { held_data } => (if held_data { forget } else { "" }, "this destroy"),
        WriteAction::Create => ("", "this create"),
        WriteAction::Update => ("", "this update"),
    };
    let (severity, verdict) = if write.has_unknown_overrides && denial.command.is_some() {
        (
            Severity::Warning,
            "Unless an override that is unknown until apply approves it, the webhook will refuse",
        )
    } else {
        (Severity::Error, "The webhook would refuse")
    };
    let in_git = "To approve it in Git, name each ARN in the file that you pass as --approvals.";
    let advice = Vec::from_iter(is_approvable.then(|| in_git.to_owned()));
    let message = format!(
        "{lead}{verdict} {action}, because {}",
        denial.message_with(&advice)
    );
    [
        note,
        Some(Finding {
            severity,
            command: denial.command,
            losses,
            ..Finding::new(Rule::WriteDenied, message)
        }),
    ]
}
