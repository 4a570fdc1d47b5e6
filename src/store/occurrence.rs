//! Turns the decision about a write into an audit record.

use std::collections::BTreeSet;

use serde::Serialize;

use super::record::{Record, RecordVerdict};
use crate::aws_auth::{Annotations, revision};
use crate::digest::digest;
use crate::history::FORMAT;
use crate::rules::{Change, Decision, Grant, Write, map_changes};
use crate::text::{clipped, listed};

/// The findings may take this much of a record, and so may the changes.
const MAX_LIST_BYTES: usize = 64 << 10;
pub(super) const MAX_FIELD_BYTES: usize = 4096;
const MAX_MANIFEST_BYTES: usize = 512 << 10;

/// A record on its way to the cluster.
#[derive(Clone)]
pub struct Occurrence {
    /// It is the same on every replica, for each retry of one write.
    pub name: String,
    pub record: Record,
    /// The uid of aws-auth. `kubectl describe` shows only the Events that carry it.
    pub object_uid: Option<String>,
    /// About how much memory it takes while it is queued.
    pub bytes: usize,
}

impl Occurrence {
    /// `distinction` keeps apart two occurrences that would otherwise count as one write.
    pub fn new(
        verdict: RecordVerdict,
        write: &Write,
        decision: &Decision,
        object_uid: Option<String>,
        distinction: &str,
    ) -> Self {
        let short = |text: &str| clipped(text, MAX_FIELD_BYTES);
        let findings = CutList::of(decision.violations.iter().cloned());
        let changes = CutList::of(map_changes(write.before.mapped(), write.after.mapped()));
        let judged_against = revision(
            write
                .old_map()
                .and_then(|old| old.resource_version.as_deref()),
        );
        let lets_a_loss_pass = !matches!(verdict, RecordVerdict::Denied | RecordVerdict::Allowed);

        let old_object = write.object.and_then(|object| object.old());
        let mut manifest = old_object.map(|old| old.manifest_without_overrides());
        let mut manifest_bytes = manifest
            .as_ref()
            .map_or(0, |manifest| manifest.to_string().len());
        if manifest_bytes > MAX_MANIFEST_BYTES {
            manifest = None;
            manifest_bytes = 0;
        }

        let record = Record {
            format: FORMAT,
            verdict,
            operation: write.operation().to_owned(),
            first_seen: write.time,
            last_seen: write.time,
            count: 1,
            cluster_uid: None,
            user: Some(short(&write.caller.username)).filter(|user| !user.is_empty()),
            iam_arn: write.caller.arn.as_deref().map(short),
            session_name: write.caller.session.as_deref().map(short),
            field_manager: write.field_manager.map(short),
            reasons: decision.reasons(),
            summary: summary(decision),
            findings: findings.kept,
            omitted_findings: findings.omitted,
            changes: changes.kept,
            omitted_changes: changes.omitted,
            overrides: overrides(write, decision),
            first_revision: judged_against,
            last_revision: judged_against,
            batches: Vec::new(),
            revisions: if lets_a_loss_pass {
                vec![judged_against]
            } else {
                Vec::new()
            },
            activity: BTreeSet::new(),
            makes_admin: false,
            eks_cluster: None,
            object: write
                .object
                .map(|object| short(&object.object().to_string())),
            object_revision: old_object
                .map(|old| old.revision)
                .filter(|revision| *revision > 0),
            manifest,
        };
        let bytes = findings.bytes + changes.bytes + manifest_bytes + MAX_FIELD_BYTES;
        Self {
            name: name(&record, write, distinction),
            record,
            object_uid,
            bytes,
        }
    }

    /// Replaces the changes, for a write that is not to the map's text.
    pub(super) fn with_changes(mut self, changes: Vec<Change>) -> Self {
        let changes = CutList::of(changes.into_iter());
        self.record.changes = changes.kept;
        self.record.omitted_changes = changes.omitted;
        self.bytes += changes.bytes;
        self
    }

    /// For a record that several processes may each store.
    pub(super) fn counted_once_as(mut self, batch: String) -> Self {
        self.record.batches = vec![batch];
        self
    }

    pub(super) fn in_cluster(mut self, cluster_uid: &str) -> Self {
        self.name = Self::stored_name(&self.name, cluster_uid);
        self.record.cluster_uid = Some(cluster_uid.to_owned());
        self
    }

