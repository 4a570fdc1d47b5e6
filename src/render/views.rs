//! The shapes that findings and principals have in JSON.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use crate::access::{AuthSource, Principal, Topic};
use crate::rules::{Finding, Protection, Rule, Severity};
use crate::typed_text::Text;

/// Serializes the findings of `doctor` and `show`.
pub fn of_a_state<S: Serializer>(findings: &[Finding], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct View<'a> {
        severity: &'static str,
        kind: Rule,
        arn: &'a Option<String>,
        message: String,
        remedy: Option<Text>,
    }
    serializer.collect_seq(findings.iter().map(|finding| View {
        severity: severity(finding, "error"),
        kind: finding.kind(),
        arn: &finding.arn,
        message: finding.in_words(),
        remedy: finding.fix(),
    }))
}

/// Serializes the findings of `plan` and `check`.
pub fn of_a_change<S: Serializer>(findings: &[Finding], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct View<'a> {
        severity: &'static str,
        kind: Rule,
        arn: &'a Option<String>,
        resources: &'a [String],
        message: String,
        remedy: Option<Text>,
        losses: &'a [Finding],
        command: &'a Option<String>,
    }
    serializer.collect_seq(findings.iter().map(|finding| View {
        severity: severity(finding, "blocked"),
        kind: finding.kind(),
        arn: &finding.arn,
        resources: &finding.resources,
        message: finding.in_words(),
        remedy: finding.fix(),
        losses: &finding.losses,
        command: &finding.command,
    }))
}

/// Names the finding's severity. Each command has its own word for an `error`.
pub fn severity(finding: &Finding, error: &'static str) -> &'static str {
    match finding.severity {
        Severity::Error => error,
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

/// One principal, with what lets it in and as what.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WayIn {
    pub arn: String,
    pub by: &'static str,
    pub entry_type: Option<String>,
    pub username: Option<String>,
    pub groups: Vec<String>,
    pub policies: Vec<String>,
    pub node: bool,
    pub admin: bool,
    /// Whether it can log in. It is `None` if something that decides that was not checked.
    pub works: Option<bool>,
    pub not_checked: BTreeSet<Topic>,
    /// Whether it is a role of nodes that cannot get in by it.
    #[serde(skip)]
    pub fails_its_nodes: bool,
}

/// Lists everyone who has an entry or is the creator, whether that works or not.
pub fn ways_in(state: Protection) -> Vec<WayIn> {
    let mut everyone: Vec<Principal> = state
        .everyone()
        .filter(|principal| !matches!(principal.source, AuthSource::Account))
        .collect();
    everyone.sort_by(|first, second| first.key.cmp(&second.key));
    everyone.iter().filter_map(WayIn::of).collect()
}

impl WayIn {
    fn of(principal: &Principal) -> Option<Self> {
        let entry_type = principal
            .entry()
            .and_then(|entry| entry.entry_type.as_ref());
        let mut nodes = principal.nodes.iter();
        Some(Self {
            arn: principal.arn().to_owned(),
            by: principal.source.name()?,
            entry_type: entry_type.map(|entry_type| entry_type.name().to_owned()),
            username: principal.username.as_deref().map(str::to_owned),
            groups: principal.groups.unwrap_or_default().to_vec(),
            policies: principal.policy_names(),
            node: principal.is_node(),
            admin: principal.is_admin(),
            works: principal.gets_in,
            not_checked: principal.unseen.clone(),
            fails_its_nodes: nodes.any(|(_, gets_in)| *gets_in == Some(false)),
        })
    }
}
