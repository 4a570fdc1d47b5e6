//! Everything that decides who gets in to one cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde::Serialize;
use strum::IntoStaticStr;

use super::arn::IamArn;
use super::eks::{AccessEntry, AuthMode, Cluster, Compute, Eks};
use super::fact::Fact;
use super::iam::{Iam, Identity, Life, RoleTrust};
use super::nodes::Nodes;
use super::rbac::Rbac;
use crate::aws_auth::node::MASTERS;
use crate::aws_auth::{AuthMap, Document, Key, PrincipalKey};

/// The aws-auth ConfigMap, as text and as the entries that the authenticator reads from it.
#[derive(Default)]
pub struct Map {
    /// This is `None` if the ConfigMap does not exist.
    pub document: Option<Document>,
    pub grants: Arc<AuthMap>,
}

impl Map {
    pub fn of(document: Option<Document>) -> Self {
        Self {
            grants: AuthMap::of(document.as_ref()).into(),
            document,
        }
    }

    /// Whether it exists, and the authenticator can read all of it.
    pub fn is_sound(&self) -> bool {
        self.document.is_some() && self.grants.is_readable()
    }
}

/// What is known of one cluster at one moment. Clones are cheap, because they share each fact.
#[derive(Clone, Default)]
pub struct Facts {
    pub map: Fact<Map>,
    pub rbac: Fact<Rbac>,
    pub eks: Fact<Eks>,
    pub iam: Fact<Iam>,
    pub nodes: Fact<Nodes>,
    /// Whoever is calling the cluster, if the API server has told us.
    pub caller: Option<ProvenCaller>,
    /// Those who have lost their access under an approval with no end, and have got it back since.
    /// Only the history knows them.
    pub used_up_approvals: Arc<BTreeSet<PrincipalKey>>,
    /// Those who have lost admin access, where that is neither repaired, approved nor accepted. Only
    /// the history knows them.
    pub lost_admins: Arc<BTreeSet<PrincipalKey>>,
    /// The map as it last was while it existed and could be read. Only a running guard knows it.
    pub last_sound_map: Fact<Map>,
}

/// A caller whom the cluster has let in, which proves that the principal exists.
#[derive(Clone)]
pub struct ProvenCaller {
    pub arn: IamArn,
    pub key: PrincipalKey,
    /// The caller is in `system:masters` and is not in the map. Only the cluster's creator is both.
    pub is_unexplained_master: bool,
}

/// A caller as the API server describes it in `userInfo`.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub username: String,
    pub groups: Vec<String>,
    /// The value of `extra.canonicalArn`.
    pub arn: Option<String>,
    /// The value of `extra.sessionName`.
    pub session: Option<String>,
}

/// The bodies of facts, by the names under which `notChecked` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Map,
    Rbac,
    AccessEntries,
    Iam,
    Nodes,
}

impl Topic {
    pub const ALL: [Self; 5] = [
        Self::Map,
        Self::Rbac,
        Self::AccessEntries,
        Self::Iam,
        Self::Nodes,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Facts {
    pub fn with_map(&self, document: Option<Document>) -> Self {
        Self {
            map: Fact::whole(Map::of(document)),
            ..self.clone()
        }
    }

    /// Adds what follows from this caller having been let in.
    pub fn seen_by(mut self, caller: &Caller) -> Self {
        let Some(arn) = caller.arn.as_deref().map(IamArn::new) else {
            return self;
        };
        let key = arn.key();
        let is_master = caller.groups.iter().any(|group| group == MASTERS);
        let is_unmapped = self.map.is_whole() && self.mapped().get(&key).is_none();
        self.caller = Some(ProvenCaller {
            arn,
            key,
            is_unexplained_master: is_master && is_unmapped,
        });
        self
    }

    /// The caller, if its groups show that it is the cluster's creator.
    pub(super) fn creator_by_call(&self) -> Option<&IamArn> {
        match &self.caller {
            Some(caller) if caller.is_unexplained_master => Some(&caller.arn),
            _ => None,
        }
    }

    /// Leaves only what the webhook can know.
    pub fn without_aws(&self) -> Self {
        Self {
            eks: Fact::Unknown,
            iam: Fact::Unknown,
            ..self.clone()
        }
    }

    /// Whether all the entries under this key of the map were seen.
    pub fn knows(&self, key: Key) -> bool {
        self.map.is_whole() || self.document().is_some_and(|map| map.text(key).is_some())
    }

    /// The node groups, Fargate profiles and Auto Mode pools that were seen.
    pub fn compute(&self) -> impl Iterator<Item = &Compute> {
        self.eks.seen().into_iter().flat_map(|eks| &eks.compute)
    }

    pub(super) fn compute_roles(&self) -> impl Iterator<Item = &IamArn> {
        self.compute().filter_map(|compute| compute.role.as_ref())
    }

    /// A node group, Fargate profile or Auto Mode pool that uses this role.
    pub fn compute_with<'a>(&'a self, key: &PrincipalKey) -> Option<&'a Compute> {
        self.compute().find(|compute| compute.runs_as(key))
    }

