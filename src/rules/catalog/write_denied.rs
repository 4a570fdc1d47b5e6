//! A denial in mid-apply leaves infrastructure half changed, so each write is judged beforehand as
//! the webhook will judge it.

use super::Rule;
use crate::access::{IamArn, Tool, WriteAction};
use crate::rules::decision::Verdict;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::{Finding, HOW_TO_APPROVE_IN_GIT};
use crate::rules::gate::{JudgedWrite, ProposedChange};
use crate::rules::remedy::{Edit, Remedy};
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "write_denied",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The webhook would refuse a write to the map.",
    detail: "A denial in mid-apply leaves infrastructure half changed. The finding holds the \
        denial of that update, replacement or destroy. A removed block that only forgets is \
        harmless.",
    remedy: "Keep the access, or approve each ARN in Git and apply with allow --plan. With a \
        list of approvals, no line is needed for a cluster that goes, for a node role that goes \
        and that nothing uses, or for a principal whose equivalent access entry exists \
        already.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    change
        .writes
        .iter()
        .filter(|write| write.decision.verdict == Verdict::Denied)
        .filter_map(|write| finding(change.proposal.tool, write))
        .collect()
}

fn finding(tool: Tool, write: &JudgedWrite) -> Option<Finding> {
    let decision = &write.decision;
    let denial = decision.denial.as_ref()?;
    let mut finding = Finding::new(Rule::WriteDenied, "").at(&write.origin);

    let mut refusal = "The webhook would refuse";
    if write.has_unknown_overrides && denial.command.is_some() {
        refusal =
            "Unless an override that is unknown until apply approves it, the webhook will refuse";
        finding.severity = Severity::Warning;
    }
    let action = match write.action {
        Some(WriteAction::Create) => "this create",
        Some(WriteAction::Update) => "this update",
        Some(WriteAction::Destroy { .. }) => "this destroy",
        Some(WriteAction::Replace) => "the destroy that is part of this replacement",
        None => "this change",
    };
    let mut lines = Vec::new();
    if write.action == Some(WriteAction::Destroy { held_data: true }) {
        lines.push(Remedy::from(Edit::StopManagingMap).worded_for(tool).into());
    }
    let explanation = denial.explanation.join("\n");
    lines.push(format!("{refusal} {action}, because {explanation}"));
    let is_delete = matches!(
        write.action,
        Some(WriteAction::Destroy { .. } | WriteAction::Replace)
    );
    if tool == Tool::Cdk && is_delete {
        lines.push("CDK's handler ignores a refused delete, so the stack would succeed and the map would stay. Without the webhook, the map goes.".to_owned());
    }
    if decision.is_approvable() {
        lines.push(HOW_TO_APPROVE_IN_GIT.to_owned());
    }
    let is_template = matches!(tool, Tool::CloudFormation | Tool::Cdk);
    if is_template && decision.violations.iter().any(lacks_an_arn) {
        lines.push(
            "A logical ID works there too. The webhook knows only ARNs, so pass --resources to allow.".to_owned(),
        );
    } else {
        lines.extend(denial.how_to_approve.clone());
        finding.command = denial.command.clone();
    }

    finding.message = lines.join("\n");
    finding.losses = super::write_allowed::unapproved_losses(write);
    Some(finding)
}

fn lacks_an_arn(violation: &Finding) -> bool {
    let arn = violation.arn.as_deref().map(IamArn::new);
    arn.is_some_and(|arn| arn.is_logical_id() || arn.has_placeholder())
}
