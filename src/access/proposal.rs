//! A change that is yet to be made, as a plan or a pair of files shows it.

use super::before_after::BeforeAfter;
use crate::aws_auth::{Entry, Key};

/// To one cluster.
#[derive(Default)]
pub struct Proposal {
    pub states: BeforeAfter,
    /// In the order that they are taken to be made.
    pub writes: Vec<MapWrite>,
    /// Each with the address of what it concerns.
    pub circumstances: Vec<(String, Circumstance)>,
    /// Terraform updates the cluster before anything that belongs to it.
    pub updates_cluster_first: bool,
    /// Its name, with its region where that tells it from another.
    pub cluster: Option<String>,
}

pub struct MapWrite {
    pub origin: String,
    pub action: WriteAction,
    pub states: BeforeAfter,
    /// By now, an override may be in force that is unknown until apply.
    pub has_unknown_overrides: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WriteAction {
    Create,
    Update,
    Destroy {
        held_data: bool,
    },
    /// The first half of a replacement.
    Replace,
}

/// What a change shows beside the facts of access.
pub enum Circumstance {
    /// Two resources own these keys.
    SharedKeys {
        rival: String,
        keys: Vec<Key>,
        content: SharedContent,
    },
    SharedFieldManager {
        rival: String,
        manager: String,
    },
    /// `foreign` are the entries that someone else has added to those keys since the last apply.
    UnknownContent {
        keys: Vec<String>,
        foreign: Vec<Entry>,
    },
    OverwritesUnseen(Vec<Key>),
    /// It applies as a field manager that may hold the data on behalf of another state.
    UnseenOwner {
        manager: String,
    },
    ClusterDeleted(Deletion),
    /// These tags change, and what reaches AWS does not.
    IdleTags(Vec<String>),
    /// After `-target`, or with deferred changes.
    Partial,
}

pub enum SharedContent {
    Same,
    Differs,
    /// Unknown until apply, and so are its keys.
    Unknown,
    /// It differs, and this resource leaves it alone, as `ignore_changes` would.
    LeftAloneBy(String),
}

pub struct Deletion {
    pub name: String,
    pub is_replacement: bool,
    /// The attributes that force it, each with its old value if that is a flag.
    pub forced_by: Vec<(String, Option<bool>)>,
    pub reason: Option<String>,
}
