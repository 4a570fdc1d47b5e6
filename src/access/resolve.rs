//! Who gets in, and as what. Every verdict, report and repair rests on [`Access::resolve`].

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use super::arn::{IamArn, may_be_role};
use super::eks::{ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry, AuthMode, Eks};
use super::facts::{Facts, Topic};
use super::iam::Life;
use super::node_kind::{EntryType, NodeKind};
use super::nodes::Nodes;
use super::principal::{AuthSource, Ground, Level, Obstacle, Principal};
use crate::aws_auth::node::{FARGATE_PROXY, INSTANCE_TEMPLATE, MASTERS, NODES, WINDOWS_PROXY};
use crate::aws_auth::{AuthMap, Entry, Key, PrincipalKey};

/// What the operator states, since no source can show it.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub admin_groups: Vec<String>,
    pub creators: Vec<IamArn>,
}

/// One state of a cluster. It resolves a principal when asked, so a write costs only what it changes.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub facts: &'a Facts,
    pub declared: &'a Declared,
}

impl<'a> Access<'a> {
    pub fn resolve(self, key: &PrincipalKey) -> Principal<'a> {
        let facts = self.facts;
        let map = Some(facts.mapped()).filter(|_| facts.map_may_count());
        let mapped = map.and_then(|map| map.get(key));
        let way = (self.entry_of(key).map(AuthSource::Entry))
            .or(mapped.map(AuthSource::Map))
            .or_else(|| self.matcher_of(map?, key).map(AuthSource::Matcher))
            .or_else(|| {
                (self.creator(key).is_some()
                    && facts.mode().is_none_or(|mode| mode == AuthMode::ConfigMap))
                .then_some(AuthSource::Creator)
            })
            .or_else(|| self.is_account_mapped(key).then_some(AuthSource::Account))
            .unwrap_or(AuthSource::Nothing);
        let mut principal = self.through(key, way, mapped);
        if !matches!(way, AuthSource::Entry(_)) {
            let is_map_seen = mapped.is_some()
                || map.is_none()
                || facts.knows(if may_be_role(key) {
                    Key::Roles
                } else {
                    Key::Users
                });
            let doubts = [
                (Topic::AccessEntries, facts.may_have_unseen_entries()),
                (Topic::Map, !is_map_seen),
            ];
            for (topic, _) in doubts.into_iter().filter(|(_, is_unseen)| {
                *is_unseen && principal.obstacle != Some(Obstacle::NotInIam)
            }) {
                principal.unseen.insert(topic);
                principal.gets_in = principal.gets_in.filter(|_| principal.obstacle.is_some());
            }
        }
        principal
    }

    /// As it would be if this entry of the map decided for it.
    pub fn supposing(self, entry: &'a Entry) -> Principal<'a> {
        self.through(&entry.principal, AuthSource::Map(entry), Some(entry))
    }

    /// As it would be with the map's entry for it, or with nothing.
    pub fn by_map_alone(self, key: &PrincipalKey) -> Principal<'a> {
        self.facts.mapped().get(key).map_or_else(
            || self.through(key, AuthSource::Nothing, None),
            |entry| self.supposing(entry),
        )
    }

    /// Whoever any fact names, in the map's order first.
    pub fn everyone(self) -> impl Iterator<Item = Principal<'a>> {
        let mapped = self.facts.mapped().principals().map(|(key, _)| key.clone());
        mapped
            .chain(self.unmapped_keys())
            .map(move |key| self.resolve(&key))
    }

    /// Every username and group that anyone has, by the map or by an entry, each with whether it is a user.
    pub fn known_subjects(self) -> HashSet<(String, bool)> {
        let mapped = self
            .facts
            .mapped()
            .principals()
            .map(|(_, entry)| self.supposing(entry));
        mapped
            .chain(self.everyone())
            .flat_map(|own| own.subjects().collect::<Vec<_>>())
            .collect()
    }

    /// Those who may be admins, less a matcher whose roles are known and speak for themselves.
    pub fn possible_admins(self) -> impl Iterator<Item = Principal<'a>> {
        self.everyone().filter(move |own| {
            (own.is_admin() || own.may_be_admin())
                && !(own.key.is_matcher() && self.facts.iam.has(&own.key).is_some())
        })
    }

    /// Whether someone that no fact names may get in as an admin.
    pub fn may_hide_an_admin(self) -> bool {
        let facts = self.facts;
        facts.may_have_unseen_entries()
            || (facts.map_may_count() && !facts.map.is_whole())
            || facts
                .accepted_entries(None)
                .any(|entry| !entry.has_node_type())
    }

    /// Whether the cluster's creator is an admin that nothing names.
    pub fn may_have_unnamed_creator(self) -> bool {
        self.facts.mode() == Some(AuthMode::ConfigMap)
            && self.has_creator()
            && self.creators().next().is_none()
    }

    pub(super) fn unmapped_keys(self) -> impl Iterator<Item = PrincipalKey> {
        let (facts, mut seen) = (self.facts, HashSet::new());
        let matched = facts.iam.seen().into_iter().flat_map(|iam| {
            let matchers = facts
                .mapped()
                .principals()
                .filter(|(key, _)| key.is_matcher());
            matchers
                .flat_map(|(key, _)| iam.matched_by(key))
                .map(|role| &role.arn)
        });
        let named = self
            .creators()
            .chain(facts.compute().filter_map(|compute| compute.role.as_ref()))
            .chain(matched);
        let with_entries = facts.eks.seen().into_iter().flat_map(Eks::keys);
        let running = facts.nodes.seen().into_iter().flat_map(Nodes::roles);
        let all = with_entries
            .chain(running)
            .cloned()
            .chain(named.map(IamArn::key));
        all.filter(move |key| facts.mapped().get(key).is_none() && seen.insert(key.clone()))
    }

    /// Where IAM does not say which of two paths is the role's, the later entry is the likelier.
    fn entry_of(self, key: &PrincipalKey) -> Option<&'a AccessEntry> {
        let entries = self
            .facts
            .accepted_entries(Some(key))
            .filter(|entry| !self.facts.is_for_an_earlier_path(entry));
        entries.max_by_key(|entry| (entry.is_being_made(), entry.created))
    }

    /// Only for a role that IAM shows, so a webhook never takes a matcher for a role's own entry.
    fn matcher_of(self, map: &'a AuthMap, key: &PrincipalKey) -> Option<&'a Entry> {
        self.facts
            .identity(key)
            .filter(|_| key.name().starts_with("awsreservedsso_"))?;
        map.principals()
            .filter(|(matcher, _)| matcher.matches(key))
            .map(|(_, entry)| entry)
            .last()
    }

    fn is_account_mapped(self, key: &PrincipalKey) -> bool {
        self.facts.map_may_count()
            && key
                .account()
                .is_some_and(|account| self.facts.mapped().accounts.contains(account))
    }

    fn has_creator(self) -> bool {
        self.facts
            .cluster()
            .is_none_or(|cluster| cluster.creator_is_admin != Some(false))
    }

    /// Those who are named as such, and a caller in `system:masters` that the map does not explain.
    pub fn creators(self) -> impl Iterator<Item = &'a IamArn> {
        let witness = self
            .facts
            .witness
            .iter()
            .filter(|witness| witness.is_unexplained_master);
        self.declared
            .creators
            .iter()
            .chain(witness.map(|witness| &witness.arn))
            .filter(move |_| self.has_creator())
    }

    pub fn creator(self, key: &PrincipalKey) -> Option<&'a IamArn> {
        self.creators().find(|creator| creator.key() == *key)
    }

    fn through(
        self,
        key: &PrincipalKey,
        way: AuthSource<'a>,
        mapped: Option<&'a Entry>,
    ) -> Principal<'a> {
        static CREATORS_GROUPS: LazyLock<[String; 1]> = LazyLock::new(|| [MASTERS.to_owned()]);
        let facts = self.facts;
        let in_iam = || facts.identity(key).map(|identity| identity.arn.as_str());
        let (spelling, username, groups) = match way {
            AuthSource::Entry(entry) => (
                entry.principal.as_ref().map(IamArn::as_str),
                username_of(entry),
                entry.groups.as_deref(),
            ),
            AuthSource::Map(entry) => (
                Some(entry.arn.as_str()),
                Some(entry.username.as_str().into()),
                Some(&entry.groups[..]),
            ),
            AuthSource::Matcher(entry) => (
                in_iam(),
                Some(entry.username.as_str().into()),
                Some(&entry.groups[..]),
            ),
            AuthSource::Creator => (
                self.creator(key).map(IamArn::as_str),
                Some("kubernetes-admin".into()),
                Some(&CREATORS_GROUPS[..]),
            ),
            AuthSource::Account => (
                in_iam(),
                Some(
                    IamArn::new(in_iam().unwrap_or(key.as_str()))
                        .as_mapped()
                        .as_str()
                        .to_owned()
                        .into(),
                ),
                Some(&[][..]),
            ),
            AuthSource::Nothing => (in_iam(), Some("".into()), Some(&[][..])),
        };
        let mut principal = Principal {
            key: key.clone(),
            spelling,
            way,
            mapped,
            username,
            groups,
            policies: Vec::new(),
            obstacle: None,
            gets_in: None,
            admin: Level::No,
            grounds: Vec::new(),
            node: Level::No,
            is_used: false,
            nodes: Vec::new(),
            unseen: BTreeSet::new(),
            facts,
        };
        if let Some((entry, eks)) = principal.entry().zip(facts.eks.seen()) {
            principal.policies.extend(
                eks.associations_of(Some(key))
                    .iter()
                    .filter(|policy| entry.is_for(policy.principal.as_ref())),
            );
        }
        let running = facts.nodes.seen().and_then(|nodes| nodes.users(key));
        let mut used_by: BTreeSet<NodeKind> = facts
            .compute()
            .filter(|compute| compute.runs_as(key))
            .map(|compute| compute.kind)
            .collect();
        used_by.extend(running.into_iter().flat_map(|users| &users.kinds));
        principal.is_used = running.is_some() || !used_by.is_empty();
        let has_instances = principal.is_used
            && (used_by.is_empty() || used_by.iter().any(|kind| kind.is_instance()));

        self.decide_login(&mut principal, has_instances);
        principal.decide_node(used_by);
        principal.apply_trust_policy();
        self.decide_admin(&mut principal, has_instances);
        principal
    }

    fn decide_login(self, principal: &mut Principal<'a>, has_instances: bool) {
        let (facts, key) = (self.facts, &principal.key);
        let is_witness = facts
            .witness
            .as_ref()
            .is_some_and(|witness| witness.key == *key);
        let exists = facts.iam.has(key).or(is_witness.then_some(true));
        let sees_nodes =
            facts.nodes.is_whole() && !facts.eks.seen().is_some_and(|eks| eks.lacks_compute);
        let needs_instances = principal.is_for_instances() && !has_instances;
        // A node role may have no node right now.
        let may_get_instances =
            may_be_role(key) && !principal.is_used && principal.is_named_a_node();
        let may_have_instances = needs_instances && may_be_role(key) && !sees_nodes;
        principal.obstacle = match principal.entry() {
            _ if exists == Some(false) => Some(Obstacle::NotInIam),
            Some(entry) if self.is_older_than_principal(entry, key) => Some(Obstacle::EntryIsOlder),
            _ => (needs_instances && !may_get_instances && !may_have_instances)
                .then_some(Obstacle::OnlyForInstances),
        };
        if principal.obstacle.is_some() || matches!(principal.way, AuthSource::Nothing) {
            return principal.gets_in = Some(false);
        }
        let is_unread = principal
            .entry()
            .is_some_and(|entry| entry.entry_type.is_none());
        let doubts = [
            (Topic::Iam, exists.is_none()),
            (Topic::AccessEntries, is_unread),
            (Topic::Nodes, may_have_instances),
        ];
        principal.unseen.extend(
            doubts
                .into_iter()
                .filter_map(|(topic, is_unseen)| is_unseen.then_some(topic)),
        );
        let is_sure = exists.is_some() && !is_unread && (!may_have_instances || may_get_instances);
        principal.gets_in =
            (is_sure && !matches!(principal.way, AuthSource::Matcher(_))).then_some(true);
    }

    /// An entry is tied to its principal's unique ID, so one that is younger is another principal.
    fn is_older_than_principal(self, entry: &AccessEntry, key: &PrincipalKey) -> bool {
        let is_own_account = || {
            self.facts
                .cluster()
                .and_then(|cluster| cluster.account.as_deref())
                .is_none_or(|own| key.account() == Some(own))
        };
        !entry.is_being_made()
            && match self.facts.identity(key) {
                // IAM gives whole seconds.
                Some(identity) => {
                    identity.life == Life::Recreated
                        || identity
                            .created
                            .zip(entry.created)
                            .is_some_and(|(own, entry)| own.as_second() > entry.as_second())
                }
                None => {
                    self.facts.iam.seen().is_some_and(|iam| iam.is_coming(key)) && is_own_account()
                }
            }
    }

    fn decide_admin(self, principal: &mut Principal<'a>, has_instances: bool) {
        let bound = self.facts.rbac.seen().map(|rbac| &rbac.admins);
        // Any other template renders to a name that the binding does not cover.
        let binding = |name: &str, is_user: bool| {
            let subjects = bound.map(|bound| if is_user { &bound.users } else { &bound.groups })?;
            let (subject, binding) = subjects
                .get_key_value(&*principal.filled(name))
                .filter(|(subject, _)| !subject.contains("{{"))?;
            Some(Ground::Binding {
                subject,
                is_user,
                binding,
            })
        };
        let by_group =
            principal
                .groups
                .into_iter()
                .flatten()
                .filter_map(|group| match group.as_str() {
                    MASTERS => Some(Ground::Group(group)),
                    _ => binding(group, false).or_else(|| {
                        self.declared
                            .admin_groups
                            .contains(group)
                            .then_some(Ground::Group(group))
                    }),
                });
        let has_policy = principal.has_policy(ADMIN_POLICY);
        let by_name = by_group.chain(
            principal
                .username
                .as_deref()
                .and_then(|name| binding(name, true)),
        );
        let grounds: Vec<Ground> = (has_policy == Some(true))
            .then_some(Ground::Policy)
            .into_iter()
            .chain(by_name)
            .collect();

        // The creator is probably looked up only where the map has no answer, and mapAccounts is one.
        let is_spoilt = principal.obstacle.is_some()
            || (principal.is_for_instances() && !has_instances)
            || (matches!(principal.way, AuthSource::Creator)
                && self.is_account_mapped(&principal.key));
        let may_become_one = principal.gets_in != Some(false) && !principal.node.is_granted();
        let doubts = [
            (
                Topic::AccessEntries,
                has_policy.is_none() || principal.groups.is_none(),
            ),
            (Topic::Rbac, !self.facts.rbac.is_whole()),
        ];
        principal.admin = if !grounds.is_empty() {
            if is_spoilt {
                Level::GrantedNotWorking
            } else {
                Level::Working
            }
        } else if may_become_one && doubts.iter().any(|(_, is_unseen)| *is_unseen) {
            principal.unseen.extend(
                doubts
                    .into_iter()
                    .filter_map(|(topic, is_unseen)| is_unseen.then_some(topic)),
            );
            Level::Maybe
        } else {
            Level::No
        };
        principal.grounds = grounds;
    }
}

