//! Who can get in by the map, what protects each, and what is wrong with it.

use std::collections::BTreeSet;

use crate::access::NotChecked;
use crate::aws_auth::node::NODES;
use crate::aws_auth::{Annotations, Entry, Key};
use crate::commands::check::report::placeholder_note;
use crate::history::Past;
use crate::render::views::{WayIn, of_a_state, ways_in};
use crate::rules::{Approval, Finding, Policy, Protection, Rule, Severity};
use crate::sources::manifest::Placeholders;
use crate::text::shown;
use jiff::Timestamp;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub exists: bool,
    pub principals: Vec<MapRow>,
    pub accounts: BTreeSet<String>,
    pub defects: Vec<DefectRow>,
    pub overrides: Annotations,
    pub notes: Vec<String>,
    /// What AWS's facts show, where they were read.
    #[serde(serialize_with = "of_a_state")]
    pub findings: Vec<Finding>,
    /// Who gets in, where AWS or the file shows access entries.
    pub access: Vec<WayIn>,
    /// `None` where the nodes were not seen.
    pub nodes_with_unknown_role: Option<usize>,
    pub not_checked: NotChecked,
    #[serde(skip)]
    pub idle_overrides: Vec<String>,
    #[serde(skip)]
    pub is_readable: bool,
    /// It is a file of access entries.
    #[serde(skip)]
    pub needs_no_map: bool,
    /// As `access`, also where only the map was seen.
    #[serde(skip)]
    pub ways_in: Vec<WayIn>,
}

impl Report {
    /// With the map's defects as findings.
    pub fn every_finding(&self) -> Vec<Finding> {
        let missing = (!self.exists && !self.needs_no_map)
            .then(|| Finding::new(Rule::MapDefect, "aws-auth does not exist"));
        let defects = self.defects.iter().map(|defect| Finding {
            arn: defect.arn.clone(),
            ..Finding::new(Rule::MapDefect, &defect.problem)
                .rated(Severity::error_if(!self.is_readable))
        });
        let mut all: Vec<Finding> = self
            .findings
            .iter()
            .cloned()
            .chain(missing)
            .chain(defects)
            .collect();
        all.sort_by_key(|finding| finding.severity);
        all
    }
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
    /// Whether the map's `allow-removal` would lift its loss right now.
    pub removal_approved: bool,
    /// Those that are known to use it.
    pub ready_nodes: Option<usize>,
}

#[derive(Serialize)]
pub struct ProtectedAs {
    pub kind: &'static str,
    pub by: String,
}

#[derive(Serialize)]
pub struct DefectRow {
    pub key: Key,
    pub line: Option<u32>,
    pub arn: Option<String>,
    pub problem: String,
}

pub fn show(protection: Protection, placeholders: &Placeholders) -> Report {
    let (document, map) = (protection.facts.document(), protection.facts.mapped());
    let overrides = document
        .map(|document| document.annotations.clone())
        .unwrap_or_default();
    let approval = Approval::on_map(&overrides, map, Timestamp::now());
    let hidden_creators = protection.hidden_creators();
    let defects = map
        .defects
        .iter()
        .chain(&hidden_creators)
        .map(|defect| DefectRow {
            key: defect.key,
            line: defect.line,
            arn: defect.arn.as_deref().map(shown),
            problem: defect.problem(),
        });
    let nodes = protection.facts.nodes.seen();
    let sees_aws = protection.facts.eks.seen().is_some();
    let mut findings = if sees_aws {
        protection.diagnosis()
    } else {
        Vec::new()
    };
    findings.retain(|finding| finding.rule != Rule::MapDefect);
    let unmapped = nodes.filter(|_| !sees_aws).into_iter().flat_map(|nodes| {
        let roles = nodes
            .roles()
            .filter(|role| !protection.resolve(role).node.is_granted());
        roles.map(|role| {
            format!(
                "{} is no node in the map, so it needs an access entry: {}",
                shown(role.as_str()),
                nodes.describe_use(role)
            )
        })
    });
    Report {
        exists: document.is_some(),
        principals: map
            .principals()
            .map(|(_, entry)| principal(entry, protection, &approval))
            .collect(),
        accounts: map.accounts.clone(),
        defects: defects.collect(),
        overrides,
        notes: placeholder_note(placeholders)
            .into_iter()
            .chain(unmapped)
            .collect(),
        findings,
        access: if sees_aws {
            ways_in(protection)
        } else {
            Vec::new()
        },
        ways_in: ways_in(protection),
        needs_no_map: protection.facts.map.seen().is_none(),
        nodes_with_unknown_role: nodes.map(|nodes| nodes.unknown),
        not_checked: NotChecked::of([protection.facts]),
        idle_overrides: approval.flaws,
        is_readable: map.is_readable(),
    }
}

pub fn show_past(
    policy: &Policy,
    Past {
        facts,
        version,
        caveats,
    }: Past,
) -> Report {
    let mut report = show(policy.on(&facts), &Placeholders::default());
    let map = match version {
        _ if !facts.map_may_count() => {
            "the mode was API, so aws-auth counted for nothing".to_owned()
        }
        Some(number) if report.exists => format!("the map is version {number}"),
        _ => "there was no map".to_owned(),
    };
    // Approvals and findings would be judged as of today.
    report
        .principals
        .iter_mut()
        .for_each(|row| row.removal_approved = false);
    Report {
        notes: [vec![map], caveats].concat(),
        findings: Vec::new(),
        idle_overrides: Vec::new(),
        needs_no_map: true,
        ..report
    }
}

fn principal(entry: &Entry, protection: Protection, approval: &Approval) -> MapRow {
    let had = protection.supposing(entry);
    let pinned_by = protection.policy.pinned_by(&had);
    let grounds = [
        ("node", had.node.is_granted().then(|| NODES.to_owned())),
        ("admin", had.admin.is_granted().then(|| had.admin_grounds())),
        (
            "protected",
            pinned_by.map(|pattern| format!("--protect {}", pattern.as_str())),
        ),
    ];
    MapRow {
        arn: entry.arn.clone(),
        username: entry.username.clone(),
        groups: entry.groups.clone(),
        key: entry.key,
        line: entry.line,
        protected_as: grounds
            .into_iter()
            .filter_map(|(kind, by)| Some(ProtectedAs { kind, by: by? }))
            .collect(),
        removal_approved: approval.covers(&entry.principal),
        ready_nodes: protection
            .facts
            .nodes
            .seen()
            .map(|nodes| nodes.ready(&entry.principal)),
    }
}
