//! Compares two results of `resolve` for one principal, and says what the later one lacks.

use std::collections::BTreeSet;

use super::eks::{ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry};
use super::node_kind::NodeKind;
use super::principal::{AuthSource, Principal};
use super::refusals::{is_reserved, unusable_username};
use crate::aws_auth::Entry;
use crate::aws_auth::node::{
    BOOTSTRAPPERS, FARGATE_PROXY, INSTANCE_TEMPLATE, NODES, WINDOWS_PROXY,
};
use crate::text::{listed, shown};

const NODE_GROUPS: [&str; 4] = [NODES, BOOTSTRAPPERS, FARGATE_PROXY, WINDOWS_PROXY];

/// The things that a principal can lose, with the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lost {
    Node,
    Admin,
    Login,
    Groups,
    Policies,
    Username,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub of: Lost,
    /// The detail for a message. Between two entries of the map it names what goes. If the later
    /// source is an access entry, it says what that entry lacks.
    pub words: String,
    /// False if the later access entry is not fully known, so that nothing may be lost after all.
    pub is_certain: bool,
}

impl Loss {
    fn certain(of: Lost, words: impl Into<String>) -> Self {
        Self {
            of,
            words: words.into(),
            is_certain: true,
        }
    }

    /// Whether it is a loss of node access or of admin access.
    pub fn is_vital(&self) -> bool {
        matches!(self.of, Lost::Node | Lost::Admin)
    }
}

