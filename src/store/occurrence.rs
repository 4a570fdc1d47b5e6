//! How a decision becomes a record.

use std::collections::BTreeSet;

use serde::Serialize;

use super::record::{Record, RecordVerdict};
use crate::aws_auth::{Annotations, revision};
use crate::digest::digest;
use crate::history::FORMAT;
use crate::rules::{Change, Decision, Grant, Write, map_changes};
use crate::text::{clipped, listed};

/// For the findings, and again for the changes.
const MAX_LIST_BYTES: usize = 64 << 10;

pub(super) const MAX_FIELD_BYTES: usize = 4096;

const MAX_MANIFEST_BYTES: usize = 512 << 10;

/// A record on its way to the cluster.
pub struct Occurrence {
    /// The same on every replica for each retry of one write.
    pub name: String,
    pub record: Record,
    /// Of aws-auth: `kubectl describe` shows only Events that carry it.
    pub object_uid: Option<String>,
    pub bytes: usize,
}

impl Occurrence {
    /// `distinction` keeps apart two occurrences that would otherwise fold.
    pub fn new(
        verdict: RecordVerdict,
        write: &Write,
        decision: &Decision,
        object_uid: Option<String>,
        distinction: &str,
    ) -> Self {
        let short = |text: &str| clipped(text, MAX_FIELD_BYTES);
        let (findings, omitted_findings, finding_bytes) =
            within_budget(decision.violations.iter().cloned());
        let (changes, omitted_changes, change_bytes) =
            within_budget(map_changes(write.before.mapped(), write.after.mapped()));
        let judged_against = revision(
            write
                .old_map()
                .and_then(|old| old.resource_version.as_deref()),
        );
        let manifest = write
            .object
            .and_then(|object| object.old())
            .map(|old| old.manifest_without_overrides());
        let manifest_bytes = manifest
            .as_ref()
            .map_or(0, |manifest| manifest.to_string().len());
        let record = Record {
            format: FORMAT,
            verdict,
            operation: write.operation().to_owned(),
            first_seen: write.time,
            last_seen: write.time,
            count: 1,
            user: Some(short(&write.caller.username)).filter(|user| !user.is_empty()),
            iam_arn: write.caller.arn.as_deref().map(short),
            session_name: write.caller.session.as_deref().map(short),
            field_manager: write.field_manager.map(short),
            reasons: decision.reasons(),
            summary: summary(decision),
            findings,
            omitted_findings,
            changes,
            omitted_changes,
            overrides: overrides(write, decision),
            first_revision: judged_against,
            last_revision: judged_against,
            batches: Vec::new(),
            revisions: Vec::from_iter(
                (!matches!(verdict, RecordVerdict::Denied | RecordVerdict::Allowed))
                    .then_some(judged_against),
            ),
            activity: BTreeSet::new(),
            object: write
                .object
                .map(|object| short(&object.object().to_string())),
            object_revision: write
                .object
                .and_then(|object| object.old())
                .map(|old| old.revision)
                .filter(|revision| *revision > 0),
            manifest: manifest.filter(|_| manifest_bytes <= MAX_MANIFEST_BYTES),
        };
        let bytes =
            finding_bytes + change_bytes + manifest_bytes.min(MAX_MANIFEST_BYTES) + MAX_FIELD_BYTES;
        Self {
            name: name(&record, write, distinction),
            record,
            object_uid,
            bytes,
        }
    }

    /// For a change that is not to the map's text.
    pub(super) fn with_changes(mut self, changes: Vec<Change>) -> Self {
        let (kept, omitted, bytes) = within_budget(changes.into_iter());
        (self.record.changes, self.record.omitted_changes, self.bytes) =
            (kept, omitted, self.bytes + bytes);
        self
    }
}

/// By who made which change in access, however the text was spelt or ordered.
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
    ];
    let who = optional
        .into_iter()
        .map(|text| text.as_deref().unwrap_or_default())
        .chain([&record.operation, distinction])
        .chain(record.session_name.as_deref());
    let grant = |grant: Option<Grant>| {
        grant.map(
            |Grant {
                 username, groups, ..
             }| (username, BTreeSet::from_iter(groups)),
        )
    };
    let changes = map_changes(write.before.mapped(), write.after.mapped()).map(|change| {
        format!(
            "{:?}",
            (
                change.arn.to_lowercase(),
                grant(change.before),
                grant(change.after)
            )
        )
    });
    // A write to RBAC changes nothing in the map.
    let lost = record
        .findings
        .iter()
        .filter(|finding| finding.binding.is_some())
        .filter_map(|finding| finding.arn.clone());
    let object = record
        .manifest
        .iter()
        .map(ToString::to_string)
        .chain(record.object.clone())
        .chain(lost);
    let content: BTreeSet<String> = changes
        .chain(object)
        .chain(record.reasons.iter().map(|reason| reason.name().to_owned()))
        .collect();
    let parts: Vec<&str> = who.chain(content.iter().map(String::as_str)).collect();
    format!(
        "{}-{}",
        record.verdict.name(),
        digest(parts.into_iter().map(str::as_bytes))
    )
}

/// Such as `role/nodes`.
pub fn short_name(arn: &str) -> &str {
    arn.splitn(6, ':').last().unwrap_or(arn)
}

fn summary(decision: &Decision) -> String {
    let mut subjects: Vec<&str> = decision
        .decisive()
        .map(|finding| {
            finding
                .arn
                .as_deref()
                .map_or(finding.message.as_str(), short_name)
        })
        .collect();
    subjects.dedup();
    listed(subjects, 3)
}

/// The annotations on either object, the new one's first.
fn overrides(write: &Write, decision: &Decision) -> Annotations {
    let sides = [write.new_map(), write.old_map()]
        .into_iter()
        .flatten()
        .map(|document| &document.annotations)
        .chain(write.rbac_overrides());
    let mut sides: Vec<&Annotations> = sides.filter(|side| side.allow_removal.is_some()).collect();
    sides.dedup_by_key(|side| (&side.allow_removal, &side.allow_until));
    let joined = |field: fn(&Annotations) -> Option<&str>| {
        let values: Vec<&str> = sides.iter().filter_map(|side| field(side)).collect();
        (!values.is_empty()).then(|| clipped(&values.join(" "), MAX_FIELD_BYTES))
    };
    Annotations {
        allow_removal: joined(|side| side.allow_removal.as_deref()),
        allow_until: joined(|side| side.allow_until.as_deref()),
        break_glass: decision
            .break_glass
            .as_deref()
            .map(|reason| clipped(reason, MAX_FIELD_BYTES)),
    }
}

/// The leading items that fit, how many did not, and the bytes taken.
fn within_budget<T: Serialize>(mut items: impl Iterator<Item = T>) -> (Vec<T>, usize, usize) {
    let (mut kept, mut used) = (Vec::new(), 0);
    while let Some(item) = items.next() {
        let bytes = serde_json::to_vec(&item).map_or(MAX_LIST_BYTES, |json| json.len());
        if used + bytes > MAX_LIST_BYTES {
            return (kept, items.count() + 1, used);
        }
        used += bytes;
        kept.push(item);
    }
    (kept, 0, used)
}
