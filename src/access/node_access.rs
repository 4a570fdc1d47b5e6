//! Whether a role's nodes can join the cluster. This is step 4 of `resolve`.
//!
//! Kubernetes accepts a kubelet only if it is in `system:nodes` and its username is `system:node:`
//! followed by its node's name. Each kind of node is named in its own way, so each needs its own
//! kind of entry.

use std::collections::BTreeSet;

use super::arn::may_be_role;
use super::eks::{AUTO_NODE_POLICY, AccessEntry};
use super::node_kind::{EntryType, NodeKind};
use super::principal::{AuthSource, Level, Principal};
use crate::aws_auth::Entry;
use crate::aws_auth::node::{FARGATE_PROXY, INSTANCE_TEMPLATE, NODES, WINDOWS_PROXY};

const HYPERPOD_GROUP: &str = "sagemaker:hyperpod";

impl Principal<'_> {
    /// Sets `is_used` and `runs_instances`, and lists in `nodes` the kinds of node that the role is
    /// for. Those are the kinds that are seen to use it, or else the one that its entry is written for.
    pub(super) fn find_nodes(&mut self) {
        let running = self.facts.nodes.seen().and_then(|all| all.users(&self.key));
        let mut kinds: BTreeSet<NodeKind> = self
            .facts
            .compute()
            .filter(|compute| compute.runs_as(&self.key))
            .map(|compute| compute.kind)
            .collect();
        if let Some(running) = running {
            kinds.extend(&running.kinds);
        }
        self.is_used = running.is_some() || !kinds.is_empty();

        // A running node whose kind is not known is taken for an EC2 instance.
        self.runs_instances =
            self.is_used && (kinds.is_empty() || kinds.iter().any(|kind| kind.is_instance()));

        if !kinds.is_empty() {
            self.nodes = kinds.into_iter().map(|kind| (kind, None)).collect();
        } else if let Some(kind) = self.intended_kind() {
            self.nodes = vec![(kind, None)];
        }
    }

    /// Fills in whether each kind in `nodes` gets in, and sums that up in `node`.
    pub(super) fn decide_node(&mut self) {
        let mut nodes = std::mem::take(&mut self.nodes);
        for (kind, gets_in) in &mut nodes {
            *gets_in = self.lets_in(*kind);
        }
        self.nodes = nodes;

        self.node = if self.entry().is_some_and(|entry| entry.entry_type.is_none()) {
            Level::Maybe
        } else if !self.is_mapped_as_node() {
            Level::No
        } else if self.nodes.iter().all(|(_, gets_in)| *gets_in == Some(true)) {
            Level::Working
        } else {
            Level::GrantedNotWorking
        };
    }

    /// Whether nodes of this kind get in with this role. It is `None` if that is not known.
    pub fn lets_in(&self, kind: NodeKind) -> Option<bool> {
        if self.is_unusable() || !self.may_trust_service_of(kind) {
            return Some(false);
        }
        match self.source {
            AuthSource::Map(entry) => Some(map_entry_serves(entry, kind)),
            AuthSource::Entry(entry) => self.entry_type_serves(entry.entry_type.as_ref()?, kind),
            _ => Some(false),
        }
    }

    /// False only if the role's trust policy is known, and leaves out the service of these nodes.
    pub(super) fn may_trust_service_of(&self, kind: NodeKind) -> bool {
        let trust = self.facts.trust(&self.key);
        trust.is_none_or(|trust| trust.policy.trusts_service_of(kind))
    }

    /// Whether its source says that it is a node, whether or not that works.
    pub(super) fn is_mapped_as_node(&self) -> bool {
        match self.entry() {
            Some(entry) => entry.has_node_type(),
            None => self.groups.into_iter().flatten().any(|name| name == NODES),
        }
    }

    /// Whether it is mapped as a node and has no node at the moment, as after scaling to zero.
    pub(super) fn is_idle_node_role(&self) -> bool {
        !self.is_used && may_be_role(&self.key) && self.is_mapped_as_node()
    }

    /// Whether its username or a group holds `{{EC2PrivateDNSName}}`.
    pub(super) fn is_for_instances(&self) -> bool {
        match self.source {
            AuthSource::Map(entry) | AuthSource::Matcher(entry) => entry.is_for_instances(),
            AuthSource::Entry(entry) => entry
                .entry_type
                .as_ref()
                .is_some_and(EntryType::uses_private_dns_name),
            AuthSource::Account | AuthSource::Creator | AuthSource::Nothing => false,
        }
    }

    fn entry_type_serves(&self, entry_type: &EntryType, kind: NodeKind) -> Option<bool> {
        let uses_session_name = entry_type.is_node() && !entry_type.uses_private_dns_name();
        match kind {
            NodeKind::AutoMode if *entry_type == EntryType::Ec2 => {
                self.has_policy(AUTO_NODE_POLICY)
            }
            NodeKind::SessionNamed => Some(uses_session_name),
            _ if *entry_type == kind.entry_type() => Some(true),
            // In these two cases the username would fit, but AWS documents only the node's own type.
            NodeKind::Linux if *entry_type == EntryType::Windows => None,
            NodeKind::Hybrid | NodeKind::InstanceId | NodeKind::HyperPod if uses_session_name => {
                None
            }
            _ => Some(false),
        }
    }

    /// The kind of node that its entries are written for. The map comes first, even when it is
    /// hidden, so that an access entry of the wrong type shows up as wrong.
    fn intended_kind(&self) -> Option<NodeKind> {
        let by_map = self.mapped.and_then(kind_in_map);
        let by_entry = self.entry().and_then(|entry| self.kind_of_entry(entry));
        match (by_map, by_entry) {
            // The map cannot tell apart the kinds that are named by their session. An entry can.
            (Some(NodeKind::SessionNamed), Some(kind)) if !kind.has_private_dns_name() => by_entry,
            _ => by_map.or(by_entry),
        }
    }

    fn kind_of_entry(&self, entry: &AccessEntry) -> Option<NodeKind> {
        let kind = match entry.entry_type.as_ref()? {
            EntryType::Linux => NodeKind::Linux,
            EntryType::Windows => NodeKind::Windows,
            EntryType::Fargate => NodeKind::Fargate,
            EntryType::Hybrid => NodeKind::Hybrid,
            EntryType::HyperPod => NodeKind::HyperPod,
            EntryType::Ec2 if self.has_policy(AUTO_NODE_POLICY) == Some(true) => NodeKind::AutoMode,
            EntryType::Ec2 => NodeKind::InstanceId,
            EntryType::Standard | EntryType::Other(_) => return None,
        };
        Some(kind)
    }
}

