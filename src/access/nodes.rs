//! Which Ready nodes use which role.

use std::collections::{BTreeMap, BTreeSet};

use super::fact::Fact;
use super::node_kind::NodeKind;
use crate::aws_auth::PrincipalKey;
use crate::text::shown;

const NAMED_NODES: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub struct Nodes {
    by_role: BTreeMap<PrincipalKey, RoleUsers>,
    /// Nodes, Ready or not, whose role is not known.
    pub unknown: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct RoleUsers {
    pub ready: usize,
    /// Those of them outside managed node groups and Fargate, which EKS knows nothing of.
    pub unmanaged: usize,
    /// As far as their names and labels show.
    pub kinds: BTreeSet<NodeKind>,
    /// The first few that are not managed.
    names: Vec<String>,
}

pub struct Node<'a> {
    pub name: &'a str,
    pub role: Option<&'a PrincipalKey>,
    pub is_ready: bool,
    pub is_managed: bool,
    pub kind: Option<NodeKind>,
}

impl Fact<Nodes> {
    /// Whole once every node's role is known.
    pub fn of_nodes<'a>(all: impl IntoIterator<Item = Node<'a>>) -> Self {
        let mut nodes = Nodes::default();
        for node in all {
            match node.role {
                None => nodes.unknown += 1,
                Some(role) if node.is_ready => {
                    let users = nodes.by_role.entry(role.clone()).or_default();
                    users.ready += 1;
                    users.kinds.extend(node.kind);
                    users.unmanaged += usize::from(!node.is_managed);
                    users
                        .names
                        .extend((!node.is_managed && users.names.len() < NAMED_NODES).then(|| node.name.to_owned()));
                }
                Some(_) => {}
            }
        }
        let is_whole = nodes.unknown == 0;
        Self::new(nodes, is_whole)
    }

    /// `None` unless a Ready node outside managed node groups and Fargate is known to use the role.
    pub fn unmanaged_users(&self, role: &PrincipalKey) -> Option<&RoleUsers> {
        self.seen()?.by_role.get(role).filter(|users| users.unmanaged > 0)
    }
}

impl Nodes {
    pub fn ready(&self, role: &PrincipalKey) -> usize {
        self.by_role.get(role).map_or(0, |users| users.ready)
    }

    pub fn users(&self, role: &PrincipalKey) -> Option<&RoleUsers> {
        self.by_role.get(role)
    }

    pub fn roles(&self) -> impl Iterator<Item = &PrincipalKey> {
        self.by_role.keys()
    }

    pub fn describe_use(&self, role: &PrincipalKey) -> String {
        let unmanaged = self.by_role.get(role).filter(|users| users.unmanaged > 0).map(|users| {
            let names: Vec<String> = users.names.iter().map(|name| shown(name)).collect();
            let more = if users.unmanaged > names.len() { ", ..." } else { "" };
            format!(", {} outside managed node groups and Fargate ({}{more})", users.unmanaged, names.join(", "))
        });
        let users = match self.ready(role) {
            1 => "1 Ready node uses".to_owned(),
            count => format!("{count} Ready nodes use"),
        };
        let unknown = (self.unknown > 0).then(|| format!(", not counting {} whose role is unknown", self.unknown));
        format!("{users} the role{}{}", unmanaged.unwrap_or_default(), unknown.unwrap_or_default())
    }
}
