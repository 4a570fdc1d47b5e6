//! Judges a Terraform plan, and decides whether it passes.

use std::collections::BTreeSet;

use crate::access::NotChecked;
use crate::commands::cluster::Connection;
use crate::render::views::of_a_change;
use crate::rules::gate::{Gate, Judgement};
use crate::rules::{Change, ClusterState, Finding, Rule, Settings, Severity};
use crate::sources::terraform::{Live, Plan};
use anyhow::Result;
use serde::Serialize;

/// Which findings fail a plan, beside those that are blocked.
pub struct Threshold<'a> {
    pub is_strict: bool,
    pub fail_on: &'a [Rule],
    pub ignore: &'a [Rule],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub passed: bool,
    pub changes: Vec<Change>,
    #[serde(serialize_with = "of_a_change")]
    pub findings: Vec<Finding>,
    pub not_checked: NotChecked,
    #[serde(skip)]
    pub outcome: GateOutcome,
    #[serde(skip)]
    pub to_arm: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub enum GateOutcome {
    Clean,
    /// With losses that are approved, or findings that are ignored.
    Tolerated,
    Warned,
    FailedStrict,
    FailedOn(Rule),
    Blocked,
}

pub async fn live_state(connection: &Connection, settings: Settings) -> Result<ClusterState> {
    Ok(connection
        .whole_state(settings, connection.map_if_permitted().await?)
        .await)
}

pub fn judge(plan: &Plan, live: &Live, gate: &Gate, threshold: &Threshold) -> Result<Report> {
    let Judgement {
        mut findings,
        changes,
        not_checked,
        to_arm,
    } = gate.judge(&plan.proposals(live, gate.now)?);
    let is_ignored = |finding: &Finding| {
        threshold.ignore.contains(&finding.rule) && finding.severity != Severity::Note
    };
    let is_destructive = |finding: &Finding| {
        matches!(
            finding.rule,
            Rule::LossApproved | Rule::ClusterDestroyed | Rule::ClusterReplaced
        )
    };
    let has_tolerated = findings
        .iter()
        .any(|finding| is_ignored(finding) || is_destructive(finding));
    for finding in findings.iter_mut().filter(|finding| is_ignored(finding)) {
        finding.severity = Severity::Note;
        finding.message.insert_str(0, "Ignored by --ignore. ");
    }
    findings.sort_by_key(|finding| finding.severity);
    let chosen = findings
        .iter()
        .map(|finding| finding.rule)
        .find(|kind| threshold.fail_on.contains(kind));
    let outcome = match (findings.first().map(|finding| finding.severity), chosen) {
        (Some(Severity::Error), _) => GateOutcome::Blocked,
        (_, Some(kind)) => GateOutcome::FailedOn(kind),
        (Some(Severity::Warning), _) if threshold.is_strict => GateOutcome::FailedStrict,
        (Some(Severity::Warning), _) => GateOutcome::Warned,
        _ if has_tolerated => GateOutcome::Tolerated,
        _ => GateOutcome::Clean,
    };
    let passed = matches!(
        outcome,
        GateOutcome::Clean | GateOutcome::Tolerated | GateOutcome::Warned
    );
    Ok(Report {
        passed,
        changes,
        findings,
        not_checked,
        outcome,
        to_arm,
    })
}
