//! What one principal has, once everything is resolved.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::arn::IamArn;
use super::eks::{ADMIN_POLICY, AccessEntry, Association};
use super::facts::{Facts, Topic};
use super::node_kind::NodeKind;
use super::rbac::Bound;
use crate::aws_auth::node::NODE_PREFIX;
use crate::aws_auth::{Entry, PrincipalKey};
use crate::text::listed;

/// The one thing that decides for a principal.
#[derive(Clone, Copy)]
pub enum AuthSource<'a> {
    Entry(&'a AccessEntry),
    Map(&'a Entry),
    /// An `sso:` matcher, which EKS may have switched off.
    Matcher(&'a Entry),
    Account,
    Creator,
    Nothing,
}

/// Why a way in lets nobody in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    NotInIam,
    EntryIsOlder,
    /// `{{EC2PrivateDNSName}}`, for what is no instance.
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
    /// What was not seen could make it one.
    Maybe,
    /// Its way in says so, and that is not seen to work. The webhook protects it all the same.
    GrantedNotWorking,
    Working,
}

impl Level {
    pub fn is_granted(self) -> bool {
        matches!(self, Self::GrantedNotWorking | Self::Working)
    }
}

/// One thing that makes an admin.
pub enum Ground<'a> {
    Policy,
    Group(&'a str),
    Binding {
        subject: &'a str,
        is_user: bool,
        binding: &'a String,
    },
}

pub struct Principal<'a> {
    pub key: PrincipalKey,
    pub(super) spelling: Option<&'a str>,
    pub way: AuthSource<'a>,
    /// Its entry in the map while the map counts, whether that decides or is hidden.
    pub mapped: Option<&'a Entry>,
    /// As written. `None` where it is not known.
    pub username: Option<Cow<'a, str>>,
    pub groups: Option<&'a [String]>,
    pub policies: Vec<&'a Association>,
    pub obstacle: Option<Obstacle>,
    /// `None` where that rests on something that was not seen.
    pub gets_in: Option<bool>,
    pub admin: Level,
    pub grounds: Vec<Ground<'a>>,
    pub node: Level,
    /// Whether a node group, a Fargate profile, Auto Mode or a Ready node uses it.
    pub is_used: bool,
    /// The kinds of node that it is for, each with whether those get in.
    pub nodes: Vec<(NodeKind, Option<bool>)>,
    /// What the answers above rest on, and was not seen.
    pub unseen: BTreeSet<Topic>,
    pub(super) facts: &'a Facts,
}

impl<'a> Principal<'a> {
    /// As its way in spells it.
    pub fn arn(&self) -> &str {
        self.spelling.unwrap_or(self.key.as_str())
    }

    /// With its path, where IAM or EKS shows that.
    pub fn iam_arn(&self) -> IamArn {
        let known = self.facts.identity(&self.key).map(|identity| &identity.arn);
        let known = known.or_else(|| self.facts.compute_with(&self.key)?.role.as_ref());
        known.cloned().unwrap_or_else(|| IamArn::new(self.arn()))
    }

