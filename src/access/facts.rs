//! Everything that decides who gets in to one cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde::Serialize;

use super::arn::IamArn;
use super::before_after::BeforeAfter;
use super::eks::{AccessEntry, AuthMode, Cluster, Compute, Eks};
use super::fact::Fact;
use super::iam::{Iam, Identity, Life, RoleTrust};
use super::nodes::Nodes;
use super::rbac::Rbac;
use crate::aws_auth::node::MASTERS;
use crate::aws_auth::{AuthMap, Document, Key, PrincipalKey, RecentReadings};

/// aws-auth: its text, and what that grants.
#[derive(Default)]
pub struct Map {
    /// `None` if it does not exist.
    pub document: Option<Document>,
    pub grants: AuthMap,
}

impl Map {
    pub fn of(document: Option<Document>) -> Self {
        Self {
            grants: AuthMap::of(document.as_ref()),
            document,
        }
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
    pub witness: Option<ProvenCaller>,
    /// Those who have lost their access under an approval with no end, and have got it back since.
    /// Only the history knows them.
    pub used_up_approvals: Arc<BTreeSet<PrincipalKey>>,
}

/// A caller whom the cluster has let in.
#[derive(Clone)]
pub struct ProvenCaller {
    pub arn: IamArn,
    pub key: PrincipalKey,
    /// It is in `system:masters`, and no entry in the map says so.
    pub is_unexplained_master: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub username: String,
    pub groups: Vec<String>,
    /// `userInfo.extra.canonicalArn`
    pub arn: Option<String>,
    /// `userInfo.extra.sessionName`
    pub session: Option<String>,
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
    pub const ALL: [Self; 5] = [
        Self::Map,
        Self::Rbac,
        Self::AccessEntries,
        Self::Iam,
        Self::Nodes,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Map => "map",
            Self::Rbac => "rbac",
            Self::AccessEntries => "access_entries",
            Self::Iam => "iam",
            Self::Nodes => "nodes",
        }
    }
}

impl Facts {
    pub fn with_map(&self, document: Option<Document>) -> Self {
        Self {
            map: Fact::whole(Map::of(document)),
            ..self.clone()
        }
    }

    /// These facts before and after a write to the map.
    pub fn around_write(&self, old: Option<Document>, new: Option<Document>) -> BeforeAfter {
        self.around_write_after(&RecentReadings::default(), old, new)
    }

    /// The same, and sooner if `recent` has read the old map.
    pub fn around_write_after(
        &self,
        recent: &RecentReadings,
        old: Option<Document>,
        new: Option<Document>,
    ) -> BeforeAfter {
        let (before, after) = recent.before_and_after(old.as_ref(), new.as_ref());
        BeforeAfter::new((old, before), (new, after)).map(|(document, grants)| Self {
            map: Fact::whole(Map { document, grants }),
            ..self.clone()
        })
    }

    pub fn seen_by(self, caller: &Caller) -> Self {
        let witness = caller.arn.as_deref().map(IamArn::new).map(|arn| {
            let (key, is_master) = (
                arn.key(),
                caller.groups.iter().any(|group| group == MASTERS),
            );
            ProvenCaller {
                is_unexplained_master: is_master
                    && self.map.is_whole()
                    && self.mapped().get(&key).is_none(),
                arn,
                key,
            }
        });
        Self {
            witness: witness.or(self.witness),
            ..self
        }
    }

    /// What a webhook can know.
    pub fn without_aws(&self) -> Self {
        Self {
            eks: Fact::Unknown,
            iam: Fact::Unknown,
            ..self.clone()
        }
    }

    /// Whether this key's entries were all seen.
    pub fn knows(&self, key: Key) -> bool {
        self.map.is_whole() || self.document().is_some_and(|map| map.text(key).is_some())
    }

    pub fn compute(&self) -> impl Iterator<Item = &Compute> {
        self.eks.seen().into_iter().flat_map(|eks| &eks.compute)
    }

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

    /// The entries that were seen. Whether there are no others is for `map` to say.
    pub fn mapped(&self) -> &AuthMap {
        static NONE_SEEN: LazyLock<AuthMap> = LazyLock::new(AuthMap::default);
        self.map
            .seen()
            .map_or_else(|| &*NONE_SEEN, |map| &map.grants)
    }

    pub fn has_same_rbac(&self, other: &Self) -> bool {
        self.rbac.is(&other.rbac)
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

    /// Everyone whom the map, an access entry, managed compute or a running node names.
    pub fn named_principals(&self) -> impl Iterator<Item = IamArn> {
        let map = self.mapped();
        let mapped = map
            .principals()
            .map(|(_, entry)| entry)
            .chain(&map.never_matching)
            .map(|entry| IamArn::new(&entry.arn));
        let in_eks = self.eks.seen().into_iter().flat_map(|eks| {
            let roles = eks.compute.iter().map(|compute| &compute.role);
            eks.entries()
                .map(|entry| &entry.principal)
                .chain(roles)
                .flatten()
                .cloned()
        });
        let running = self
            .nodes
            .seen()
            .into_iter()
            .flat_map(|nodes| nodes.roles())
            .map(|role| IamArn::new(role.as_str()));
        mapped.chain(in_eks).chain(running).chain(
            self.witness
                .iter()
                .filter(|own| own.is_unexplained_master)
                .map(|own| own.arn.clone()),
        )
    }

    /// Every fact that is not wholly known and may bear on access.
    pub fn not_checked(&self) -> BTreeSet<Topic> {
        let topics = [
            (Topic::Map, self.map.is_whole() || !self.map_may_count()),
            (Topic::Rbac, self.rbac.is_whole()),
            (
                Topic::AccessEntries,
                self.eks.is_whole() || self.mode() == Some(AuthMode::ConfigMap),
            ),
            (Topic::Iam, self.iam.is_whole()),
            (
                Topic::Nodes,
                self.nodes.is_whole() && !self.eks.seen().is_some_and(|eks| eks.lacks_compute),
            ),
        ];
        topics
            .into_iter()
            .filter(|(_, is_settled)| !is_settled)
            .map(|(topic, _)| topic)
            .collect()
    }
}
