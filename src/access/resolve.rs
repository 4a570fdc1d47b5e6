//! Works out whether an IAM principal gets into the cluster, and as what. Every verdict, report
//! and repair rests on [`Access::resolve`], and nothing else decides this.
//!
//! It follows what EKS does when a principal logs in:
//!
//! 1. Pick the one source that speaks for the principal, such as its access entry or its entry in
//!    the aws-auth ConfigMap ("the map"). Sources are never merged.
//! 2. Take the username, the groups and the access policies from that source.
//! 3. Check that the login can succeed at all.
//! 4. See whether the principal's nodes can join.
//! 5. See whether it is a cluster admin.
//!
//! EKS sees everything, but we often see only part of a cluster. The webhook, for one, cannot ask
//! IAM. So an answer may be "not known", and the result lists the facts that were missing.
//!
//! The facts may describe a live cluster, or the cluster as it will be after a planned change such
//! as a Terraform plan. In the second case some roles and entries are yet to be created.
//!
//! Two things are called an entry. `AccessEntry`, `AuthSource::Entry` and `Principal::entry()` mean
//! an EKS access entry. `MapEntry` and `Principal::mapped` mean an item of the map.

use super::arn::{IamArn, may_be_role};
use super::eks::{AccessEntry, AuthMode};
use super::facts::{Facts, Topic};
use super::iam::Life;
use super::permission_set::SSO_ROLE_PREFIX;
use super::principal::{AuthSource, Obstacle, Principal};
use crate::aws_auth::{Entry as MapEntry, Key as MapList, PrincipalKey};

/// What the operator tells us in flags, because no API shows it.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    /// Kubernetes groups whose members count as admins, whatever RBAC shows.
    pub admin_groups: Vec<String>,
    /// The IAM principals that may have created the cluster.
    pub creators: Vec<IamArn>,
}

/// One state of a cluster. Principals are resolved one at a time and only when asked for, so that
/// reviewing a write costs only as much as the write changes.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub facts: &'a Facts,
    pub declared: &'a Declared,
}