    /// The name differs by cluster, so that a write never counts into a record from another's backup.
    pub fn stored_name(name: &str, cluster_uid: &str) -> String {
        let prefix = name.split('-').next().unwrap_or_default();
        format!(
            "{prefix}-{}",
            digest([name.as_bytes(), cluster_uid.as_bytes()])
        )
    }
}

/// Names a record by who made which change in access, however the text was spelt or ordered.
fn name(record: &Record, write: &Write, distinction: &str) -> String {
    let Record {
        user,
        iam_arn,
        field_manager,
        overrides,
        ..
    } = record;
    let optional = [
        user,
        iam_arn,
        field_manager,
        &overrides.allow_removal,
        &overrides.break_glass,
        &record.session_name,
    ];
    let mut parts: Vec<&str> = optional
        .into_iter()
        .map(|text| text.as_deref().unwrap_or_default())
        .collect();
    parts.extend([&record.operation, distinction]);

    let unordered = |grant: Grant| (grant.username, BTreeSet::from_iter(grant.groups));
    let mut content = BTreeSet::new();
    for change in map_changes(write.before.mapped(), write.after.mapped()) {
        content.insert(format!(
            "{:?}",
            (
                change.arn.to_lowercase(),
                change.before.map(unordered),
                change.after.map(unordered)
            )
        ));
    }
    content.extend(record.reasons.iter().map(|reason| reason.name().to_owned()));
    // A write to RBAC changes nothing in the map, so its object and its principals identify it.
    content.extend(record.object.clone());
    content.extend(record.manifest.as_ref().map(ToString::to_string));
    for finding in &record.findings {
        if finding.binding.is_some() || finding.is_grant() {
            content.extend(finding.arn.clone());
        }
    }

    parts.extend(content.iter().map(String::as_str));
    format!(
        "{}-{}",
        record.verdict.name(),
        digest(parts.into_iter().map(str::as_bytes))
    )
}

/// The last part of an ARN, such as `role/nodes`.
pub fn short_name(arn: &str) -> &str {
    arn.splitn(6, ':').last().unwrap_or(arn)
}

fn summary(decision: &Decision) -> String {
    let mut subjects: Vec<&str> = decision
        .decisive()
        .map(|finding| finding.arn.as_deref().map_or(&*finding.message, short_name))
        .collect();
    subjects.dedup();
    listed(subjects, 3)
}

/// The approvals on the new map, the old map and the changed RBAC objects, joined in that order.
fn overrides(write: &Write, decision: &Decision) -> Annotations {
    let maps = [write.new_map(), write.old_map()].into_iter().flatten();
    let mut approvals: Vec<&Annotations> = maps
        .map(|map| &map.annotations)
        .chain(write.rbac_overrides())
        .collect();
    approvals.retain(|annotations| annotations.allow_removal.is_some());
    approvals.dedup_by_key(|annotations| (&annotations.allow_removal, &annotations.allow_until));
    let joined = |field: fn(&Annotations) -> Option<&str>| {
        let values: Vec<&str> = approvals
            .iter()
            .filter_map(|annotations| field(annotations))
            .collect();
        if values.is_empty() {
            None
        } else {
            Some(clipped(&values.join(" "), MAX_FIELD_BYTES))
        }
    };
    Annotations {
        allow_removal: joined(|annotations| annotations.allow_removal.as_deref()),
        allow_until: joined(|annotations| annotations.allow_until.as_deref()),
        break_glass: decision
            .break_glass
            .as_deref()
            .map(|reason| clipped(reason, MAX_FIELD_BYTES)),
    }
}

/// The leading items of a list that fit in a record.
struct CutList<T> {
    kept: Vec<T>,
    omitted: usize,
    bytes: usize,
}

impl<T: Serialize> CutList<T> {
    fn of(mut items: impl Iterator<Item = T>) -> Self {
        let mut list = Self {
            kept: Vec::new(),
            omitted: 0,
            bytes: 0,
        };
        while let Some(item) = items.next() {
            let bytes = serde_json::to_vec(&item).map_or(MAX_LIST_BYTES, |json| json.len());
            if list.bytes + bytes > MAX_LIST_BYTES {
                list.omitted = items.count() + 1;
                break;
            }
            list.bytes += bytes;
            list.kept.push(item);
        }
        list
    }
}
