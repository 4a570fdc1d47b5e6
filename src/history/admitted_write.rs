//! A write that the webhook let pass, and how the history finds the stored change that it made.
//!
//! The matching is by resourceVersion, which identifies a state only within one cluster. The store
//! therefore hands the history no record of any other cluster.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::aws_auth::PrincipalKey;

/// How far apart a review and the time that the API server gives the write may be, clocks included.
const CREATE_TOLERANCE: SignedDuration = SignedDuration::from_secs(60);
/// A write may be reviewed just before the bindings are read, and stored just after.
const REVIEW_LEAD: SignedDuration = SignedDuration::from_secs(5);

/// What the history needs of an audit record.
#[derive(Clone)]
pub struct AdmittedWrite {
    pub name: String,
    pub is_create: bool,
    /// The kind and name of what was written, where that is not the map.
    pub object: Option<String>,
    /// That object's resourceVersion before the write.
    pub object_revision: Option<u64>,
    /// The writer, if the webhook found that the cluster's creator demoted itself.
    pub demoted_creator: Option<String>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The ranges that hold the resourceVersions of the map that the write was judged against.
    pub revisions: Vec<(u64, u64)>,
    pub grounds_by_principal: HashMap<PrincipalKey, Grounds>,
    /// The record was too long to name everyone who lost access.
    pub is_cut_short: bool,
    /// Why the write as a whole passed. It is `None` for one that only made an admin.
    pub grounds: Option<Grounds>,
}

/// Why the webhook let a loss pass, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grounds {
    /// The reason had been used before, so it may have come with an old backup.
    ReusedBreakGlass,
    WarnMode,
    BreakGlass,
    Excused,
    Approved,
}

/// What a record must show in order to be that of one observed change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Trace {
    Map {
        /// The resourceVersions of the map before and after the change.
        from: u64,
        to: u64,
        /// The time of the change, if it created the map.
        created_at: Option<Timestamp>,
        has_new_break_glass_reason: bool,
        /// A key became unreadable. Its entries are all lost, though the record names few of them.
        breaks_a_key: bool,
    },
    Rbac {
        /// When RBAC was last seen to change before.
        since: Timestamp,
        /// The resourceVersion that each changed object had, by its kind and name.
        revisions: BTreeMap<String, u64>,
        /// For each new admin that no record explains yet, the binding and the roles that make it one.
        awaited_grants: Vec<Vec<String>>,
    },
}

impl AdmittedWrite {
    /// Whether it was judged against a map older than this resourceVersion.
    fn was_judged_before(&self, revision: u64) -> bool {
        self.revisions.iter().any(|&(first, _)| first < revision)
    }
}

impl Trace {
    /// Whether the write may be the one that made this change.
    pub fn matches(&self, write: &AdmittedWrite) -> bool {
        match (self, &write.object) {
            // A create was judged against no resourceVersion, so only its time can place it.
            (Self::Map { created_at, .. }, None) if write.is_create => {
                created_at.is_some_and(|created_at| {
                    [write.first_seen, write.last_seen]
                        .iter()
                        .any(|seen| seen.duration_since(created_at).abs() <= CREATE_TOLERANCE)
                })
            }
            (Self::Map { from, to, .. }, None) => write
                .revisions
                .iter()
                .any(|(first, last)| last >= from && first < to),
            (
                Self::Rbac {
                    since, revisions, ..
                },
                Some(object),
            ) => match (revisions.get(object), write.object_revision) {
                (Some(&known), Some(reviewed)) => reviewed >= known,
                _ => write.last_seen >= *since,
            },
            (Self::Map { .. }, Some(_)) | (Self::Rbac { .. }, None) => false,
        }
    }

    /// Whether this is a change to the map that was stored after the write was reviewed.
    pub fn is_map_change_after(&self, write: &AdmittedWrite) -> bool {
        matches!(self, Self::Map { to, .. } if write.was_judged_before(*to))
    }

    /// Why the write was allowed to cost this principal its access, if the record says so.
    pub fn grounds(&self, write: &AdmittedWrite, key: &PrincipalKey) -> Option<Grounds> {
        let breaks_a_key = matches!(
            self,
            Self::Map {
                breaks_a_key: true,
                ..
            }
        ) && write.object.is_none();
        let grounds = match write.grounds_by_principal.get(key) {
            Some(grounds) => *grounds,
            None if write.is_cut_short || breaks_a_key => write.grounds?,
            None => return None,
        };
        match (self, grounds) {
            (
                Self::Map {
                    has_new_break_glass_reason: false,
                    ..
                },
                Grounds::BreakGlass,
            ) => Some(Grounds::ReusedBreakGlass),
            _ => Some(grounds),
        }
    }

    /// Stops waiting for the record of each new admin that this write made.
    pub fn note_grant(&mut self, write: &AdmittedWrite) {
        if let (
            Self::Rbac {
                since,
                awaited_grants,
                ..
            },
            Some(object),
        ) = (self, &write.object)
            && write.last_seen.duration_until(*since) <= REVIEW_LEAD
        {
            awaited_grants.retain(|objects| !objects.contains(object));
        }
    }

    pub fn awaits_a_grant(&self) -> bool {
        matches!(self, Self::Rbac { awaited_grants, .. } if !awaited_grants.is_empty())
    }
}