impl Principal<'_> {
    fn is_named_a_node(&self) -> bool {
        let is_in_group = || self.groups.into_iter().flatten().any(|own| own == NODES);
        self.entry()
            .map_or_else(is_in_group, AccessEntry::has_node_type)
    }

    pub(super) fn is_for_instances(&self) -> bool {
        match self.way {
            AuthSource::Map(entry) | AuthSource::Matcher(entry) => entry.is_for_instances(),
            AuthSource::Entry(entry) => matches!(
                entry.entry_type,
                Some(EntryType::Linux | EntryType::Windows)
            ),
            AuthSource::Account | AuthSource::Creator | AuthSource::Nothing => false,
        }
    }

    fn decide_node(&mut self, mut kinds: BTreeSet<NodeKind>) {
        if kinds.is_empty() {
            let by_entry = self.entry().and_then(|entry| self.kind_of_entry(entry));
            let is_vague = |kind: &NodeKind| {
                *kind == NodeKind::SessionNamed
                    && by_entry.is_some_and(|own| !own.has_private_dns_name())
            };
            kinds.extend(
                self.mapped
                    .and_then(kind_in_map)
                    .filter(|kind| !is_vague(kind))
                    .or(by_entry),
            );
        }
        self.nodes = kinds
            .into_iter()
            .map(|kind| (kind, self.lets_in(kind)))
            .collect();

        self.node = match self.entry() {
            Some(entry) if entry.entry_type.is_none() => Level::Maybe,
            _ if !self.is_named_a_node() => Level::No,
            _ if self.nodes.iter().all(|(_, gets_in)| *gets_in == Some(true)) => Level::Working,
            _ => Level::GrantedNotWorking,
        };
    }

    fn apply_trust_policy(&mut self) {
        let Some(trust) = self.facts.trust(&self.key) else {
            return;
        };
        if self.is_void() {
            return;
        }
        let is_trusted = |(kind, _): &(NodeKind, _)| trust.policy.trusts_service_of(*kind);
        if trust.policy.trusts_nobody() {
            self.obstacle = Some(Obstacle::TrustsNobody);
        } else if self.is_named_a_node() && !self.nodes.iter().any(is_trusted) {
            self.obstacle = Some(Obstacle::ServiceNotTrusted);
        } else {
            return;
        }
        self.gets_in = Some(false);
        if self.node.is_granted() {
            self.node = Level::GrantedNotWorking;
        }
    }

    fn kind_of_entry(&self, entry: &AccessEntry) -> Option<NodeKind> {
        Some(match entry.entry_type.as_ref()? {
            EntryType::Linux => NodeKind::Linux,
            EntryType::Windows => NodeKind::Windows,
            EntryType::Fargate => NodeKind::Fargate,
            EntryType::Hybrid => NodeKind::Hybrid,
            EntryType::HyperPod => NodeKind::HyperPod,
            EntryType::Ec2 if self.has_policy(AUTO_NODE_POLICY) == Some(true) => NodeKind::AutoMode,
            EntryType::Ec2 => NodeKind::InstanceId,
            EntryType::Standard | EntryType::Other(_) => return None,
        })
    }

    /// Whether nodes of this kind get in as it. `None` where that is not known.
    pub fn lets_in(&self, kind: NodeKind) -> Option<bool> {
        let trust = self.facts.trust(&self.key);
        match self.way {
            _ if self.is_void() => Some(false),
            _ if trust.is_some_and(|trust| !trust.policy.trusts_service_of(kind)) => Some(false),
            AuthSource::Map(entry) => Some(
                entry.is_in(NODES)
                    && entry.has_working_node_username()
                    && entry.username.contains(INSTANCE_TEMPLATE) == kind.has_private_dns_name()
                    && match kind {
                        NodeKind::Windows => entry.is_in(WINDOWS_PROXY),
                        NodeKind::Fargate => entry.is_in(FARGATE_PROXY),
                        _ => kind != NodeKind::AutoMode,
                    },
            ),
            AuthSource::Entry(entry) => {
                let own = entry.entry_type.as_ref()?;
                let names_by_session =
                    own.is_node() && !matches!(own, EntryType::Linux | EntryType::Windows);
                match kind {
                    NodeKind::AutoMode if *own == EntryType::Ec2 => {
                        self.has_policy(AUTO_NODE_POLICY)
                    }
                    NodeKind::Linux => Some(matches!(own, EntryType::Linux | EntryType::Windows)),
                    NodeKind::SessionNamed => Some(names_by_session),
                    _ if *own == kind.entry_type() => Some(true),
                    // The username would fit, but AWS documents only the entry of their own kind.
                    NodeKind::Hybrid | NodeKind::InstanceId | NodeKind::HyperPod
                        if names_by_session =>
                    {
                        None
                    }
                    _ => Some(false),
                }
            }
            _ => Some(false),
        }
    }
}

