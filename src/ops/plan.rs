//! Judges a Terraform plan, and decides whether it passes.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::connection::Connection;
use crate::access::Topic;
use crate::rules::{ClusterState, Finding, Kind, Settings, Severity};
use crate::sources::terraform::{self, Judgement, Options, Plan};

/// Which findings fail a plan, beside those that are blocked.
pub struct Gate<'a> {
    pub is_strict: bool,
    pub fail_on: &'a [Kind],
    pub ignore: &'a [Kind],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub passed: bool,
    pub findings: Vec<Finding>,
    pub not_checked: BTreeSet<Topic>,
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
    FailedOn(Kind),
    Blocked,
}

pub async fn live_state(connection: &Connection, settings: Settings) -> Result<ClusterState> {
    Ok(connection.whole_state(settings, connection.map_if_permitted().await?).await)
}

pub fn judge(plan: &Plan, options: &Options, gate: &Gate) -> Result<Report> {
    let Judgement { mut findings, not_checked, to_arm } = terraform::judge(plan, options)?;
    let is_ignored = |finding: &Finding| gate.ignore.contains(&finding.kind) && finding.severity != Severity::Note;
    let is_destructive =
        |finding: &Finding| matches!(finding.kind, Kind::LossApproved | Kind::ClusterDestroyed | Kind::ClusterReplaced);
    let has_tolerated = findings.iter().any(|finding| is_ignored(finding) || is_destructive(finding));
    for finding in findings.iter_mut().filter(|finding| is_ignored(finding)) {
        finding.severity = Severity::Note;
        finding.message.insert_str(0, "Ignored by --ignore. ");
    }
    findings.sort_by_key(|finding| finding.severity);
    let chosen = findings.iter().map(|finding| finding.kind).find(|kind| gate.fail_on.contains(kind));
    let outcome = match (findings.first().map(|finding| finding.severity), chosen) {
        (Some(Severity::Blocked), _) => GateOutcome::Blocked,
        (_, Some(kind)) => GateOutcome::FailedOn(kind),
        (Some(Severity::Warning), _) if gate.is_strict => GateOutcome::FailedStrict,
        (Some(Severity::Warning), _) => GateOutcome::Warned,
        _ if has_tolerated => GateOutcome::Tolerated,
        _ => GateOutcome::Clean,
    };
    let passed = matches!(outcome, GateOutcome::Clean | GateOutcome::Tolerated | GateOutcome::Warned);
    Ok(Report { passed, findings, not_checked, outcome, to_arm })
}
