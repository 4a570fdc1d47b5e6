//! Which Ready nodes use which role.

use std::collections::{BTreeMap, BTreeSet};

use super::fact::Fact;
use super::node_kind::NodeKind;
use crate::aws_auth::PrincipalKey;
use crate::text::shown;

/// How many nodes a message names.
const NAMED_NODES: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub struct Nodes {
    by_role: BTreeMap<PrincipalKey, RoleUsers>,
    /// The number of nodes, Ready or not, whose role is not known.
    pub unknown: usize,
    /// The Ready nodes whose role is not known.
    of_unknown_role: RoleUsers,
}

/// The Ready nodes that use one role.
#[derive(Debug, Default, PartialEq)]
pub struct RoleUsers {
    pub ready: usize,
    /// How many are outside managed node groups and Fargate. EKS does not know of those.
    pub unmanaged: usize,
    /// Their kinds, as far as their names and labels show them.
    pub kinds: BTreeSet<NodeKind>,
    /// The names of the first few that are not managed.
    names: Vec<String>,
}

pub struct Node<'a> {
    pub name: &'a str,
    pub role: Option<&'a PrincipalKey>,
    pub is_ready: bool,
    pub is_managed: bool,
    pub kind: Option<NodeKind>,
}

impl RoleUsers {
    fn add(&mut self, node: &Node) {
        self.ready += 1;
        self.kinds.extend(node.kind);
        if !node.is_managed {
            self.unmanaged += 1;
            if self.names.len() < NAMED_NODES {
                self.names.push(node.name.to_owned());
            }
        }
    }

    /// Counts and names those that EKS does not manage, to follow another count in a sentence.
    fn describe_unmanaged(&self) -> String {
        if self.unmanaged == 0 {
            return String::new();
        }
        let names: Vec<String> = self.names.iter().map(|name| shown(name)).collect();
        let more = if self.unmanaged > names.len() {
            ", ..."
        } else {
            ""
        };
        format!(
            ", {} outside managed node groups and Fargate ({}{more})",
            self.unmanaged,
            names.join(", ")
        )
    }
}

impl Fact<Nodes> {
    /// The fact is whole once every node's role is known.
    pub fn of_nodes<'a>(all: impl IntoIterator<Item = Node<'a>>) -> Self {
        let mut nodes = Nodes::default();
        for node in all {
            if node.role.is_none() {
                nodes.unknown += 1;
            }
            if !node.is_ready {
                continue;
            }
            match node.role {
                Some(role) => nodes.by_role.entry(role.clone()).or_default().add(&node),
                None => nodes.of_unknown_role.add(&node),
            }
        }
        let is_whole = nodes.unknown == 0;
        Self::new(nodes, is_whole)
    }

    /// The users of the role, if one of them is outside managed node groups and Fargate.
    pub fn unmanaged_users(&self, role: &PrincipalKey) -> Option<&RoleUsers> {
        self.seen()?
            .by_role
            .get(role)
            .filter(|users| users.unmanaged > 0)
    }

    /// Whether a Ready node outside managed node groups and Fargate uses the role, or has a role
    /// that is not known. It is false where the nodes are not tracked at all.
    pub fn may_have_unmanaged_users(&self, role: &PrincipalKey) -> bool {
        self.unmanaged_users(role).is_some()
            || self
                .seen()
                .is_some_and(|nodes| nodes.of_unknown_role.unmanaged > 0)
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

    /// Says in words how many nodes use the role, and how many might.
    pub fn describe_use(&self, role: &PrincipalKey) -> String {
        let mut text = match self.ready(role) {
            1 => "1 Ready node uses the role".to_owned(),
            count => format!("{count} Ready nodes use the role"),
        };
        if let Some(users) = self.by_role.get(role) {
            text += &users.describe_unmanaged();
        }
        if self.unknown > 0 {
            text += &format!(", not counting {} whose role is unknown", self.unknown);
            text += &self.of_unknown_role.describe_unmanaged();
        }
        text
    }
}
