//! What a record proves about a stored loss: that the guard saw the write, and why it let it pass.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::incident::Source;
use super::ledger::Step;
use super::version::Version;
use crate::aws_auth::PrincipalKey;

/// Between a review and the time that the API server gives the write, clocks included.
const CREATE_TOLERANCE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone)]
pub struct AdmittedWrite {
    pub name: String,
    pub is_create: bool,
    /// The kind and name of what was written, where that is not the map.
    pub object: Option<String>,
    /// That object's resourceVersion before the write.
    pub object_revision: Option<u64>,
    /// The writer, if the webhook took it for the cluster's creator and found it demoted.
    pub creator: Option<String>,
    pub last_seen: Timestamp,
    pub first_seen: Timestamp,
    /// Each span holds a resourceVersion that the write was judged against.
    pub revisions: Vec<(u64, u64)>,
    pub grounds: HashMap<PrincipalKey, Grounds>,
    /// For whoever a record was too long to name.
    pub unnamed: Option<Grounds>,
    pub overall: Grounds,
}

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grounds {
    /// It lost nothing, and made an admin.
    Grant,
    WarnMode,
    BreakGlass,
    Approved,
}

impl AdmittedWrite {
    /// Whether it may be the write that led from one version to the other.
    pub fn lies_between(&self, previous: &Version, version: &Version) -> bool {
        if self.is_create {
            // A create was judged against no resourceVersion, so only its time can place it.
            let is_near =
                |time: Timestamp| time.duration_since(version.changed_at).abs() <= CREATE_TOLERANCE;
            return self.object.is_none()
                && previous.deleted
                && (is_near(self.first_seen) || is_near(self.last_seen));
        }
        self.object.is_none()
            && self
                .revisions
                .iter()
                .any(|&(first, last)| last >= previous.last_revision() && first < version.revision)
    }

    /// Whether it may be a write of this step. `since` is the time of the one before.
    pub(super) fn lies_in(&self, step: &Step, since: Timestamp) -> bool {
        self.object
            .as_ref()
            .filter(|_| step.source == Source::Rbac)
            .is_some_and(
                |object| match step.revisions.get(object).zip(self.object_revision) {
                    Some((&known, own)) if known > 0 => own >= known,
                    _ => self.last_seen >= since,
                },
            )
    }

    pub fn grounds_for(&self, key: &PrincipalKey) -> Option<Grounds> {
        self.grounds.get(key).copied().or(self.unnamed)
    }
}