    pub fn entry(&self) -> Option<&'a AccessEntry> {
        if let AuthSource::Entry(entry) = self.way {
            Some(entry)
        } else {
            None
        }
    }

    /// Its entry in the map, if that decides.
    pub fn map_entry(&self) -> Option<&'a Entry> {
        if let AuthSource::Map(entry) = self.way {
            Some(entry)
        } else {
            None
        }
    }

    /// Its way in belongs to no principal that exists, whatever that way says.
    pub fn is_void(&self) -> bool {
        matches!(
            self.obstacle,
            Some(Obstacle::NotInIam | Obstacle::EntryIsOlder)
        ) || self.is_barred_by_trust()
    }

    /// Whether the role's trust policy keeps out everyone who would use it.
    pub fn is_barred_by_trust(&self) -> bool {
        matches!(
            self.obstacle,
            Some(Obstacle::TrustsNobody | Obstacle::ServiceNotTrusted)
        )
    }

    /// Whether it is an admin by something other than an `sso:` matcher, which EKS may have
    /// switched off.
    pub fn is_dependable_admin(&self) -> bool {
        self.is_admin() && !matches!(self.way, AuthSource::Matcher(_))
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

    pub fn is_admin(&self) -> bool {
        self.admin == Level::Working
    }

    pub fn is_node(&self) -> bool {
        self.node == Level::Working
    }

    /// Whether anything shows that it is a role of nodes, working or not.
    pub fn is_for_nodes(&self) -> bool {
        self.is_used || !self.nodes.is_empty()
    }

    pub fn may_be_admin(&self) -> bool {
        self.admin == Level::Maybe
            || (self.admin == Level::GrantedNotWorking && self.unseen.contains(&Topic::Nodes))
    }

    /// The kind of node whose entry it needs.
    pub fn node_kind(&self) -> NodeKind {
        self.nodes
            .first()
            .map_or(NodeKind::Linux, |(kind, _)| *kind)
    }

    /// Whether its entry has that policy at cluster scope. `None` where that is not known.
    pub fn has_policy(&self, name: &str) -> Option<bool> {
        // A policy whose principal is unknown may be this one's.
        let nameless = match self.facts.eks.seen() {
            Some(eks) if self.entry().is_some() => eks.associations_of(None),
            _ => &[],
        };
        if self
            .policies
            .iter()
            .any(|policy| policy.gives(name) == Some(true))
        {
            return Some(true);
        }
        self.policies
            .iter()
            .copied()
            .chain(nameless)
            .all(|policy| policy.gives(name) == Some(false))
            .then_some(false)
    }

    /// With the one template that never varies filled in.
    pub fn filled<'t>(&self, name: &'t str) -> Cow<'t, str> {
        match self
            .key
            .account()
            .filter(|_| name.contains("{{AccountID}}"))
        {
            Some(account) => name.replace("{{AccountID}}", account).into(),
            None => name.into(),
        }
    }

    /// One ClusterRoleBinding that makes it an admin.
    pub fn binding(&self) -> Option<&'a String> {
        self.grounds.iter().find_map(|ground| {
            if let Ground::Binding { binding, .. } = ground {
                Some(*binding)
            } else {
                None
            }
        })
    }

    /// What its being an admin rests on, if that is bindings alone.
    pub fn bound(&self) -> Option<Bound> {
        let all = self.grounds.iter().map(|ground| match ground {
            Ground::Binding {
                subject,
                is_user,
                binding,
            } => Some(Bound {
                binding: (*binding).clone(),
                name: (*subject).to_owned(),
                is_user: *is_user,
            }),
            Ground::Policy | Ground::Group(_) => None,
        });
        all.collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    /// Its username and its groups as a binding would name them, each with whether it is a user.
    pub fn subjects(&self) -> impl Iterator<Item = (String, bool)> {
        let groups = self
            .groups
            .into_iter()
            .flatten()
            .map(|group| (self.filled(group).into_owned(), false));
        groups.chain(
            self.username
                .as_deref()
                .map(|name| (self.filled(name).into_owned(), true)),
        )
    }

    /// What makes it an admin, in words.
    pub fn admin_grounds(&self) -> String {
        let words = self.grounds.iter().map(|ground| match ground {
            Ground::Policy => ADMIN_POLICY.to_owned(),
            Ground::Group(group) => (*group).to_owned(),
            Ground::Binding {
                subject,
                is_user,
                binding,
            } => {
                format!(
                    "{}{subject} by ClusterRoleBinding {binding}",
                    if *is_user { "username " } else { "" }
                )
            }
        });
        listed(words, 3)
    }

    pub fn policy_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self
            .policies
            .iter()
            .filter_map(|policy| policy.described())
            .collect();
        names.sort();
        names
    }
}

impl AuthSource<'_> {
    /// Part of the JSON output.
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
