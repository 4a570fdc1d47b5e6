//! The `AwsAuthVersion` format: one stored state of aws-auth.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::{GzDecoder, GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::FORMAT;
use crate::aws_auth::{Annotations, Document, Key};
use crate::cluster::Situation;
use crate::cluster::live::Snapshot;
use crate::policy::{Decision, Write};

/// JSON escapes can make text six times as long, and etcd takes 1.5 MiB.
const MAX_PLAIN_BYTES: usize = 128 << 10;
const MAX_UNPACKED_BYTES: u64 = 16 << 20;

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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaterOverrides {
    pub revision: u64,
    pub overrides: Annotations,
}

impl Version {
    /// Harmless until it is judged.
    pub fn after(previous: Option<&Self>, snapshot: &Snapshot, now: Timestamp) -> Result<Self> {
        let document = snapshot.document.clone().unwrap_or_default();
        // Changing a key makes the writer its owner. A write that only removes keys leaves no trace.
        let old = previous.map(Self::document).transpose()?.flatten().unwrap_or_default();
        let changed = Key::ALL.into_iter().filter(|&key| old.text(key) != document.text(key));
        let writer = changed.flat_map(|key| document.owners(key)).max_by_key(|owner| owner.time).cloned();
        let json = serde_json::to_vec(&document.data)?;
        let (data, packed_data) = if json.len() <= MAX_PLAIN_BYTES {
            (Some(document.data), None)
        } else {
            let mut packed = Vec::new();
            GzEncoder::new(json.as_slice(), flate2::Compression::default()).read_to_end(&mut packed)?;
            (None, Some(STANDARD.encode(packed)))
        };
        Ok(Self {
            format: FORMAT,
            number: previous.map_or(1, |previous| previous.number + 1),
            // A change made while no replica ran is judged as of then, when its override was in force.
            changed_at: writer.as_ref().and_then(|owner| owner.time).unwrap_or(now),
            outcome: Outcome::Harmless,
            revision: snapshot.revision,
            object_uid: snapshot.uid.clone(),
            field_manager: writer.map(|owner| owner.name),
            deleted: snapshot.document.is_none(),
            immutable: document.immutable,
            data,
            packed_data,
            overrides: document.annotations,
            later: None,
        })
    }

    pub fn last_revision(&self) -> u64 {
        self.later.as_ref().map_or(self.revision, |later| later.revision)
    }

    /// As it was written; `None` for a deletion.
    pub fn document(&self) -> Result<Option<Document>> {
        if self.deleted {
            return Ok(None);
        }
        let unpack = |packed: &String| {
            let packed = STANDARD.decode(packed)?;
            let json = std::io::BufReader::new(GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED_BYTES));
            anyhow::Ok(serde_json::from_reader(json)?)
        };
        let unpacked = self.packed_data.as_ref().map(unpack).transpose();
        let data =
            unpacked.with_context(|| format!("version {} is damaged", self.number))?.or_else(|| self.data.clone());
        Ok(Some(Document {
            data: data.unwrap_or_default(),
            immutable: self.immutable,
            annotations: self.overrides.clone(),
            resource_version: Some(self.revision.to_string()),
            managers: Vec::new(),
        }))
    }

    /// As the next write found it.
    pub fn final_document(&self) -> Result<Option<Document>> {
        let annotations = self.later.as_ref().map_or(&self.overrides, |later| &later.overrides).clone();
        Ok(self.document()?.map(|document| Document { annotations, ..document }))
    }

    /// Judges the stored pair again, overrides included, and hands over the write with its decision.
    pub fn rejudge<T>(
        &self,
        previous: &Self,
        situation: &Situation,
        then: impl FnOnce(&Write, Decision) -> T,
    ) -> Result<T> {
        let states = situation.facts.around_write(previous.final_document()?, self.document()?);
        let write = Write { field_manager: self.field_manager.as_deref(), ..Write::between(&states, self.changed_at) };
        Ok(then(&write, situation.policy.enforcing().judge(&write)))
    }
}
