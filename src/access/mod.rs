//! The facts that decide who can get in. Manifests, plans and the cluster only fill these in, and
//! the rules compare two sets of them. No I/O.

mod eks;
mod iam;
mod nodes;
mod rbac;
mod rbac_object;
mod refusals;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde::Serialize;

pub use eks::{
    AccessEntry, Association, AuthMode, Cluster, Compute, ComputeKind, Eks, EntryType, Freshness,
    RESCUE_USERNAME_PREFIX, admin_policy_arn,
};
pub use iam::{Iam, IamArn, Identity, Life, RoleUse};
pub use nodes::{Node, Nodes};
#[cfg(test)]
pub use rbac::tests::binding;
pub use rbac::{BoundAdmins, Rbac};
pub use rbac_object::{RbacKind, RbacObject};
pub use refusals::username_refusal;

use crate::aws_auth::{AuthMap, Document, RecentReadings};

/// Unknown never means empty.
#[derive(Default)]
pub enum Fact<T> {
    #[default]
    Unknown,
    /// What it holds is so, and there may be more.
    Partial(Arc<T>),
    Whole(Arc<T>),
}

impl<T> Clone for Fact<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            Self::Partial(value) => Self::Partial(Arc::clone(value)),
            Self::Whole(value) => Self::Whole(Arc::clone(value)),
        }
    }
}

impl<T> Fact<T> {
    pub fn new(value: T, is_whole: bool) -> Self {
        if is_whole { Self::Whole(value.into()) } else { Self::Partial(value.into()) }
    }

    pub fn whole(value: T) -> Self {
        Self::new(value, true)
    }

    pub fn partial(value: T) -> Self {
        Self::new(value, false)
    }

    pub fn seen(&self) -> Option<&T> {
        match self {
            Self::Unknown => None,
            Self::Partial(value) | Self::Whole(value) => Some(value),
        }
    }

    /// The very same value, and not just an equal one.
    fn is(&self, other: &Self) -> bool {
        self.seen().map(std::ptr::from_ref) == other.seen().map(std::ptr::from_ref)
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_))
    }
}

/// aws-auth: its text, and what that grants.
#[derive(Default)]
pub struct Map {
    /// `None` if it does not exist.
    pub document: Option<Document>,
    pub grants: AuthMap,
}

impl Map {
    pub fn of(document: Option<Document>) -> Self {
        Self { grants: AuthMap::of(document.as_ref()), document }
    }
}

/// One cluster at one moment. Cheap to clone.
#[derive(Clone, Default)]
pub struct Facts {
    pub map: Fact<Map>,
    pub rbac: Fact<Rbac>,
    pub eks: Fact<Eks>,
    pub iam: Fact<Iam>,
    pub nodes: Fact<Nodes>,
}

/// The names of the facts in `notChecked`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Map,
    Rbac,
    AccessEntries,
    Iam,
    Nodes,
}

impl Topic {
    /// What `notChecked` says, as one line.
    pub fn sentence(topics: &BTreeSet<Self>) -> Option<String> {
        let words = topics.iter().map(|topic| match topic {
            Self::Map => "the whole of aws-auth",
            Self::Rbac => "the cluster's RBAC",
            Self::AccessEntries => "the access entries in EKS",
            Self::Iam => "the roles in IAM",
            Self::Nodes => "which nodes use a role",
        });
        (!topics.is_empty()).then(|| format!("Not checked: {}.", words.collect::<Vec<_>>().join(", ")))
    }
}

impl Facts {
    pub fn with_map(&self, document: Option<Document>) -> Self {
        Self { map: Fact::whole(Map::of(document)), ..self.clone() }
    }

    /// These facts before and after a write to the map.
    pub fn around_write(&self, old: Option<Document>, new: Option<Document>) -> [Self; 2] {
        self.around_write_after(&RecentReadings::default(), old, new)
    }

    /// The same, and sooner if `recent` has read the old map.
    pub fn around_write_after(
        &self,
        recent: &RecentReadings,
        old: Option<Document>,
        new: Option<Document>,
    ) -> [Self; 2] {
        let (before, after) = recent.before_and_after(old.as_ref(), new.as_ref());
        [(old, before), (new, after)]
            .map(|(document, grants)| Self { map: Fact::whole(Map { document, grants }), ..self.clone() })
    }

    pub fn document(&self) -> Option<&Document> {
        self.map.seen()?.document.as_ref()
    }

    /// The entries that were seen. Whether there are no others is for `map` to say.
    pub fn mapped(&self) -> &AuthMap {
        static NONE_SEEN: LazyLock<AuthMap> = LazyLock::new(AuthMap::default);
        self.map.seen().map_or_else(|| &*NONE_SEEN, |map| &map.grants)
    }

    pub fn has_same_map_and_rbac(&self, other: &Self) -> bool {
        self.map.is(&other.map) && self.rbac.is(&other.rbac)
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.eks.seen()?.cluster.as_ref()
    }

    pub fn mode(&self) -> Option<AuthMode> {
        self.cluster()?.mode
    }

    /// False only where it is known that EKS no longer reads the map.
    pub fn map_may_count(&self) -> bool {
        self.mode() != Some(AuthMode::Api)
    }

    /// Every fact that is not wholly known and may bear on access.
    pub fn not_checked(&self) -> BTreeSet<Topic> {
        let topics = [
            (Topic::Map, self.map.is_whole() || !self.map_may_count()),
            (Topic::Rbac, self.rbac.is_whole()),
            (Topic::AccessEntries, self.eks.is_whole() || self.mode() == Some(AuthMode::ConfigMap)),
            (Topic::Iam, self.iam.is_whole()),
            (Topic::Nodes, self.nodes.is_whole() && !self.eks.seen().is_some_and(|eks| eks.lacks_compute)),
        ];
        topics.into_iter().filter(|(_, is_settled)| !is_settled).map(|(topic, _)| topic).collect()
    }
}
