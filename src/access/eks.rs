//! What the EKS API holds: the authentication mode, access entries and managed compute.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;

use super::iam::IamArn;
use super::{Fact, Facts};
use crate::aws_auth::node::{FARGATE_PROXY, INSTANCE_TEMPLATE, WINDOWS_PROXY};
use crate::aws_auth::{Entry, PrincipalKey};
use crate::text::shown;

const ADMIN_POLICY: &str = "/AmazonEKSClusterAdminPolicy";
/// Marks an entry as `rescue`'s own. A tag would take one more IAM right.
pub const RESCUE_USERNAME_PREFIX: &str = "guard-rescue:";

#[derive(Clone, Default)]
pub struct Eks {
    /// `None` where only some of what belongs to it was seen, or once it is destroyed.
    pub cluster: Option<Cluster>,
    /// Under `None` while the principal is not known.
    entries: BTreeMap<Option<PrincipalKey>, Vec<AccessEntry>>,
    associations: BTreeMap<Option<PrincipalKey>, Vec<Association>>,
    pub compute: Vec<Compute>,
    /// Nobody else has an entry, though what each of these grants may be unknown.
    pub has_every_entry: bool,
    /// EKS was asked for its node groups and Fargate profiles, and did not give them all.
    pub lacks_compute: bool,
}

#[derive(Clone)]
pub struct Cluster {
    pub origin: String,
    pub mode: Option<AuthMode>,
    pub account: Option<String>,
    pub creator_is_admin: Option<bool>,
    pub is_new: bool,
}

/// In the only order that a cluster can go through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AuthMode {
    ConfigMap,
    Both,
    Api,
}

impl AuthMode {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::ConfigMap, Self::Both, Self::Api].into_iter().find(|mode| mode.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "CONFIG_MAP",
            Self::Both => "API_AND_CONFIG_MAP",
            Self::Api => "API",
        }
    }
}

/// Whether EKS has accepted something already, or is yet to be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Stored,
    Updated,
    New,
}

/// `None` in a field means that it is not known.
#[derive(Clone)]
pub struct AccessEntry {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub entry_type: Option<EntryType>,
    pub groups: Option<Vec<String>>,
    /// Empty where EKS is left to choose.
    pub username: Option<String>,
    pub freshness: Freshness,
    pub created: Option<Timestamp>,
}

impl AccessEntry {
    pub fn is_node(&self) -> bool {
        self.entry_type.as_ref().is_some_and(EntryType::is_node)
    }

    pub fn is_rescues(&self) -> bool {
        self.username.as_ref().is_some_and(|name| name.starts_with(RESCUE_USERNAME_PREFIX))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryType {
    Standard,
    Linux,
    Windows,
    Fargate,
    Hybrid,
    HyperPod,
    AutoMode,
    Other(String),
}

impl EntryType {
    pub fn parse(name: &str) -> Self {
        let known =
            [Self::Standard, Self::Linux, Self::Windows, Self::Fargate, Self::Hybrid, Self::HyperPod, Self::AutoMode];
        known.into_iter().find(|known| known.name() == name).unwrap_or_else(|| Self::Other(name.to_owned()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Standard => "STANDARD",
            Self::Linux => "EC2_LINUX",
            Self::Windows => "EC2_WINDOWS",
            Self::Fargate => "FARGATE_LINUX",
            Self::Hybrid => "HYBRID_LINUX",
            Self::HyperPod => "HYPERPOD_LINUX",
            Self::AutoMode => "EC2",
            Self::Other(name) => name,
        }
    }

    pub fn is_node(&self) -> bool {
        !matches!(self, Self::Standard | Self::Other(_))
    }

    /// Whether the nodes that got in by an entry of type `other` get in by this one.
    pub fn serves_nodes_of(&self, other: &Self) -> bool {
        self == other || (self, other) == (&Self::Windows, &Self::Linux)
    }

    /// The types that can stand in for a node's entry in the map, the usual one first.
    pub fn for_node(mapped: &Entry) -> &'static [Self] {
        if mapped.is_in(WINDOWS_PROXY) {
            &[Self::Windows]
        } else if mapped.is_in(FARGATE_PROXY) {
            &[Self::Fargate]
        } else if mapped.has_working_node_username() && !mapped.username.contains(INSTANCE_TEMPLATE) {
            &[Self::Hybrid, Self::AutoMode, Self::Fargate, Self::HyperPod]
        } else if mapped.groups.iter().any(|group| group.starts_with("sagemaker:hyperpod")) {
            &[Self::HyperPod]
        } else {
            &[Self::Linux, Self::Windows]
        }
    }
}

impl fmt::Display for EntryType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(self.name()))
    }
}