/// The username says more than the groups: many Karpenter roles carry `system:node-proxier`.
fn kind_in_map(entry: &Entry) -> Option<NodeKind> {
    let is_by_session =
        entry.has_working_node_username() && !entry.username.contains(INSTANCE_TEMPLATE);
    entry.is_in(NODES).then(|| match is_by_session {
        false if entry.is_in(WINDOWS_PROXY) => NodeKind::Windows,
        false => NodeKind::Linux,
        true if entry.is_in(FARGATE_PROXY) => NodeKind::Fargate,
        true if entry.is_in("sagemaker:hyperpod") => NodeKind::HyperPod,
        true => NodeKind::SessionNamed,
    })
}

/// EKS names a principal by its ARN, unless it is told otherwise.
fn username_of(entry: &AccessEntry) -> Option<Cow<'_, str>> {
    let (username, arn) = (entry.username.as_deref()?, entry.principal.as_ref()?);
    Some(match arn.as_mapped().as_str().split_once(":role/") {
        _ if !username.is_empty() || entry.has_node_type() => username.into(),
        Some((head, name)) => format!(
            "{}:assumed-role/{name}/{{{{SessionName}}}}",
            head.replacen(":iam:", ":sts:", 1)
        )
        .into(),
        None => arn.as_str().into(),
    })
}
