//! What a record proves about a stored loss: that the guard saw the write, and why it let it pass.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::version::Version;
use crate::aws_auth::PrincipalKey;

/// Between a review and the time that the API server gives the write, clocks included.
const CREATE_TOLERANCE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone)]
pub struct LetThrough {
    pub name: String,
    pub is_create: bool,
    pub is_of_map: bool,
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
    WarnMode,
    BreakGlass,
    Approved,
}

impl LetThrough {
    /// Whether it may be the write that led from one version to the other.
    pub fn lies_between(&self, previous: &Version, version: &Version) -> bool {
        if self.is_create {
            // A create was judged against no resourceVersion, so only its time can place it.
            let is_near = |time: Timestamp| time.duration_since(version.changed_at).abs() <= CREATE_TOLERANCE;
            return previous.deleted && (is_near(self.first_seen) || is_near(self.last_seen));
        }
        self.is_of_map
            && self.revisions.iter().any(|&(first, last)| last >= previous.revision && first < version.revision)
    }

    pub fn is_since(&self, time: Timestamp) -> bool {
        self.last_seen >= time
    }

    pub fn grounds_for(&self, key: &PrincipalKey) -> Option<Grounds> {
        self.grounds.get(key).copied().or(self.unnamed)
    }
}