/// An access policy on an entry. `None` in a field means that it is not known.
#[derive(Clone)]
pub struct Association {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub policy_arn: Option<String>,
    pub is_cluster_wide: Option<bool>,
    pub namespaces: Vec<String>,
    pub freshness: Freshness,
}

/// It takes its partition from the cluster's.
pub fn admin_policy_arn(partition: &str) -> String {
    format!("arn:{partition}:eks::aws:cluster-access-policy{ADMIN_POLICY}")
}

impl Association {
    /// At whatever scope.
    pub fn is_of_admin_policy(&self) -> bool {
        self.policy_arn.as_ref().is_some_and(|arn| arn.ends_with(ADMIN_POLICY))
    }

    fn may_make_admin(&self) -> bool {
        (self.policy_arn.is_none() || self.is_of_admin_policy()) && self.is_cluster_wide != Some(false)
    }

    pub fn makes_admin(&self) -> bool {
        self.may_make_admin() && self.policy_arn.is_some() && self.is_cluster_wide.is_some()
    }
}

/// EKS itself lets the role of each of these in, and takes that back with the last one.
#[derive(Clone)]
pub struct Compute {
    pub origin: String,
    pub kind: ComputeKind,
    pub role: Option<IamArn>,
    pub is_windows: bool,
}