impl<'a> Access<'a> {
    /// Says what the principal with this key gets when it logs in. A key is an ARN in lower case,
    /// without a role's path.
    pub fn resolve(self, key: &PrincipalKey) -> Principal<'a> {
        // In API mode, EKS no longer reads the map. If the mode is unknown, we assume that it does.
        let map_entry = if self.facts.map_may_count() {
            self.facts.mapped().get(key)
        } else {
            None
        };
        let source = self.pick_source(key, map_entry);
        let mut principal = self.log_in(key, source, map_entry);
        self.allow_for_unseen_sources(&mut principal);
        principal
    }

    /// Says what a principal would get if this entry of the map were its source.
    pub fn supposing(self, entry: &'a MapEntry) -> Principal<'a> {
        self.log_in(&entry.principal, AuthSource::Map(entry), Some(entry))
    }

    /// Says what a principal would get if its own entry in the map were the only possible source.
    pub fn by_map_alone(self, key: &PrincipalKey) -> Principal<'a> {
        match self.facts.mapped().get(key) {
            Some(entry) => self.supposing(entry),
            None => self.log_in(key, AuthSource::Nothing, None),
        }
    }

    /// Step 1. The first source that knows the principal decides alone. So an access entry hides
    /// the map's entry for the same principal, even if it grants less or does not work.
    fn pick_source(self, key: &PrincipalKey, map_entry: Option<&'a MapEntry>) -> AuthSource<'a> {
        // The mode needs no check here. In CONFIG_MAP mode EKS holds no access entries, and it
        // refuses planned ones, which `access_entry_of` therefore leaves out.
        if let Some(entry) = self.access_entry_of(key) {
            return AuthSource::Entry(entry);
        }
        if let Some(entry) = map_entry {
            return AuthSource::Map(entry);
        }
        if let Some(entry) = self.sso_matcher_of(key) {
            return AuthSource::Matcher(entry);
        }
        // EKS lets the cluster's creator in without any entry, until access entries are turned on.
        // From then on the creator has an ordinary access entry, which can be deleted.
        let has_entries_on = matches!(self.facts.mode(), Some(AuthMode::Both | AuthMode::Api));
        if !has_entries_on && self.creator(key).is_some() {
            return AuthSource::Creator;
        }
        if self.is_in_map_accounts(key) {
            return AuthSource::Account;
        }
        AuthSource::Nothing
    }

    /// Steps 2 to 5, once the source is chosen.
    fn log_in(
        self,
        key: &PrincipalKey,
        source: AuthSource<'a>,
        map_entry: Option<&'a MapEntry>,
    ) -> Principal<'a> {
        // Step 2 is in `identity.rs`.
        let mut principal = self.identify(key, source, map_entry);

        // Step 3 needs to know what runs as the principal, since some logins work only for nodes.
        principal.find_nodes();
        principal.obstacle = self.find_obstacle(&principal);
        self.decide_login(&mut principal);

        // Step 4 is in `node_access.rs`. Each kind of node needs its own username and groups.
        principal.decide_node();

        // Step 5 is in `admin_access.rs`. An admin has AmazonEKSClusterAdminPolicy at cluster scope,
        // is in system:masters or a declared admin group, or is bound to a ClusterRole that allows
        // everything.
        self.decide_admin(&mut principal);
        principal
    }

    /// Step 3, first half. Finds what is known to make the login fail, however sound its source looks.
    fn find_obstacle(self, principal: &Principal) -> Option<Obstacle> {
        let key = &principal.key;
        if self.exists_in_iam(key) == Some(false) {
            return Some(Obstacle::NotInIam);
        }
        if let Some(entry) = principal.entry()
            && self.is_older_than_principal(entry, key)
        {
            return Some(Obstacle::EntryIsOlder);
        }
        if let Some(trust) = self.facts.trust(key) {
            if trust.policy.trusts_nobody() {
                return Some(Obstacle::TrustsNobody);
            }
            let mut kinds = principal.nodes.iter().map(|(kind, _)| *kind);
            if principal.is_mapped_as_node()
                && !kinds.any(|kind| trust.policy.trusts_service_of(kind))
            {
                return Some(Obstacle::ServiceNotTrusted);
            }
        }
        // EKS can fill in {{EC2PrivateDNSName}} only for an EC2 instance, and fails any other login.
        // So a source that uses that template ("is for instances") is an obstacle if no instance is
        // seen to run as the principal, unless it is a node role that has scaled to zero ("idle"),
        // or we could not see every node.
        if principal.is_for_instances()
            && !principal.runs_instances
            && !principal.is_idle_node_role()
            && !self.may_run_unseen_instances(key)
        {
            return Some(Obstacle::OnlyForInstances);
        }
        None
    }

    /// Step 3, second half. Sets `gets_in`, which stays `None` if the login rests on something unseen.
    fn decide_login(self, principal: &mut Principal) {
        if principal.obstacle.is_some() || matches!(principal.source, AuthSource::Nothing) {
            principal.gets_in = Some(false);
            return;
        }

        // The map's `sso:` matchers are an optional feature, which EKS may have switched off. No
        // API shows that, so there is no missing fact to list in `unseen`.
        let mut is_certain = !matches!(principal.source, AuthSource::Matcher(_));
        if self.exists_in_iam(&principal.key).is_none() {
            principal.unseen.insert(Topic::Iam);
            is_certain = false;
        }
        // We may be allowed to list access entries, and not to read them.
        if let Some(entry) = principal.entry()
            && entry.entry_type.is_none()
        {
            principal.unseen.insert(Topic::AccessEntries);
            is_certain = false;
        }
        if principal.is_for_instances()
            && !principal.runs_instances
            && self.may_run_unseen_instances(&principal.key)
        {
            principal.unseen.insert(Topic::Nodes);
            // A node role is taken to work whether or not it has instances at the moment.
            if !principal.is_idle_node_role() {
                is_certain = false;
            }
        }
        principal.gets_in = if is_certain { Some(true) } else { None };
    }

    /// Step 1 chose among the sources that we could see. If one that we could not see would have
    /// come first, then we do not know whether the principal gets in.
    fn allow_for_unseen_sources(self, principal: &mut Principal) {
        // Nothing comes before an access entry, and no source helps a role that nobody can assume.
        if principal.entry().is_some() || principal.is_barred_by_iam() {
            return;
        }
        if self.facts.may_have_unseen_entries() {
            principal.unseen.insert(Topic::AccessEntries);
            principal.gets_in = None;
        }
        let list = if may_be_role(&principal.key) {
            MapList::Roles
        } else {
            MapList::Users
        };
        if principal.mapped.is_none() && self.facts.map_may_count() && !self.facts.knows(list) {
            principal.unseen.insert(Topic::Map);
            principal.gets_in = None;
        }
    }

    /// Finds the access entry among those that EKS stores, and the planned ones that it will accept.
    ///
    /// A key leaves out the role's path, so it can have several entries if the role was deleted and
    /// made again under another path. If IAM does not say which is current, we take a planned entry
    /// before a stored one, and then the newest.
    fn access_entry_of(self, key: &PrincipalKey) -> Option<&'a AccessEntry> {
        self.facts
            .accepted_entries(Some(key))
            .filter(|entry| !self.facts.is_for_an_earlier_path(entry))
            .max_by_key(|entry| (entry.is_being_made(), entry.created))
    }

    /// An `sso:` entry in the map matches every role of one Identity Center permission set. We
    /// apply it only to a role that IAM shows. The webhook cannot ask IAM, so it never takes a
    /// matcher as a replacement for a role's own entry. If several match, we take the last, as we
    /// do when the map lists one ARN twice.
    fn sso_matcher_of(self, key: &PrincipalKey) -> Option<&'a MapEntry> {
        if !self.facts.map_may_count()
            || !key.name().starts_with(SSO_ROLE_PREFIX)
            || self.facts.identity(key).is_none()
        {
            return None;
        }
        let entries = self.facts.mapped().principals();
        let (_, entry) = entries.rev().find(|(matcher, _)| matcher.matches(key))?;
        Some(entry)
    }

    /// The map's `mapAccounts` lets in every principal of an account, with no groups.
    pub(super) fn is_in_map_accounts(self, key: &PrincipalKey) -> bool {
        let accounts = &self.facts.mapped().accounts;
        self.facts.map_may_count() && key.account().is_some_and(|id| accounts.contains(id))
    }

    /// Returns `None` if IAM could not be asked. Whoever is calling the cluster now must exist.
    fn exists_in_iam(self, key: &PrincipalKey) -> Option<bool> {
        let caller = self.facts.caller.as_ref();
        match self.facts.iam.has(key) {
            None if caller.is_some_and(|caller| caller.key == *key) => Some(true),
            answer => answer,
        }
    }

    /// EKS ties an access entry to the principal's unique ID, and not to its name. A role that is
    /// deleted and made again gets a new ID, so its old entry no longer lets it in.
    fn is_older_than_principal(self, entry: &AccessEntry, key: &PrincipalKey) -> bool {
        // An entry that the change creates is tied to whoever has the name by then.
        if entry.is_being_made() {
            return false;
        }
        let Some(identity) = self.facts.identity(key) else {
            // The change creates a principal of this name, so a stored entry is a predecessor's.
            let is_being_created = self.facts.iam.seen().is_some_and(|iam| iam.is_coming(key));
            return is_being_created && self.facts.may_be_in_cluster_account(key);
        };
        if identity.life == Life::Recreated {
            return true;
        }
        match (identity.created, entry.created) {
            // IAM reports only whole seconds.
            (Some(principal), Some(entry)) => principal.as_second() > entry.as_second(),
            _ => false,
        }
    }

    /// Whether a node whose role we do not know could be running as this principal.
    fn may_run_unseen_instances(self, key: &PrincipalKey) -> bool {
        may_be_role(key) && !self.facts.sees_every_node()
    }
}
