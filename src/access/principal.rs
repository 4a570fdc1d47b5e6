//! The result of `resolve`: what one principal gets when it logs in.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::admin_grant::AdminGrant;
use super::arn::IamArn;
use super::eks::{AccessEntry, Association};
use super::facts::{Facts, Topic};
use super::node_kind::NodeKind;
use crate::aws_auth::node::NODE_PREFIX;
use crate::aws_auth::{Entry, PrincipalKey};
use crate::pattern::Pattern;

const ACCOUNT_TEMPLATE: &str = "{{AccountID}}";

/// The one source from which EKS takes a principal's username and groups.
#[derive(Clone, Copy)]
pub enum AuthSource<'a> {
    /// An EKS access entry.
    Entry(&'a AccessEntry),
    /// The principal's own entry in the map.
    Map(&'a Entry),
    /// An `sso:` matcher in the map. EKS may have that feature switched off.
    Matcher(&'a Entry),
    /// The map's `mapAccounts` lists the principal's account.
    Account,
    /// The principal created the cluster.
    Creator,
    Nothing,
}

/// Why a login fails although its source looks sound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// The role or user does not exist, or the change deletes it.
    NotInIam,
    /// The access entry was made for an earlier role or user of the same name.
    EntryIsOlder,
    /// The source uses `{{EC2PrivateDNSName}}`, and no EC2 instance runs as the principal.
    OnlyForInstances,
    /// The role's trust policy lets nobody assume it.
    TrustsNobody,
    /// It is a node role, and its trust policy leaves out the service that starts its nodes.
    ServiceNotTrusted,
}

/// How far a principal is an admin, or a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    No,
    /// Something that was not seen could make it one.
    Maybe,
    /// Its source makes it one, but that is not seen to work. The webhook protects it all the same.
    GrantedNotWorking,
    Working,
}

impl Level {
    pub fn is_granted(self) -> bool {
        matches!(self, Self::GrantedNotWorking | Self::Working)
    }
}

/// One IAM principal, and what it gets in one state of a cluster.
pub struct Principal<'a> {
    pub key: PrincipalKey,
    /// The ARN as its source or IAM spells it.
    pub(super) spelling: Option<&'a str>,
    pub source: AuthSource<'a>,
    /// Its entry in the map, even if an access entry hides that. It is `None` in API mode.
    pub mapped: Option<&'a Entry>,
    /// The username with its templates left in, or `None` if it is not known.
    pub username: Option<Cow<'a, str>>,
    /// The groups with their templates left in, or `None` if they are not known.
    pub groups: Option<&'a [String]>,
    pub policies: Vec<&'a Association>,
    pub obstacle: Option<Obstacle>,
    /// Whether the login succeeds, or `None` if that rests on something that was not seen.
    pub gets_in: Option<bool>,
    pub admin: Level,
    pub(super) admin_grants: Vec<AdminGrant<'a>>,
    pub node: Level,
    /// Whether a node group, a Fargate profile, Auto Mode or a Ready node uses the role.
    pub is_used: bool,
    /// Whether any of those are EC2 instances, unlike Fargate pods and hybrid nodes.
    pub(super) runs_instances: bool,
    /// The kinds of node that the role is for, each with the answer of [`Self::lets_in`].
    pub nodes: Vec<(NodeKind, Option<bool>)>,
    /// The facts that could change these answers, and were not seen.
    pub unseen: BTreeSet<Topic>,
    pub(super) facts: &'a Facts,
}

impl<'a> Principal<'a> {
    /// The ARN as its source spells it.
    pub fn arn(&self) -> &str {
        self.spelling.unwrap_or(self.key.as_str())
    }

    /// The ARN with its path, if IAM or EKS shows that.
    pub fn iam_arn(&self) -> IamArn {
        if let Some(identity) = self.facts.identity(&self.key) {
            return identity.arn.clone();
        }
        let compute = self.facts.compute_with(&self.key);
        let role = compute.and_then(|compute| compute.role.clone());
        role.unwrap_or_else(|| IamArn::new(self.arn()))
    }

