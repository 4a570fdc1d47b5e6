//! Who counts as a node, an admin or pinned, and what it takes for each to lose that.

use super::settings::Policy;
use super::violation::Reason;
use crate::access::{BoundAdmins, Facts};
use crate::aws_auth::node::{BOOTSTRAPPERS, FARGATE_PROXY, INSTANCE_TEMPLATE, MASTERS, NODES, WINDOWS_PROXY};
use crate::aws_auth::{Entry, PrincipalKey};
use crate::text::{listed, shown};

const NODE_GROUPS: [&str; 4] = [NODES, BOOTSTRAPPERS, FARGATE_PROXY, WINDOWS_PROXY];

/// The settings, applied to one state of a cluster.
#[derive(Clone, Copy)]
pub struct Protection<'a> {
    pub policy: &'a Policy,
    pub facts: &'a Facts,
}

impl Policy {
    pub fn on<'a>(&'a self, facts: &'a Facts) -> Protection<'a> {
        Protection { policy: self, facts }
    }
}

impl<'a> Protection<'a> {
    fn bound(self) -> Option<&'a BoundAdmins> {
        self.facts.rbac.seen().map(|rbac| &rbac.admins)
    }

    fn group_binding(self, group: &str) -> Option<&'a String> {
        self.bound()?.groups.get(group).filter(|_| group != MASTERS)
    }

    /// A template renders to another name, which the binding does not cover.
    fn username_binding(self, username: &str) -> Option<&'a String> {
        self.bound()?.users.get(username).filter(|_| !username.contains("{{"))
    }

    fn is_admin_group(self, group: &str) -> bool {
        group == MASTERS
            || self.policy.admin_groups.iter().any(|own| own == group)
            || self.group_binding(group).is_some()
    }

    pub fn makes_admin(self, username: &str, groups: &[String]) -> bool {
        groups.iter().any(|group| self.is_admin_group(group)) || self.username_binding(username).is_some()
    }

    pub fn is_admin(self, entry: &Entry) -> bool {
        self.makes_admin(&entry.username, &entry.groups)
    }

    /// One ClusterRoleBinding that makes the entry an admin.
    pub fn binding_of(self, entry: &Entry) -> Option<&'a String> {
        entry.groups.iter().find_map(|group| self.group_binding(group)).or(self.username_binding(&entry.username))
    }

    /// What makes the entry an admin, in words.
    pub fn admin_grounds(self, entry: &Entry) -> String {
        let by_binding = |subject: &str, binding: &str| format!("{subject} by ClusterRoleBinding {binding}");
        let groups = entry.groups.iter().filter(|group| self.is_admin_group(group));
        let groups =
            groups.map(|group| self.group_binding(group).map_or_else(|| group.clone(), |name| by_binding(group, name)));
        let username = self.username_binding(&entry.username);
        listed(groups.chain(username.map(|binding| by_binding(&format!("username {}", entry.username), binding))), 3)
    }

    pub fn protects(self, entry: &Entry) -> bool {
        entry.is_node() || self.is_admin(entry) || self.policy.pinned_by(&entry.principal).is_some()
    }

    /// Each kind of protected access that a principal loses if `new` replaces `old` and the other
    /// facts become `after`'s, with what it loses in words.
    pub fn losses(
        self,
        old: &Entry,
        new: Option<&Entry>,
        after: Self,
    ) -> impl Iterator<Item = (Reason, String)> + use<> {
        [
            (Reason::NodeAccessLost, node_loss(old, new)),
            (Reason::AdminAccessLost, self.admin_loss(old, new, after)),
            (Reason::ProtectedAccessLost, self.pinned_loss(&old.principal, old, new)),
        ]
        .into_iter()
        .filter_map(|(reason, loss)| Some((reason, loss?)))
    }

    fn admin_loss(self, old: &Entry, new: Option<&Entry>, after: Self) -> Option<String> {
        if !self.is_admin(old) {
            return None;
        }
        match new.filter(|new| after.is_admin(new)) {
            None => Some(format!("loses admin access ({})", self.admin_grounds(old))),
            Some(new) => Some(format!("loses admin access ({})", gained_instance_template(old, new)?)),
        }
    }

    fn pinned_loss(self, key: &PrincipalKey, old: &Entry, new: Option<&Entry>) -> Option<String> {
        let pattern = shown(self.policy.pinned_by(key)?.as_str());
        let Some(new) = new else { return Some(format!("loses access protected by --protect {pattern}")) };
        let groups = old.groups_missing_from(new);
        (!groups.is_empty()).then(|| format!("loses {}, protected by --protect {pattern}", listed(groups, 5)))
    }
}

fn gained_instance_template(old: &Entry, new: &Entry) -> Option<String> {
    (new.is_for_instances() && !old.is_for_instances()).then(|| {
        let place = if new.username.contains(INSTANCE_TEMPLATE) { "its username" } else { "a group" };
        format!("{place} gains {INSTANCE_TEMPLATE}, which only EC2 instances have")
    })
}

fn node_loss(old: &Entry, new: Option<&Entry>) -> Option<String> {
    if !old.is_node() {
        return None;
    }
    let Some(new) = new else { return Some(format!("loses node access ({NODES})")) };
    let groups = NODE_GROUPS.into_iter().filter(|group| old.is_in(group) && !new.is_in(group));
    let mut lost: Vec<String> = groups.map(str::to_owned).collect();
    if old.username != new.username && old.has_working_node_username() {
        lost.push(format!("username {} becomes \"{}\"", shown(&old.username), shown(&new.username)));
    } else if old.is_in(FARGATE_PROXY) {
        lost.extend(gained_instance_template(old, new));
    }
    (!lost.is_empty()).then(|| format!("loses node access ({})", lost.join(", ")))
}
