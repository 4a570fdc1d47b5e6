//! Works out who can get in by the map, what protects each of them, and what is wrong with it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::access::NotChecked;
use crate::aws_auth::node::NODES;
use crate::aws_auth::{Annotations, Entry, Key};
use crate::commands::check::manifests::placeholder_note;
use crate::history::Past;
use crate::render::views::{WayIn, of_a_state, ways_in};
use crate::rules::{Approval, Finding, Policy, Protection, Rule, Severity};
use crate::sources::manifest::Placeholders;
use crate::text::shown;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Whether the aws-auth ConfigMap exists.
    pub exists: bool,
    pub principals: Vec<MapRow>,
    pub accounts: BTreeSet<String>,
    pub defects: Vec<DefectRow>,
    pub overrides: Annotations,
    pub notes: Vec<String>,
    /// Unless access entries were seen, in AWS or in the file, these are only about the list of admins.
    #[serde(serialize_with = "of_a_state")]
    pub findings: Vec<Finding>,
    /// Who gets in. This too is empty unless access entries were seen.
    pub access: Vec<WayIn>,
    /// `None` if the nodes were not seen.
    pub nodes_with_unknown_role: Option<usize>,
    pub not_checked: NotChecked,
    /// Why an approval on the map does not count.
    #[serde(skip)]
    pub idle_overrides: Vec<String>,
    #[serde(skip)]
    pub is_readable: bool,
    /// False for a cluster in `API` mode, for a file of access entries, and for the past.
    #[serde(skip)]
    pub needs_map: bool,
    /// Who gets in, for the CSV, which lists them even if only the map was seen.
    #[serde(skip)]
    pub ways_in: Vec<WayIn>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MapRow {
    pub arn: String,
    pub username: String,
    pub groups: Vec<String>,
    pub key: Key,
    pub line: u32,
    pub protected_as: Vec<ProtectedAs>,
    /// Whether the map's `allow-removal` approves the loss of this principal right now.
    pub removal_approved: bool,
    /// How many Ready nodes are known to use this role.
    pub ready_nodes: Option<usize>,
}

#[derive(Serialize)]
pub struct ProtectedAs {
    pub kind: ProtectedKind,
    /// The group, binding or flag that makes it so.
    pub by: String,
}

#[derive(PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProtectedKind {
    Node,
    Admin,
    /// Pinned by `--protect`.
    Protected,
}

#[derive(Serialize)]
pub struct DefectRow {
    pub key: Key,
    pub line: Option<u32>,
    pub arn: Option<String>,
    pub problem: String,
}

impl Report {
    pub fn lacks_map(&self) -> bool {
        self.needs_map && !self.exists
    }

    pub fn passes(&self) -> bool {
        let is_not_allowed =
            |finding: &Finding| finding.is_grant() && finding.severity == Severity::Error;
        self.is_readable && !self.lacks_map() && !self.findings.iter().any(is_not_allowed)
    }

    /// The findings together with the map's defects, worst first.
    pub fn every_finding(&self) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        if self.lacks_map() {
            findings.push(Finding::new(Rule::MapDefect, "aws-auth does not exist"));
        }
        for defect in &self.defects {
            let mut finding = Finding::new(Rule::MapDefect, &defect.problem)
                .rated(Severity::error_if(!self.is_readable));
            finding.arn = defect.arn.clone();
            findings.push(finding);
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }
}

pub fn show(protection: Protection, placeholders: &Placeholders) -> Report {
    let facts = protection.facts;
    let map = facts.mapped();
    let overrides = match facts.document() {
        Some(document) => document.annotations.clone(),
        None => Annotations::default(),
    };
    let approval = Approval::in_cluster(&overrides, facts, Timestamp::now());
    let principals = map
        .principals()
        .map(|(_, entry)| map_row(entry, protection, &approval));
    let mut report = Report {
        exists: facts.document().is_some(),
        principals: principals.collect(),
        accounts: map.accounts.clone(),
        defects: defects(protection),
        overrides,
        notes: Vec::from_iter(placeholder_note(placeholders)),
        findings: Vec::new(),
        access: Vec::new(),
        nodes_with_unknown_role: facts.nodes.seen().map(|nodes| nodes.unknown),
        not_checked: NotChecked::of([facts]),
        idle_overrides: approval.flaws,
        is_readable: map.is_readable(),
        needs_map: facts.map.seen().is_some() && facts.map_may_count(),
        ways_in: ways_in(protection),
    };
    if facts.eks.seen().is_some() {
        report.access = ways_in(protection);
        report.findings = protection.diagnosis();
        // The report has a list of its own for these.
        report
            .findings
            .retain(|finding| finding.rule != Rule::MapDefect);
    } else {
        report.findings = protection.diagnosis_by(&[Rule::AdminNotAllowed]);
        report.notes.extend(unmapped_node_roles(protection));
    }
    report
}

pub fn show_past(policy: &Policy, past: Past) -> Report {
    let mut report = show(policy.on(&past.facts), &Placeholders::default());
    let about_the_map = if !past.facts.map_may_count() {
        "the mode was API, so aws-auth counted for nothing".to_owned()
    } else if report.exists
        && let Some(number) = past.version
    {
        format!("the map is version {number}")
    } else {
        "there was no map".to_owned()
    };
    report.notes = vec![about_the_map];
    report.notes.extend(past.caveats);
    report.needs_map = false;

    // Approvals and findings were judged as of today, so they say nothing about that moment.
    for row in &mut report.principals {
        row.removal_approved = false;
    }
    report.findings.clear();
    report.idle_overrides.clear();
    report
}

fn defects(protection: Protection) -> Vec<DefectRow> {
    let hidden_creators = protection.hidden_creators();
    let defects = protection
        .facts
        .mapped()
        .defects
        .iter()
        .chain(&hidden_creators);
    let rows = defects.map(|defect| DefectRow {
        key: defect.key,
        line: defect.line,
        arn: defect.arn.as_deref().map(shown),
        problem: defect.problem(),
    });
    rows.collect()
}

/// A note on each role that nodes use and that the map does not let in as a node.
fn unmapped_node_roles(protection: Protection) -> Vec<String> {
    let Some(nodes) = protection.facts.nodes.seen() else {
        return Vec::new();
    };
    let mut notes = Vec::new();
    for role in nodes.roles() {
        if !protection.resolve(role).node.is_granted() {
            notes.push(format!(
                "{} is no node in the map, so it needs an access entry: {}",
                shown(role.as_str()),
                nodes.describe_use(role)
            ));
        }
    }
    notes
}

fn map_row(entry: &Entry, protection: Protection, approval: &Approval) -> MapRow {
    let principal = protection.supposing(entry);
    let mut protected_as = Vec::new();
    let mut add = |kind, by| protected_as.push(ProtectedAs { kind, by });
    if principal.node.is_granted() {
        add(ProtectedKind::Node, NODES.to_owned());
    }
    if principal.admin.is_granted() {
        add(ProtectedKind::Admin, principal.admin_reasons());
    }
    if let Some(pattern) = protection.policy.pinned_by(&principal) {
        add(
            ProtectedKind::Protected,
            format!("--protect {}", pattern.as_str()),
        );
    }
    let nodes = protection.facts.nodes.seen();
    MapRow {
        arn: entry.arn.clone(),
        username: entry.username.clone(),
        groups: entry.groups.clone(),
        key: entry.key,
        line: entry.line,
        protected_as,
        removal_approved: approval.covers(&entry.principal),
        ready_nodes: nodes.map(|nodes| nodes.ready(&entry.principal)),
    }
}
