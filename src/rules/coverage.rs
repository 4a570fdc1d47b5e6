//! Whether a principal's access entry gives it what its entry in the map gives it.

use super::protection::Protection;
use crate::access::{AccessEntry, EntryType};
use crate::aws_auth::{Entry, PrincipalKey};
use crate::text::{listed, shown};

#[derive(PartialEq)]
pub enum Coverage {
    Covered,
    /// It has an entry, which hides the map's and grants less.
    Weak(Shortfall, String),
    Missing,
    /// What its entry grants, or whose some entry is, is not known.
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shortfall {
    NodeOrAdmin,
    Groups,
    Username,
}

impl Protection<'_> {
    pub fn is_admin_by_entry(self, key: &PrincipalKey, entry: &AccessEntry) -> bool {
        self.facts.eks.seen().is_some_and(|eks| eks.has_admin_policy(key))
            || self
                .makes_admin(entry.username.as_deref().unwrap_or_default(), entry.groups.as_deref().unwrap_or_default())
    }

    /// `was_admin` is for the caller to say, since RBAC may have changed along with the entry.
    pub fn coverage(self, mapped: &Entry, was_admin: bool) -> Coverage {
        let key = &mapped.principal;
        let Some(entry) = self.facts.access_entry(key) else {
            let may_be_nameless = self.facts.nameless_access_entries().next().is_some();
            return if may_be_nameless { Coverage::Unknown } else { Coverage::Missing };
        };
        let Some(entry_type) = &entry.entry_type else { return Coverage::Unknown };
        let node_types = EntryType::for_node(mapped);
        if mapped.is_node() && !node_types.contains(entry_type) {
            let wanted = node_types.iter().map(EntryType::name).collect::<Vec<_>>().join(" or ");
            return Coverage::Weak(
                Shortfall::NodeOrAdmin,
                format!("its access entry has type {entry_type}, not {wanted}"),
            );
        }
        let is_admin = self.is_admin_by_entry(key, entry);
        if was_admin && !is_admin {
            if entry.groups.is_none() || self.facts.eks.seen().is_some_and(|eks| eks.may_have_admin_policy(Some(key))) {
                return Coverage::Unknown;
            }
            let why = "its access entry has neither AmazonEKSClusterAdminPolicy at cluster scope nor an admin group";
            return Coverage::Weak(Shortfall::NodeOrAdmin, why.to_owned());
        }
        names_kept(mapped, entry, is_admin)
    }
}

/// EKS gives a node its groups, and none of Kubernetes' own adds anything to an admin's rights.
pub fn is_implied(group: &str, mapped: &Entry, is_admin: bool) -> bool {
    group == "system:authenticated"
        || (is_admin && group.starts_with("system:"))
        || (mapped.is_node() && ["system:", "eks:", "sagemaker:"].iter().any(|prefix| group.starts_with(prefix)))
}

/// No binding adds anything to an admin's rights by its username.
fn names_kept(mapped: &Entry, entry: &AccessEntry, is_admin: bool) -> Coverage {
    let mut lost = mapped.group_set();
    lost.retain(|group| !is_implied(group, mapped, is_admin));
    for kept in entry.groups.iter().flatten() {
        lost.remove(kept.as_str());
    }
    let needs_username = !is_admin && !mapped.is_node() && !mapped.username.is_empty();
    if !lost.is_empty() && entry.groups.is_some() {
        Coverage::Weak(Shortfall::Groups, format!("its access entry lacks the groups {}", listed(lost, 10)))
    } else if !lost.is_empty() || (needs_username && entry.username.is_none()) {
        Coverage::Unknown
    } else if needs_username && entry.username != Some(username_for_entry(mapped)) {
        let why = format!(
            "its access entry lacks the username \"{}\", so bindings to that name stop matching",
            shown(&mapped.username)
        );
        Coverage::Weak(Shortfall::Username, why)
    } else {
        Coverage::Covered
    }
}

/// An access entry has no template for the account, which never varies.
pub fn username_for_entry(mapped: &Entry) -> String {
    mapped.username.replace("{{AccountID}}", mapped.principal.account().unwrap_or_default())
}