fn map_entry_serves(entry: &Entry, kind: NodeKind) -> bool {
    let has_right_username = entry.has_working_node_username()
        && entry.username.contains(INSTANCE_TEMPLATE) == kind.has_private_dns_name();
    if !has_right_username || !entry.is_in(NODES) {
        return false;
    }
    match kind {
        NodeKind::Windows => entry.is_in(WINDOWS_PROXY),
        NodeKind::Fargate => entry.is_in(FARGATE_PROXY),
        // Auto Mode needs an access policy, which the map cannot give.
        NodeKind::AutoMode => false,
        _ => true,
    }
}

/// The username is looked at before the groups, because many Karpenter roles carry Fargate's group
/// `system:node-proxier` without needing it.
fn kind_in_map(entry: &Entry) -> Option<NodeKind> {
    if !entry.is_in(NODES) {
        return None;
    }
    let uses_session_name =
        entry.has_working_node_username() && !entry.username.contains(INSTANCE_TEMPLATE);
    let kind = if !uses_session_name && entry.is_in(WINDOWS_PROXY) {
        NodeKind::Windows
    } else if !uses_session_name {
        NodeKind::Linux
    } else if entry.is_in(FARGATE_PROXY) {
        NodeKind::Fargate
    } else if entry.is_in(HYPERPOD_GROUP) {
        NodeKind::HyperPod
    } else {
        NodeKind::SessionNamed
    };
    Some(kind)
}