    /// Finds the first pattern that matches its ARN. One may hold a path, which only IAM and EKS show.
    pub fn matched_by<'p>(&self, patterns: &'p [Pattern]) -> Option<&'p Pattern> {
        if patterns.is_empty() {
            return None;
        }
        let key = self.key.as_str();
        let with_path = self.iam_arn().as_str().to_lowercase();
        let has_path = with_path != key;
        patterns
            .iter()
            .find(|pattern| pattern.matches(key) || (has_path && pattern.matches(&with_path)))
    }

    /// Its access entry, if it has one.
    pub fn entry(&self) -> Option<&'a AccessEntry> {
        match self.source {
            AuthSource::Entry(entry) => Some(entry),
            _ => None,
        }
    }

    /// Its entry in the map, if that is its source.
    pub fn map_entry(&self) -> Option<&'a Entry> {
        match self.source {
            AuthSource::Map(entry) => Some(entry),
            _ => None,
        }
    }

    /// Whether nobody at all can log in by its source, whatever that source grants.
    pub fn is_unusable(&self) -> bool {
        self.is_barred_by_iam() || self.obstacle == Some(Obstacle::EntryIsOlder)
    }

    /// Whether the sources that were seen keep it out. An unseen one may still let it in.
    pub fn is_seen_to_fail(&self) -> bool {
        self.gets_in == Some(false) || self.obstacle.is_some()
    }

    /// Whether it cannot get AWS credentials, so that no entry of any kind would help.
    pub(super) fn is_barred_by_iam(&self) -> bool {
        self.obstacle == Some(Obstacle::NotInIam) || self.is_barred_by_trust()
    }

    /// Whether the role's trust policy keeps out everyone who would use it.
    pub fn is_barred_by_trust(&self) -> bool {
        matches!(
            self.obstacle,
            Some(Obstacle::TrustsNobody | Obstacle::ServiceNotTrusted)
        )
    }

    pub fn is_admin(&self) -> bool {
        self.admin == Level::Working
    }

    /// Whether it is not seen to be an admin, and something that was not seen could make it one.
    pub fn may_be_admin(&self) -> bool {
        self.admin == Level::Maybe
            || (self.admin == Level::GrantedNotWorking && self.unseen.contains(&Topic::Nodes))
    }

    /// Whether it is an admin by something other than an `sso:` matcher, which EKS may have
    /// switched off.
    pub fn is_dependable_admin(&self) -> bool {
        self.is_admin() && !matches!(self.source, AuthSource::Matcher(_))
    }

    /// Whether it is as much of an admin as `earlier` made it. An entry that only EC2 instances can
    /// use is never seen to work while none is running, so for such an entry the grant is enough.
    pub fn is_admin_as_under(&self, earlier: &Entry) -> bool {
        self.is_admin() || (self.admin.is_granted() && earlier.is_for_instances())
    }

    /// Whether the map gives it both a node's username and admin rights.
    pub fn makes_nodes_admins(&self) -> bool {
        self.admin.is_granted()
            && self.map_entry().is_some_and(|entry| {
                entry.username.starts_with(NODE_PREFIX) || entry.is_for_instances()
            })
    }

    pub fn is_node(&self) -> bool {
        self.node == Level::Working
    }

    /// Whether anything shows that it is a node role, whether or not its nodes get in.
    pub fn is_for_nodes(&self) -> bool {
        self.is_used || !self.nodes.is_empty()
    }

    /// The kind of node whose entry it needs.
    pub fn node_kind(&self) -> NodeKind {
        match self.nodes.first() {
            Some((kind, _)) => *kind,
            None => NodeKind::Linux,
        }
    }

    /// Whether its access entry has this policy at cluster scope, or `None` if that is not known.
    pub fn has_policy(&self, name: &str) -> Option<bool> {
        let mut answer = Some(false);
        for policy in &self.policies {
            match policy.gives(name) {
                Some(true) => return Some(true),
                Some(false) => {}
                None => answer = None,
            }
        }
        // A policy whose principal is unknown until apply may turn out to be this one's.
        if self.entry().is_some()
            && let Some(eks) = self.facts.eks.seen()
        {
            let mut unassigned = eks.associations_of(None).iter();
            if unassigned.any(|policy| policy.gives(name) != Some(false)) {
                return None;
            }
        }
        answer
    }

    /// Its access policies in words, sorted.
    pub fn policy_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self
            .policies
            .iter()
            .filter_map(|policy| policy.described())
            .collect();
        names.sort();
        names
    }

    /// Fills in `{{AccountID}}`, which is the only template that is the same at every login.
    pub fn filled<'t>(&self, name: &'t str) -> Cow<'t, str> {
        if name.contains(ACCOUNT_TEMPLATE)
            && let Some(account) = self.key.account()
        {
            return name.replace(ACCOUNT_TEMPLATE, account).into();
        }
        name.into()
    }

    /// Its groups and its username as a binding would name them, each as `(name, is_user)`.
    pub fn subjects(&self) -> impl Iterator<Item = (String, bool)> {
        let groups = self.groups.into_iter().flatten();
        let groups = groups.map(|name| (self.filled(name).into_owned(), false));
        let username = self.username.iter();
        groups.chain(username.map(|name| (self.filled(name).into_owned(), true)))
    }
}

impl AuthSource<'_> {
    /// The name that the JSON output uses.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Entry(_) => Some("access_entry"),
            Self::Map(_) | Self::Matcher(_) => Some("map"),
            Self::Account => Some("account"),
            Self::Creator => Some("creator"),
            Self::Nothing => None,
        }
    }
}
