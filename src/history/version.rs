//! The `AwsAuthVersion` format: one stored state of the aws-auth ConfigMap.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FORMAT;
use super::packing::{packed, unpacked};
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::{
    Annotations, AuthMap, Document, Key, PrincipalKey, RecentReadings, Snapshot,
};
use crate::digest::digest;
use crate::rules::{Approval, Decision, Rule, Write};

const REMEMBERED_REASONS: usize = 256;

pub type Versions = BTreeMap<u64, Version>;

/// What became of the protected access that held before a change, from the best to the worst.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Harmless,
    /// Some was lost, and the record of the replica that let the write pass may still arrive.
    Pending,
    Approved,
    Warned,
    Unguarded,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub format: u32,
    pub number: u64,
    pub changed_at: Timestamp,
    #[schemars(with = "String")]
    pub outcome: Outcome,
    /// The uid of the namespace kube-system in the cluster that it was saved in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// The resourceVersion at which this state was first seen.
    pub revision: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_manager: Option<String>,
    pub deleted: bool,
    pub immutable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<BTreeMap<String, String>>,
    /// Large data stands here instead, as base64 of gzip of JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    packed_data: Option<String>,
    /// The guard's annotations as the write left them.
    #[schemars(skip)]
    pub overrides: Annotations,
    /// The annotations as they stood last, if they changed while the data did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    later: Option<LaterOverrides>,
    /// The version that came before it, where that does not have the number before.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<u64>,
    /// The versions before it were replaced, so it is compared with none of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_over: bool,
    /// Writes before it may have gone unseen, so an approval that it lacks may have been withdrawn first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_outage: bool,
    /// Each principal that an `allow-removal` with no end names, with the resourceVersion since which it has.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    approved_since: BTreeMap<String, u64>,
    /// Digests of the break-glass reasons that earlier versions carried, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen_reasons: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LaterOverrides {
    revision: u64,
    overrides: Annotations,
    /// Digests of the break-glass reasons that came and went meanwhile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen_reasons: Vec<String>,
}

impl Version {
    /// The state of a map that is compared with nothing.
    pub fn first(number: u64, cluster_uid: &str, snapshot: &Snapshot, now: Timestamp) -> Self {
        let mut version = Self::of(number, cluster_uid, snapshot, &Document::default(), now);
        version.note_approved(snapshot.revision);
        version
    }

    /// The state that follows this one. Its outcome is harmless until someone judges it.
    pub fn next(
        &self,
        number: u64,
        cluster_uid: &str,
        snapshot: &Snapshot,
        now: Timestamp,
    ) -> Result<Self> {
        let old = self.document()?.unwrap_or_default();
        let mut version = Self::of(number, cluster_uid, snapshot, &old, now);
        if self.number + 1 != number {
            version.previous = Some(self.number);
        }
        version.follows_outage = !snapshot.is_watched;
        version.approved_since.clone_from(&self.approved_since);
        version.note_approved(snapshot.revision);
        version.remember_reasons_of(self);
        Ok(version)
    }

    fn of(
        number: u64,
        cluster_uid: &str,
        snapshot: &Snapshot,
        old: &Document,
        now: Timestamp,
    ) -> Self {
        let document = snapshot.document.clone().unwrap_or_default();
        // Changing a key makes the writer its owner. A write that only removes keys leaves no trace.
        let changed_keys = Key::ALL
            .into_iter()
            .filter(|&key| old.text(key) != document.text(key));
        let writer = changed_keys
            .flat_map(|key| document.owners(key))
            .max_by_key(|owner| owner.time)
            .cloned();
        Self {
            format: FORMAT,
            number,
            // A change made while no replica ran is judged as of then, when its approval was active.
            changed_at: writer.as_ref().and_then(|owner| owner.time).unwrap_or(now),
            outcome: Outcome::Harmless,
            cluster_uid: Some(cluster_uid.to_owned()),
            revision: snapshot.revision,
            object_uid: snapshot.uid.clone(),
            field_manager: writer.map(|owner| owner.name),
            deleted: snapshot.document.is_none(),
            immutable: document.immutable,
            data: Some(document.data),
            packed_data: None,
            overrides: document.annotations,
            later: None,
            previous: None,
            starts_over: false,
            follows_outage: false,
            approved_since: BTreeMap::new(),
            seen_reasons: Vec::new(),
        }
    }

    /// The same state under a new number, for a history whose stored versions were replaced.
    pub fn saved_again(&self, number: u64) -> Self {
        Self {
            number,
            outcome: Outcome::Harmless,
            previous: None,
            starts_over: true,
            follows_outage: false,
            ..self.clone()
        }
    }

    /// Packs large data, as it must be for storing.
    pub fn packed(mut self) -> Result<Self> {
        if let Some(packed) = packed(&self.data)? {
            self.data = None;
            self.packed_data = Some(packed);
        }
        Ok(self)
    }

    /// The map as it was written. It is `None` for a deletion.
    pub fn document(&self) -> Result<Option<Document>> {
        if self.deleted {
            return Ok(None);
        }
        let data = match &self.packed_data {
            Some(packed) => {
                unpacked(packed).with_context(|| format!("version {} is damaged", self.number))?
            }
            None => self.data.clone().unwrap_or_default(),
        };
        Ok(Some(Document {
            data,
            immutable: self.immutable,
            annotations: self.overrides.clone(),
            resource_version: Some(self.revision.to_string()),
            ..Document::default()
        }))
    }

    /// Whether it is this state of the map, whatever the annotations say.
    pub fn holds(&self, map: Option<&Document>) -> Result<bool> {
        Ok(match (self.document()?, map) {
            (Some(saved), Some(map)) => saved.data == map.data && saved.immutable == map.immutable,
            (saved, map) => saved.is_none() && map.is_none(),
        })
    }

