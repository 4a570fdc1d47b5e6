//! One cluster's access entries, and whether they give a principal what aws-auth gives it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::resource::{Kind, Resource, text};
use crate::aws_auth::{Entry, arn};
use crate::policy::Policy;
use crate::policy::protection::{FARGATE_PROXY, NODES, SESSION_NODE_USERNAME, WINDOWS_PROXY};
use crate::text::shown;

const ADMIN_POLICY: &str = "/AmazonEKSClusterAdminPolicy";

#[derive(PartialEq)]
pub enum Coverage {
    Covered,
    /// It has an entry, which hides the map's and grants less.
    Weak(String),
    Missing,
    /// An entry or association that may be its own is known only after apply.
    Unknown,
}

struct AccessEntry<'a> {
    address: &'a str,
    entry_type: &'a str,
    groups: Vec<&'a str>,
    is_partly_unknown: bool,
}

#[derive(Default)]
pub struct AccessEntries<'a> {
    entries: HashMap<String, AccessEntry<'a>>,
    cluster_admins: HashSet<String>,
    /// Roles of managed node groups and Fargate profiles.
    managed_roles: HashSet<String>,
    has_unknown_entry: bool,
    has_unknown_admin: bool,
}

impl<'a> AccessEntries<'a> {
    pub fn before(resources: &[&'a Resource]) -> Self {
        Self::collect(resources.iter().map(|resource| (*resource, &resource.change.before, false)))
    }

    pub fn after(resources: &[&'a Resource]) -> Self {
        Self::collect(resources.iter().map(|resource| (*resource, resource.change.remaining(), true)))
    }

    fn collect(states: impl Iterator<Item = (&'a Resource, &'a Value, bool)>) -> Self {
        let mut all = Self::default();
        for (resource, values, is_planned) in states.filter(|(_, values, _)| !values.is_null()) {
            let is_unknown = |pointer| is_planned && resource.change.is_unknown(pointer);
            let key = |pointer| text(values, pointer).map(arn::canonical_key);
            match (resource.kind, key("/principal_arn")) {
                (Kind::NodeGroup, _) => all.managed_roles.extend(key("/node_role_arn")),
                (Kind::FargateProfile, _) => all.managed_roles.extend(key("/pod_execution_role_arn")),
                (Kind::AccessEntry, None) => all.has_unknown_entry = true,
                (Kind::AccessEntry, Some(principal)) => {
                    let groups = values.get("kubernetes_groups").and_then(Value::as_array).into_iter().flatten();
                    let entry = AccessEntry {
                        address: &resource.address,
                        entry_type: text(values, "/type").unwrap_or("STANDARD"),
                        groups: groups.filter_map(Value::as_str).collect(),
                        is_partly_unknown: is_unknown("/type")
                            || (resource.sets_groups && is_unknown("/kubernetes_groups")),
                    };
                    all.entries.insert(principal, entry);
                }
                (Kind::PolicyAssociation, principal) => {
                    let (policy, scope) = (text(values, "/policy_arn"), text(values, "/access_scope/0/type"));
                    let may_be_admin = policy.is_none_or(|policy| policy.ends_with(ADMIN_POLICY))
                        && scope.is_none_or(|scope| scope == "cluster");
                    match principal.filter(|_| policy.is_some() && scope.is_some()) {
                        Some(principal) if may_be_admin => drop(all.cluster_admins.insert(principal)),
                        _ => all.has_unknown_admin |= may_be_admin,
                    }
                }
                _ => {}
            }
        }
        all
    }

    pub fn address(&self, key: &str) -> Option<&'a str> {
        self.entries.get(key).map(|entry| entry.address)
    }

    pub fn principals(&self) -> impl Iterator<Item = &String> {
        self.entries.keys()
    }

    pub fn is_admin(&self, key: &str, policy: &Policy) -> bool {
        self.entries.get(key).is_some_and(|entry| {
            self.cluster_admins.contains(key) || entry.groups.iter().any(|group| policy.is_admin_group(group))
        })
    }

    /// Only EKS writes Fargate's entries, so their shape is proof enough.
    pub fn is_made_by_eks(&self, key: &str, mapped: &Entry) -> bool {
        self.managed_roles.contains(key) || mapped.is_in(FARGATE_PROXY)
    }

    pub fn coverage(&self, key: &str, mapped: &Entry, policy: &Policy) -> Coverage {
        let Some(entry) = self.entries.get(key) else {
            return if self.has_unknown_entry { Coverage::Unknown } else { Coverage::Missing };
        };
        let weak = |why: String, is_uncertain: bool| if is_uncertain { Coverage::Unknown } else { Coverage::Weak(why) };
        if mapped.is_in(NODES) && !node_types(mapped).contains(&entry.entry_type) {
            let why = format!(
                "its access entry has type {}, not {}",
                shown(entry.entry_type),
                node_types(mapped).join(" or ")
            );
            weak(why, entry.is_partly_unknown)
        } else if policy.is_admin(mapped) && !self.is_admin(key, policy) {
            let why = "its access entry has neither AmazonEKSClusterAdminPolicy at cluster scope nor an admin group";
            weak(why.to_owned(), entry.is_partly_unknown || self.has_unknown_admin)
        } else {
            Coverage::Covered
        }
    }
}

fn node_types(mapped: &Entry) -> &'static [&'static str] {
    if mapped.is_in(WINDOWS_PROXY) {
        &["EC2_WINDOWS"]
    } else if mapped.is_in(FARGATE_PROXY) {
        &["FARGATE_LINUX"]
    } else if mapped.username == SESSION_NODE_USERNAME {
        &["HYBRID_LINUX", "EC2", "FARGATE_LINUX"]
    } else {
        &["EC2_LINUX", "EC2_WINDOWS"]
    }
}
