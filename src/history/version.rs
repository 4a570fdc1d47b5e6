//! The `AwsAuthVersion` format: one stored state of aws-auth.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::FORMAT;
use super::packing::{packed, unpacked};
use crate::aws_auth::{Annotations, Document, Key, PrincipalKey, Snapshot};
use crate::digest::digest;
use crate::rules::{ClusterState, Decision, Rule, Write};

const REMEMBERED_REASONS: usize = 256;

pub type Versions = BTreeMap<u64, Version>;

/// What became of the protected access that the version before this one granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Harmless,
    /// Some was lost, and the record of the replica that let it through may still arrive.
    Pending,
    Approved,
    Warned,
    Unguarded,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Harmless => "harmless",
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Warned => "warned",
            Self::Unguarded => "unguarded",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub format: u32,
    pub number: u64,
    pub changed_at: Timestamp,
    pub outcome: Outcome,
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
    /// Large data, as base64 of gzip of JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    packed_data: Option<String>,
    /// As the write left them.
    pub overrides: Annotations,
    /// As they stood last, if they changed while the data did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub later: Option<LaterOverrides>,
    /// The version that it was compared with, where that is not the one before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<u64>,
    /// Writes before it may have gone unseen, so an approval that it lacks may have been withdrawn first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_outage: bool,
    /// A copy of what the ledger has open, for earlier releases and for a ledger that starts afresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<Damage>,
    /// The losses that `restore --accept` has closed, as [`Damage::id`]s.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub accepted: BTreeSet<String>,
    /// Digests of the break-glass reasons that earlier versions carried, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen_reasons: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaterOverrides {
    revision: u64,
    overrides: Annotations,
    /// Digests of the break-glass reasons that came and went meanwhile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen_reasons: Vec<String>,
}

/// Who is still missing of those whom a version removed or weakened. Digests keep it small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Damage {
    pub protected: BTreeSet<String>,
    pub others: BTreeSet<String>,
    /// The last version that has been searched for repairs.
    pub checked_through: u64,
    /// The names of the records that say who did it.
    pub records: Vec<String>,
}

impl Damage {
    pub fn id(key: &PrincipalKey) -> String {
        digest([key.as_str().as_bytes()])
    }

    pub fn is_open(&self) -> bool {
        !self.protected.is_empty()
    }
}

fn remember<'a>(
    seen: &mut Vec<String>,
    digests: impl IntoIterator<Item = &'a String>,
    overrides: &[&Annotations],
) {
    let reasons = overrides
        .iter()
        .filter_map(|own| own.break_glass.as_ref())
        .map(|reason| digest([reason.as_bytes()]));
    for reason in digests.into_iter().cloned().chain(reasons) {
        seen.retain(|own| *own != reason);
        seen.push(reason);
    }
    seen.drain(..seen.len().saturating_sub(REMEMBERED_REASONS));
}

pub(super) fn loses_access(write: &Write, decision: &Decision) -> bool {
    let had_entries = write.before.mapped().principals().next().is_some();
    decision
        .violations
        .iter()
        .any(|loss| loss.arn.is_some() || (loss.rule == Rule::Unreadable && had_entries))
}

impl Version {
    /// Pending if it loses protected access. `highest` is the highest number in use.
    pub fn after(
        previous: Option<&Self>,
        highest: u64,
        snapshot: &Snapshot,
        state: &ClusterState,
        now: Timestamp,
    ) -> Result<Self> {
        let document = snapshot.document.clone().unwrap_or_default();
        // Changing a key makes the writer its owner. A write that only removes keys leaves no trace.
        let old = previous
            .map(Self::document)
            .transpose()?
            .flatten()
            .unwrap_or_default();
        let changed = Key::ALL
            .into_iter()
            .filter(|&key| old.text(key) != document.text(key));
        let writer = changed
            .flat_map(|key| document.owners(key))
            .max_by_key(|owner| owner.time)
            .cloned();
        let mut version = Self {
            format: FORMAT,
            number: highest.saturating_add(1),
            // A change made while no replica ran is judged as of then, when its override was in force.
            changed_at: writer.as_ref().and_then(|owner| owner.time).unwrap_or(now),
            outcome: Outcome::Harmless,
            revision: snapshot.revision,
            object_uid: snapshot.uid.clone(),
            field_manager: writer.map(|owner| owner.name),
            deleted: snapshot.document.is_none(),
            immutable: document.immutable,
            data: Some(document.data),
            packed_data: None,
            overrides: document.annotations,
            later: None,
            previous: previous
                .map(|previous| previous.number)
                .filter(|&number| number != highest),
            follows_outage: previous.is_some() && !snapshot.is_watched,
            damage: None,
            accepted: BTreeSet::new(),
            seen_reasons: Vec::new(),
        };
        if let Some(previous) = previous {
            version.remember_reasons_of(previous);
            if version.rejudge(previous, state, |write, decision| {
                loses_access(write, &decision)
            })? {
                version.outcome = Outcome::Pending;
            }
        }
        Ok(version)
    }