    pub fn identity(&self, key: &PrincipalKey) -> Option<&Identity> {
        self.iam.seen()?.identities.get(key)
    }

    /// Whether the entry's role has since been made again under another path. Neither the ARN nor
    /// the unique ID in such an entry is the new role's, so the entry belongs to nobody.
    pub fn is_for_an_earlier_path(&self, entry: &AccessEntry) -> bool {
        let Some(arn) = &entry.principal else {
            return false;
        };
        self.identity(&arn.key()).is_some_and(|role| {
            matches!(role.life, Life::Exists | Life::Recreated) && !arn.is(&role.arn)
        })
    }

    /// False only if both accounts are known, and they differ.
    pub fn may_be_in_cluster_account(&self, key: &PrincipalKey) -> bool {
        let of_cluster = self
            .cluster()
            .and_then(|cluster| cluster.account.as_deref());
        match (of_cluster, key.account()) {
            (Some(of_cluster), Some(of_principal)) => of_cluster == of_principal,
            _ => true,
        }
    }

    /// The role's trust policy, if that is known.
    pub fn trust(&self, key: &PrincipalKey) -> Option<&RoleTrust> {
        self.iam.seen()?.trust.get(key)
    }

    pub fn document(&self) -> Option<&Document> {
        self.map.seen()?.document.as_ref()
    }

    /// The entries of the map that were seen. There may be others unless `map` is whole.
    pub fn mapped(&self) -> &AuthMap {
        static NONE_SEEN: LazyLock<AuthMap> = LazyLock::new(AuthMap::default);
        match self.map.seen() {
            Some(map) => &map.grants,
            None => &NONE_SEEN,
        }
    }

    pub fn has_same_rbac(&self, other: &Self) -> bool {
        self.rbac.is_same_as(&other.rbac)
    }

    /// A quick test, which may also be false when the other facts are merely equal.
    pub(super) fn differs_only_in_map(&self, other: &Self) -> bool {
        self.has_same_rbac(other)
            && self.eks.is_same_as(&other.eks)
            && self.iam.is_same_as(&other.iam)
            && self.nodes.is_same_as(&other.nodes)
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

    /// Whether a principal with no entry in sight may have one all the same.
    pub fn may_have_unseen_entries(&self) -> bool {
        self.mode() != Some(AuthMode::ConfigMap)
            && !self.eks.seen().is_some_and(|eks| eks.has_every_entry)
    }

    /// Whether the role of every node, node group and Fargate profile is known.
    pub fn sees_every_node(&self) -> bool {
        self.nodes.is_whole() && !self.eks.seen().is_some_and(|eks| eks.lacks_compute)
    }

    /// Everyone whom the map, an access entry, managed compute or a running node names.
    pub fn named_principals(&self) -> impl Iterator<Item = IamArn> {
        let map = self.mapped();
        let entries = map.principals().map(|(_, entry)| entry);
        let mut named: Vec<IamArn> = entries
            .chain(&map.never_matching)
            .map(|entry| IamArn::new(&entry.arn))
            .collect();
        if let Some(eks) = self.eks.seen() {
            named.extend(eks.entries().filter_map(|entry| entry.principal.clone()));
        }
        named.extend(self.compute_roles().cloned());
        if let Some(nodes) = self.nodes.seen() {
            named.extend(nodes.roles().map(|role| IamArn::new(role.as_str())));
        }
        named.extend(self.creator_by_call().cloned());
        named.into_iter()
    }

    /// The facts that may bear on access, and are not wholly known.
    pub fn not_checked(&self) -> BTreeSet<Topic> {
        let is_unchecked = |topic: &Topic| match topic {
            Topic::Map => !self.map.is_whole() && self.map_may_count(),
            Topic::Rbac => !self.rbac.is_whole(),
            Topic::AccessEntries => {
                !self.eks.is_whole() && self.mode() != Some(AuthMode::ConfigMap)
            }
            Topic::Iam => !self.iam.is_whole(),
            Topic::Nodes => !self.sees_every_node(),
        };
        Topic::ALL.into_iter().filter(is_unchecked).collect()
    }
}