    /// The number of the version that came before it.
    pub fn follows(&self) -> u64 {
        self.previous.unwrap_or(self.number.saturating_sub(1))
    }

    pub fn comes_directly_after(&self, previous: &Self) -> bool {
        !self.starts_over && self.follows() == previous.number && previous.revision < self.revision
    }

    /// The resourceVersion at which this state was last seen to change its annotations.
    pub fn last_revision(&self) -> u64 {
        self.later
            .as_ref()
            .map_or(self.revision, |later| later.revision)
    }

    /// The annotations as the next write found them.
    pub fn final_overrides(&self) -> &Annotations {
        self.later
            .as_ref()
            .map_or(&self.overrides, |later| &later.overrides)
    }

    /// Keeps annotations that were set after the write, since the next write may rest on them.
    pub fn note_overrides(&mut self, revision: u64, overrides: &Annotations) {
        // Another replica may have noted these already, or later ones.
        if revision <= self.last_revision() || self.final_overrides() == overrides {
            return;
        }
        let mut seen_reasons = self
            .later
            .take()
            .map(|later| later.seen_reasons)
            .unwrap_or_default();
        remember(&mut seen_reasons, reason_digest(overrides));
        self.later = Some(LaterOverrides {
            revision,
            overrides: overrides.clone(),
            seen_reasons,
        });
        self.note_approved(revision);
    }

    /// Brings `approved_since` up to date with the annotations, which were written at `revision`.
    pub fn note_approved(&mut self, revision: u64) {
        let annotations = self.final_overrides();
        // `allow` sets an end while its command runs, and then puts the earlier approval back as it was.
        if annotations.allow_removal.is_some() && annotations.allow_until.is_some() {
            return;
        }
        let named = named_in(annotations);
        self.approved_since.retain(|name, _| named.contains(name));
        for name in named {
            self.approved_since.entry(name).or_insert(revision);
        }
    }

    /// The resourceVersion since which an approval with no end has named this principal.
    pub(super) fn approved_since(&self, key: &PrincipalKey) -> Option<u64> {
        self.approved_since.get(key.as_str()).copied()
    }

    pub fn remember_reasons_of(&mut self, earlier: &Self) {
        let mut digests = earlier.seen_reasons.clone();
        digests.extend(
            earlier
                .later
                .iter()
                .flat_map(|later| later.seen_reasons.clone()),
        );
        digests.extend(reason_digest(&earlier.overrides));
        digests.extend(reason_digest(earlier.final_overrides()));
        remember(&mut self.seen_reasons, digests);
    }

    /// Its break-glass reason, unless the version before ended with the same one.
    pub fn break_glass_after(&self, previous: &Self) -> Option<&str> {
        let reason = self.overrides.break_glass.as_deref()?;
        let is_left_over = previous.final_overrides().break_glass.as_deref() == Some(reason);
        if reason.is_empty() || is_left_over {
            None
        } else {
            Some(reason)
        }
    }

    pub(super) fn has_seen(&self, reason: &str) -> bool {
        self.seen_reasons.contains(&digest([reason.as_bytes()]))
    }

    /// The cluster before and after this version was written. Break-glass is left out, since only
    /// a record can show that a reason came with this very write.
    pub fn change_from(
        &self,
        previous: &Self,
        facts: &Facts,
        recent: &RecentReadings,
    ) -> Result<BeforeAfter> {
        let annotated = |version: &Self, overrides: &Annotations| {
            let annotations = Annotations {
                break_glass: None,
                ..overrides.clone()
            };
            anyhow::Ok(version.document()?.map(|document| Document {
                annotations,
                ..document
            }))
        };
        // After an outage, an approval that is no longer there may have gone before the write.
        let found = if self.follows_outage {
            &self.overrides
        } else {
            previous.final_overrides()
        };
        Ok(facts.around_write_after(
            recent,
            annotated(previous, found)?,
            annotated(self, &self.overrides)?,
        ))
    }

    /// The write that made this version, given what [`Self::change_from`] returned.
    pub fn as_write<'a>(&'a self, states: &'a BeforeAfter) -> Write<'a> {
        Write {
            field_manager: self.field_manager.as_deref(),
            ..Write::between(states, self.changed_at)
        }
    }
}

/// Whether a write took access from anyone. Setting `immutable`, for one, is denied and takes none.
pub fn loses_access(write: &Write, decision: &Decision) -> bool {
    let had_entries = write.before.mapped().principals().next().is_some();
    decision.violations.iter().any(|violation| {
        violation.arn.is_some() || (violation.rule == Rule::Unreadable && had_entries)
    })
}

/// The principals that `allow-removal` names, whether it has an end or not.
pub(super) fn named_in(annotations: &Annotations) -> BTreeSet<String> {
    let without_end = Annotations {
        allow_until: None,
        ..annotations.clone()
    };
    let approval = Approval::on_map(&without_end, &AuthMap::default(), Timestamp::UNIX_EPOCH);
    approval.items().map(str::to_owned).collect()
}

fn reason_digest(annotations: &Annotations) -> Option<String> {
    annotations
        .break_glass
        .as_ref()
        .map(|reason| digest([reason.as_bytes()]))
}

/// Moves each digest to the end, and drops the oldest past the limit.
fn remember(seen: &mut Vec<String>, digests: impl IntoIterator<Item = String>) {
    for digest in digests {
        seen.retain(|known| *known != digest);
        seen.push(digest);
    }
    seen.drain(..seen.len().saturating_sub(REMEMBERED_REASONS));
}
