//! Who counts as a node, an admin or pinned, and what it takes for each to lose that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pattern;
use crate::aws_auth::Entry;
use crate::text::{listed, shown};

pub const MASTERS: &str = "system:masters";
pub const NODES: &str = "system:nodes";
pub const FARGATE_PROXY: &str = "system:node-proxier";
pub const WINDOWS_PROXY: &str = "eks:kube-proxy-windows";
const NODE_GROUPS: [&str; 4] = [NODES, "system:bootstrappers", FARGATE_PROXY, WINDOWS_PROXY];
pub const SESSION_NODE_USERNAME: &str = "system:node:{{SessionName}}";
const NODE_USERNAMES: [&str; 2] = ["system:node:{{EC2PrivateDNSName}}", SESSION_NODE_USERNAME];
const INSTANCE_TEMPLATE: &str = "{{EC2PrivateDNSName}}";

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub mode: Mode,
    pub admin_groups: Vec<String>,
    pub protect: Vec<Pattern>,
    /// As ARN keys.
    pub creators: Vec<String>,
    pub node_managers: Vec<String>,
    pub bound: BoundAdmins,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
}

/// Subjects that RBAC makes admins, each with the name of its ClusterRoleBinding.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoundAdmins {
    pub groups: BTreeMap<String, String>,
    pub users: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Unreadable,
    Immutable,
    NodeAccessLost,
    AdminAccessLost,
    CreatorDemoted,
    ProtectedAccessLost,
}

impl Reason {
    pub const ALL: [Self; 6] = [
        Self::Unreadable,
        Self::Immutable,
        Self::NodeAccessLost,
        Self::AdminAccessLost,
        Self::CreatorDemoted,
        Self::ProtectedAccessLost,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable",
            Self::Immutable => "immutable",
            Self::NodeAccessLost => "node_access_lost",
            Self::AdminAccessLost => "admin_access_lost",
            Self::CreatorDemoted => "creator_demoted",
            Self::ProtectedAccessLost => "protected_access_lost",
        }
    }
}

impl Policy {
    pub fn is_admin_group(&self, group: &str) -> bool {
        group == MASTERS || self.admin_groups.iter().any(|own| own == group) || self.bound.groups.contains_key(group)
    }

    pub fn is_admin(&self, entry: &Entry) -> bool {
        entry.groups.iter().any(|group| self.is_admin_group(group)) || self.username_binding(entry).is_some()
    }

    /// A template renders to another name, which the binding does not cover.
    fn username_binding(&self, entry: &Entry) -> Option<&String> {
        self.bound.users.get(&entry.username).filter(|_| !entry.username.contains("{{"))
    }

    /// What makes the entry an admin, in words.
    pub fn admin_grounds(&self, entry: &Entry) -> String {
        let by_binding = |subject: &str, binding: &str| format!("{subject} by ClusterRoleBinding {binding}");
        let groups = entry.groups.iter().filter(|group| self.is_admin_group(group)).map(|group| {
            let binding = self.bound.groups.get(group).filter(|_| group != MASTERS);
            binding.map_or_else(|| group.clone(), |binding| by_binding(group, binding))
        });
        let username = self.username_binding(entry);
        listed(groups.chain(username.map(|binding| by_binding(&format!("username {}", entry.username), binding))), 3)
    }

    pub fn pinned_by(&self, key: &str) -> Option<&Pattern> {
        self.protect.iter().find(|pattern| pattern.matches(key))
    }

    pub fn protects(&self, key: &str, entry: &Entry) -> bool {
        entry.is_in(NODES) || self.is_admin(entry) || self.pinned_by(key).is_some()
    }

    /// Each kind of protected access that a principal loses, with what it loses in words.
    pub fn losses(
        &self,
        key: &str,
        old: &Entry,
        new: Option<&Entry>,
    ) -> impl Iterator<Item = (Reason, String)> + use<> {
        [
            (Reason::NodeAccessLost, node_loss(old, new)),
            (Reason::AdminAccessLost, self.admin_loss(old, new)),
            (Reason::ProtectedAccessLost, self.pinned_loss(key, old, new)),
        ]
        .into_iter()
        .filter_map(|(reason, loss)| Some((reason, loss?)))
    }

    fn admin_loss(&self, old: &Entry, new: Option<&Entry>) -> Option<String> {
        if !self.is_admin(old) {
            return None;
        }
        match new.filter(|new| self.is_admin(new)) {
            None => Some(format!("loses admin access ({})", self.admin_grounds(old))),
            Some(new) if is_for_instances(new) && !is_for_instances(old) => Some(format!(
                "loses admin access (its username gains {INSTANCE_TEMPLATE}, which only EC2 instances have)"
            )),
            Some(_) => None,
        }
    }

    fn pinned_loss(&self, key: &str, old: &Entry, new: Option<&Entry>) -> Option<String> {
        let pattern = shown(self.pinned_by(key)?.as_str());
        let Some(new) = new else { return Some(format!("loses access protected by --protect {pattern}")) };
        let groups = old.groups_missing_from(new);
        (!groups.is_empty()).then(|| format!("loses {}, protected by --protect {pattern}", listed(groups, 5)))
    }
}

fn node_loss(old: &Entry, new: Option<&Entry>) -> Option<String> {
    if !old.is_in(NODES) {
        return None;
    }
    let Some(new) = new else { return Some(format!("loses node access ({NODES})")) };
    let groups = NODE_GROUPS.into_iter().filter(|group| old.is_in(group) && !new.is_in(group));
    let mut lost: Vec<String> = groups.map(str::to_owned).collect();
    if NODE_USERNAMES.contains(&old.username.as_str()) && old.username != new.username {
        lost.push(format!("username {} becomes \"{}\"", old.username, shown(&new.username)));
    }
    (!lost.is_empty()).then(|| format!("loses node access ({})", lost.join(", ")))
}

pub fn is_for_instances(entry: &Entry) -> bool {
    entry.username.contains(INSTANCE_TEMPLATE)
}
