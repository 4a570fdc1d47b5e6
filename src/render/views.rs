//! The shapes that findings and principals have in JSON.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use crate::access::{AuthSource, Principal, Topic};
use crate::rules::{Finding, Protection, Rule, Severity};

/// For `doctor` and `show`.
pub fn of_a_state<S: Serializer>(findings: &[Finding], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct View<'a> {
        severity: &'static str,
        kind: Rule,
        arn: &'a Option<String>,
        message: String,
        remedy: &'a Option<String>,
    }
    serializer.collect_seq(findings.iter().map(|own| View {
        severity: severity(own, "error"),
        kind: own.rule,
        arn: &own.arn,
        message: own.in_words(),
        remedy: &own.remedy,
    }))
}

/// For `plan` and `check`.
pub fn of_a_change<S: Serializer>(findings: &[Finding], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct View<'a> {
        severity: &'static str,
        kind: Rule,
        arn: &'a Option<String>,
        resources: &'a [String],
        message: String,
        remedy: &'a Option<String>,
        losses: &'a [Finding],
        command: &'a Option<String>,
    }
    serializer.collect_seq(findings.iter().map(|own| {
        let Finding {
            rule,
            arn,
            resources,
            remedy,
            losses,
            command,
            ..
        } = own;
        View {
            severity: severity(own, "blocked"),
            kind: *rule,
            arn,
            resources,
            message: own.in_words(),
            remedy,
            losses,
            command,
        }
    }))
}

/// An error has another name in each command.
pub fn severity(finding: &Finding, error: &'static str) -> &'static str {
    match finding.severity {
        Severity::Error => error,
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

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
    /// Whether it can log in. `None` where something that decides it was not checked.
    pub works: Option<bool>,
    pub not_checked: BTreeSet<Topic>,
    /// It is for nodes, and those are not seen to get in.
    #[serde(skip)]
    pub fails_its_nodes: bool,
}

/// Everyone who has a way in of their own, working or not.
pub fn ways_in(state: Protection) -> Vec<WayIn> {
    let mut everyone: Vec<Principal> = state
        .everyone()
        .filter(|own| !matches!(own.way, AuthSource::Account))
        .collect();
    everyone.sort_by(|a, b| a.key.cmp(&b.key));
    let ways = everyone.into_iter().filter_map(|own| {
        Some(WayIn {
            arn: own.arn().to_owned(),
            by: own.way.name()?,
            entry_type: own
                .entry()
                .and_then(|entry| Some(entry.entry_type.as_ref()?.name().to_owned())),
            username: own.username.as_deref().map(str::to_owned),
            groups: own.groups.unwrap_or_default().to_vec(),
            policies: own.policy_names(),
            node: own.is_node(),
            admin: own.is_admin(),
            works: own.gets_in,
            fails_its_nodes: own.nodes.iter().any(|(_, gets_in)| *gets_in == Some(false)),
            not_checked: own.unseen,
        })
    });
    ways.collect()
}