impl Compute {
    pub fn entry_type(&self) -> EntryType {
        match self.kind {
            ComputeKind::FargateProfile => EntryType::Fargate,
            ComputeKind::NodeGroup if self.is_windows => EntryType::Windows,
            ComputeKind::NodeGroup => EntryType::Linux,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ComputeKind {
    NodeGroup,
    FargateProfile,
}

impl Eks {
    pub fn add_entry(&mut self, entry: AccessEntry) {
        self.entries.entry(entry.principal.as_ref().map(IamArn::key)).or_default().push(entry);
    }

    pub fn add_association(&mut self, association: Association) {
        self.associations.entry(association.principal.as_ref().map(IamArn::key)).or_default().push(association);
    }

    pub fn entries(&self) -> impl Iterator<Item = &AccessEntry> {
        self.entries.values().flatten()
    }

    pub fn associations(&self) -> impl Iterator<Item = &Association> {
        self.associations.values().flatten()
    }

    /// With `None`, those whose principal is not known.
    pub fn entries_of(&self, key: Option<&PrincipalKey>) -> &[AccessEntry] {
        self.entries.get(&key.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn associations_of(&self, key: Option<&PrincipalKey>) -> &[Association] {
        self.associations.get(&key.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn has_admin_policy(&self, key: &PrincipalKey) -> bool {
        self.associations_of(Some(key)).iter().any(Association::makes_admin)
    }

    pub fn may_have_admin_policy(&self, key: Option<&PrincipalKey>) -> bool {
        self.associations_of(key).iter().chain(self.associations_of(None)).any(Association::may_make_admin)
    }

    pub fn compute_with(&self, key: &PrincipalKey) -> Option<&Compute> {
        self.compute.iter().find(|compute| compute.role.as_ref().is_some_and(|role| role.key() == *key))
    }
}

impl Fact<Eks> {
    /// What EKS holds, before and after a change that knows only its own share of that.
    pub fn around(&self, [before, after]: [Self; 2]) -> [Self; 2] {
        let Some(live) = self.seen() else { return [before, after] };
        let Some((owned, planned)) = before.seen().zip(after.seen()) else { return [self.clone(), self.clone()] };
        if owned.cluster.is_some() && planned.cluster.is_none()
            || planned.cluster.as_ref().is_some_and(|new| new.is_new)
        {
            return [before, after];
        }
        let with = |share: &Eks| {
            let mut eks = live.clone();
            eks.entries.retain(|key, _| key.is_none() || !owned.entries.contains_key(key));
            for (key, associations) in &mut eks.associations {
                let own = owned.associations_of(key.as_ref());
                // They go with their entry.
                let is_entry_kept = !owned.entries.contains_key(key)
                    || share.entries_of(key.as_ref()).iter().any(|entry| entry.freshness != Freshness::New);
                associations.retain(|live| is_entry_kept && own.iter().all(|own| own.policy_arn != live.policy_arn));
            }
            for own in &owned.compute {
                let role = |compute: &Compute| (compute.entry_type(), compute.role.as_ref().map(IamArn::key));
                let same = eks.compute.iter().position(|live| role(live) == role(own));
                same.map(|index| eks.compute.remove(index));
            }
            for entry in share.entries() {
                let stored = live.entries_of(entry.principal.as_ref().map(IamArn::key).as_ref()).first();
                let created = stored.filter(|_| entry.freshness != Freshness::New).and_then(|stored| stored.created);
                eks.add_entry(AccessEntry { created, ..entry.clone() });
            }
            share.associations().for_each(|association| eks.add_association(association.clone()));
            eks.compute.extend(share.compute.iter().cloned());
            eks.cluster = share.cluster.clone().filter(|cluster| cluster.mode.is_some()).or(eks.cluster);
            Self::new(eks, self.is_whole())
        };
        [with(owned), with(planned)]
    }
}

impl Facts {
    /// Whether a principal with no entry in sight may have one all the same.
    pub fn may_have_unseen_entries(&self) -> bool {
        self.mode() != Some(AuthMode::ConfigMap) && !self.eks.seen().is_some_and(|eks| eks.has_every_entry)
    }

    /// An entry is tied to its principal's unique ID, so one that is younger is another principal.
    pub fn has_outlived_its_principal(&self, entry: &AccessEntry) -> bool {
        let identity =
            self.iam.seen().zip(entry.principal.as_ref()).and_then(|(iam, arn)| iam.identities.get(&arn.key()));
        // IAM gives whole seconds.
        let times = identity.and_then(|identity| identity.created).zip(entry.created);
        times.is_some_and(|(principal, entry)| principal.as_second() > entry.as_second())
    }

    /// Everyone whom the map, an access entry, managed compute or a running node names.
    pub fn named_principals(&self) -> impl Iterator<Item = IamArn> {
        let map = self.mapped();
        let mapped =
            map.principals().map(|(_, entry)| entry).chain(&map.never_matching).map(|entry| IamArn::new(&entry.arn));
        let in_eks = self.eks.seen().into_iter().flat_map(|eks| {
            let roles = eks.compute.iter().map(|compute| &compute.role);
            eks.entries().map(|entry| &entry.principal).chain(roles).flatten().cloned()
        });
        let running =
            self.nodes.seen().into_iter().flat_map(|nodes| nodes.roles()).map(|role| IamArn::new(role.as_str()));
        mapped.chain(in_eks).chain(running)
    }

    /// The principal's access entry, unless EKS refuses it.
    pub fn access_entry(&self, key: &PrincipalKey) -> Option<&AccessEntry> {
        self.eks.seen()?.entries_of(Some(key)).iter().find(|entry| self.entry_refusal(entry).is_none())
    }

    pub fn access_entries(&self) -> impl Iterator<Item = (&PrincipalKey, &AccessEntry)> {
        let keys = self.eks.seen().into_iter().flat_map(|eks| eks.entries.keys().flatten());
        keys.filter_map(|key| Some((key, self.access_entry(key)?)))
    }

    /// Those that EKS may accept and whose principal is not known.
    pub fn nameless_access_entries(&self) -> impl Iterator<Item = &AccessEntry> {
        let entries = self.eks.seen().into_iter().flat_map(|eks| eks.entries_of(None));
        entries.filter(|entry| self.entry_refusal(entry).is_none())
    }
}