    /// As it must be for storing.
    pub fn packed(mut self) -> Result<Self> {
        if let Some(packed) = packed(&self.data)? {
            (self.data, self.packed_data) = (None, Some(packed));
        }
        Ok(self)
    }

    /// Whether it is this state of the map, overrides apart.
    pub fn holds(&self, map: Option<&Document>) -> Result<bool> {
        let content = |map: &Document| (map.data.clone(), map.immutable);
        Ok(self.document()?.as_ref().map(content) == map.map(content))
    }

    pub fn follows(&self) -> u64 {
        self.previous.unwrap_or(self.number.saturating_sub(1))
    }

    /// Whether it has an open loss, or may have.
    pub fn needs_attention(&self) -> bool {
        match self.outcome {
            Outcome::Harmless | Outcome::Approved => false,
            Outcome::Pending => true,
            Outcome::Warned | Outcome::Unguarded => {
                self.damage.as_ref().is_none_or(Damage::is_open)
            }
        }
    }

    /// Takes over what the ledger has found. A loss that it lists as closed stays so.
    pub fn conclude(&mut self, outcome: Option<Outcome>, damage: Option<Damage>) {
        self.outcome = outcome
            .filter(|_| matches!(self.outcome, Outcome::Pending | Outcome::Harmless))
            .unwrap_or(self.outcome);
        let count = |own: &Damage| own.protected.len() + own.others.len();
        let is_settled = !matches!(self.outcome, Outcome::Pending | Outcome::Harmless);
        let is_news = |new: &Damage| {
            is_settled
                && self
                    .damage
                    .as_ref()
                    .is_none_or(|old| count(new) < count(old))
        };
        self.damage = damage.filter(is_news).or(self.damage.take());
    }

    pub fn last_revision(&self) -> u64 {
        self.later
            .as_ref()
            .map_or(self.revision, |later| later.revision)
    }

    /// As the next write found them.
    pub fn final_overrides(&self) -> &Annotations {
        self.later
            .as_ref()
            .map_or(&self.overrides, |later| &later.overrides)
    }

    /// The next write may rest on an override that it strips, so the override is kept.
    pub fn note_overrides(&mut self, revision: u64, overrides: &Annotations, last_read: u64) {
        // Another replica may have noted later ones since this version was read.
        if (revision > self.last_revision() || last_read == self.last_revision())
            && self.final_overrides() != overrides
        {
            let mut seen_reasons = self
                .later
                .take()
                .map(|later| later.seen_reasons)
                .unwrap_or_default();
            remember(&mut seen_reasons, [], &[overrides]);
            self.later = Some(LaterOverrides {
                revision,
                overrides: overrides.clone(),
                seen_reasons,
            });
        }
    }

    pub fn remember_reasons_of(&mut self, earlier: &Self) {
        let digests = earlier
            .seen_reasons
            .iter()
            .chain(earlier.later.iter().flat_map(|later| &later.seen_reasons));
        remember(
            &mut self.seen_reasons,
            digests,
            &[&earlier.overrides, earlier.final_overrides()],
        );
    }

    /// The break-glass reason that it has and the version before did not end with.
    pub fn break_glass_after(&self, previous: &Self) -> Option<&str> {
        let reason = self
            .overrides
            .break_glass
            .as_ref()
            .filter(|reason| !reason.is_empty());
        reason
            .filter(|&reason| Some(reason) != previous.final_overrides().break_glass.as_ref())
            .map(String::as_str)
    }

    pub fn has_seen(&self, reason: &str) -> bool {
        self.seen_reasons.contains(&digest([reason.as_bytes()]))
    }

    /// As it was written; `None` for a deletion.
    pub fn document(&self) -> Result<Option<Document>> {
        if self.deleted {
            return Ok(None);
        }
        let unpacked = self.packed_data.as_deref().map(unpacked).transpose();
        let data = unpacked
            .with_context(|| format!("version {} is damaged", self.number))?
            .or_else(|| self.data.clone());
        Ok(Some(Document {
            data: data.unwrap_or_default(),
            immutable: self.immutable,
            annotations: self.overrides.clone(),
            resource_version: Some(self.revision.to_string()),
            managers: Vec::new(),
        }))
    }

    /// Judges the stored pair again, and hands over the write with its decision. Break-glass is left
    /// out, since only a record can show that it came with this very write.
    pub fn rejudge<T>(
        &self,
        previous: &Self,
        state: &ClusterState,
        then: impl FnOnce(&Write, Decision) -> T,
    ) -> Result<T> {
        let with = |version: &Self, overrides: &Annotations| {
            let annotations = Annotations {
                break_glass: None,
                ..overrides.clone()
            };
            anyhow::Ok(version.document()?.map(|document| Document {
                annotations,
                ..document
            }))
        };
        let earlier = if self.follows_outage {
            &self.overrides
        } else {
            previous.final_overrides()
        };
        let states = state
            .facts
            .around_write(with(previous, earlier)?, with(self, &self.overrides)?);
        let write = Write {
            field_manager: self.field_manager.as_deref(),
            ..Write::between(&states, self.changed_at)
        };
        Ok(then(&write, state.policy.enforcing().judge(&write)))
    }
}