impl Principal<'_> {
    /// The losses of what it could really use, with the gravest first.
    pub fn real_losses(&self, after: &Self) -> Vec<Loss> {
        if self.is_seen_to_fail() {
            return Vec::new();
        }
        let mut losses = self.losses(after);
        if !self.is_admin() && !self.may_be_admin() {
            losses.retain(|loss| loss.of != Lost::Admin);
        }
        losses
    }

    /// The losses of what its source grants, whether or not that works, with the gravest first.
    pub fn losses(&self, after: &Self) -> Vec<Loss> {
        let mut losses = Vec::new();
        losses.extend(self.node_loss(after));
        losses.extend(self.admin_loss(after));
        losses.extend(self.login_loss(after));
        // The lesser losses go without saying once nothing is left.
        if !after.has_nothing() {
            losses.extend(self.group_loss(after));
            losses.extend(self.policy_loss(after));
            losses.extend(self.username_loss(after));
        }
        losses
    }

    /// Whether an access entry would give it what this group is for. No entry can list such a group.
    pub fn is_implied_by_an_entry(&self, group: &str, is_admin: bool) -> bool {
        let is_node_group = NODE_GROUPS.contains(&group) || group.starts_with("sagemaker:");
        group == "system:authenticated"
            || (is_admin && is_reserved(group))
            || (self.node.is_granted() && is_node_group)
    }

    /// Whether its username is one that no access entry can have, and that no binding names.
    pub fn can_spare_its_username(&self) -> bool {
        let name = self.filled(self.username.as_deref().unwrap_or_default());
        unusable_username(&name).is_some() && !self.facts.rbac.may_bind(&name)
    }

    /// EKS chooses the groups and the username of a node's access entry.
    pub(super) fn has_names_from_eks(&self) -> bool {
        self.entry().is_some_and(AccessEntry::has_node_type)
    }

    pub(super) fn group_set(&self) -> BTreeSet<&str> {
        self.groups
            .into_iter()
            .flatten()
            .map(String::as_str)
            .filter(|group| !group.is_empty())
            .collect()
    }

    /// Whether it has no source, or one that nobody can use.
    fn has_nothing(&self) -> bool {
        matches!(self.source, AuthSource::Nothing) || self.is_unusable()
    }

    fn login_loss(&self, after: &Self) -> Option<Loss> {
        if matches!(self.source, AuthSource::Nothing) {
            return None;
        }
        let meets_new_obstacle = after.obstacle.is_some() && self.obstacle.is_none();
        if !after.has_nothing() && !meets_new_obstacle {
            return None;
        }
        Some(Loss::certain(Lost::Login, "it has no way in"))
    }

    fn node_loss(&self, after: &Self) -> Option<Loss> {
        let Some(old) = self.map_entry() else {
            return self.loss_of_a_node_kind(after);
        };
        if after.entry().is_some() && !after.has_nothing() {
            return self.loss_of_a_node_kind(after);
        }
        if !self.node.is_granted() {
            return None;
        }
        match after.map_entry() {
            Some(new) if !after.has_nothing() => self
                .node_loss_within_map(after, old, new)
                .or_else(|| self.node_loss_by_trust(after)),
            _ => Some(Loss::certain(Lost::Node, NODES)),
        }
    }

    /// We may not know which kinds of node use a role. So between two entries of the map, every
    /// group that some kind needs is protected, and so is a username that works.
    fn node_loss_within_map(&self, after: &Self, old: &Entry, new: &Entry) -> Option<Loss> {
        let mut lost: Vec<String> = NODE_GROUPS
            .into_iter()
            .filter(|group| old.is_in(group) && !new.is_in(group))
            .map(str::to_owned)
            .collect();
        if old.username != new.username && old.has_working_node_username() {
            lost.push(format!(
                "username {} becomes \"{}\"",
                shown(&old.username),
                shown(&new.username)
            ));
        } else if old.is_in(FARGATE_PROXY) {
            lost.extend(self.gained_instance_template(after));
        }
        if lost.is_empty() {
            return None;
        }
        Some(Loss::certain(Lost::Node, lost.join(", ")))
    }

    /// A role that serves several kinds of node can stop trusting the service of just one of them.
    fn node_loss_by_trust(&self, after: &Self) -> Option<Loss> {
        let (kind, _) = self.nodes.iter().find(|(kind, gets_in)| {
            *gets_in != Some(false) && !after.may_trust_service_of(*kind)
        })?;
        Some(Loss::certain(Lost::Node, after.what_nodes_lack(*kind)))
    }

    /// Finds a kind of node that may have got in before, and fares worse afterwards. A certain loss
    /// is preferred to a doubtful one.
    fn loss_of_a_node_kind(&self, after: &Self) -> Option<Loss> {
        let mut gravest: Option<Loss> = None;
        for &(kind, got_in) in &self.nodes {
            let is_certain = match (got_in, after.lets_in(kind)) {
                (Some(true) | None, Some(false)) => true,
                (Some(true), None) => false,
                _ => continue,
            };
            if gravest
                .as_ref()
                .is_none_or(|loss| is_certain || !loss.is_certain)
            {
                gravest = Some(Loss {
                    of: Lost::Node,
                    words: after.what_nodes_lack(kind),
                    is_certain,
                });
            }
        }
        gravest
    }

    fn what_nodes_lack(&self, kind: NodeKind) -> String {
        if !self.may_trust_service_of(kind) {
            return format!("its trust policy lacks {}", kind.services().join(" or "));
        }
        let entry_type = self.entry().and_then(|entry| entry.entry_type.as_ref());
        match entry_type {
            Some(entry_type) if !self.is_unusable() && *entry_type == kind.entry_type() => {
                format!("its access entry lacks {AUTO_NODE_POLICY} at cluster scope")
            }
            Some(entry_type) if !self.is_unusable() => {
                format!("its access entry has type {entry_type}, not {kind}")
            }
            _ => format!("nothing is seen to let in its nodes, which need {kind}"),
        }
    }

    fn admin_loss(&self, after: &Self) -> Option<Loss> {
        if !self.admin.is_granted() {
            return None;
        }
        if after.has_nothing() {
            return Some(Loss::certain(Lost::Admin, self.admin_reasons()));
        }
        if after.admin.is_granted() {
            let words = self.gained_instance_template(after)?;
            return Some(Loss::certain(Lost::Admin, words));
        }
        if after.entry().is_none() {
            return Some(Loss::certain(Lost::Admin, self.admin_reasons()));
        }
        Some(Loss {
            of: Lost::Admin,
            words: format!(
                "its access entry has neither {ADMIN_POLICY} at cluster scope nor an admin group"
            ),
            is_certain: after.groups.is_some() && after.has_policy(ADMIN_POLICY).is_some(),
        })
    }

    fn gained_instance_template(&self, after: &Self) -> Option<String> {
        if self.is_for_instances() || !after.is_for_instances() {
            return None;
        }
        let place = match &after.username {
            Some(username) if username.contains(INSTANCE_TEMPLATE) => "its username",
            _ => "a group",
        };
        Some(format!(
            "{place} gains {INSTANCE_TEMPLATE}, which only EC2 instances have"
        ))
    }

    fn group_loss(&self, after: &Self) -> Option<Loss> {
        if self.has_names_from_eks() {
            return None;
        }
        let kept: BTreeSet<_> = after
            .group_set()
            .into_iter()
            .map(|group| after.filled(group))
            .collect();
        let mut lost = self.group_set();
        lost.retain(|group| !kept.contains(&self.filled(group)));
        if after.entry().is_some() {
            lost.retain(|group| !self.is_implied_by_an_entry(group, after.is_admin()));
        }
        if lost.is_empty() {
            return None;
        }
        let words = match after.entry() {
            Some(_) => format!("its access entry lacks the groups {}", listed(lost, 10)),
            None => listed(lost, 5),
        };
        Some(Loss {
            of: Lost::Groups,
            words,
            is_certain: after.groups.is_some(),
        })
    }

    fn policy_loss(&self, after: &Self) -> Option<Loss> {
        if after.is_admin() {
            return None;
        }
        let lost: Vec<String> = self
            .policies
            .iter()
            .filter(|old| !after.policies.iter().any(|new| new.covers(old)))
            .filter_map(|policy| policy.described())
            .collect();
        if lost.is_empty() {
            return None;
        }
        let is_certain = after
            .policies
            .iter()
            .all(|policy| policy.name().is_some() && policy.is_cluster_wide.is_some());
        Some(Loss {
            of: Lost::Policies,
            words: format!("it loses {}", listed(lost, 5)),
            is_certain,
        })
    }

    fn username_loss(&self, after: &Self) -> Option<Loss> {
        // An admin has every right under any username, and `node_loss` judges a node's username.
        if after.is_admin() || self.node.is_granted() {
            return None;
        }
        let old = self.username.as_deref()?;
        let is_kept = after
            .username
            .as_deref()
            .is_some_and(|new| after.filled(new) == self.filled(old));
        if old.is_empty() || is_kept || self.can_spare_its_username() {
            return None;
        }
        Some(Loss {
            of: Lost::Username,
            words: format!(
                "its access entry lacks the username \"{}\", so bindings to that name stop matching",
                shown(old)
            ),
            is_certain: after.username.is_some(),
        })
    }
}
