//! Matches each kubelet's certificate request to its Node, and so learns the Node's role.
//!
//! A node's name comes from its IP address, which a later instance may get under another role. So a
//! role belongs to a Node's uid, and never to its name. This module does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::runtime::watcher::Event;

use super::objects::{LeanNode, LeanRequest};
use crate::access::{Fact, Node, NodeKind, Nodes};
use crate::aws_auth::PrincipalKey;
use crate::kube_api::watch::Mirror;

/// A kubelet's request may come this long before its Node is created.
const MAX_LEAD: SignedDuration = SignedDuration::from_mins(5);
/// Kubernetes has deleted any request by this age, even one that nobody approved.
const MAX_REQUEST_AGE: SignedDuration = SignedDuration::from_hours(24);

/// What is kept of a Node.
#[derive(PartialEq)]
struct Machine {
    uid: String,
    created: Timestamp,
    instance: Option<String>,
    is_ready: bool,
    is_managed: bool,
    kind: Option<NodeKind>,
}

impl Machine {
    fn of(node: LeanNode) -> Option<Self> {
        Some(Self {
            uid: node.uid()?,
            created: created(&node),
            instance: node.instance(),
            is_ready: node.is_ready(),
            is_managed: node.is_managed(),
            kind: node.node_kind(),
        })
    }
}

/// What is kept of a kubelet's CertificateSigningRequest.
struct Request {
    role: PrincipalKey,
    created: Timestamp,
    instance: Option<String>,
    /// It was seen to arrive while there was no Node of that name.
    came_before_its_node: bool,
    /// The uid of the Node that it has been matched to.
    matched: Option<String>,
}

impl Request {
    /// Whether this request, which has the machine's name, came from that very machine.
    fn is_from(&self, machine: &Machine) -> bool {
        if self.instance.is_some() && machine.instance.is_some() {
            return self.instance == machine.instance;
        }
        if let Some(uid) = &self.matched {
            return *uid == machine.uid;
        }
        self.created >= machine.created
            || (self.came_before_its_node
                && self.created.duration_until(machine.created) <= MAX_LEAD)
    }
}

fn created(object: &impl ResourceExt) -> Timestamp {
    object
        .creation_timestamp()
        .map(|time| time.0)
        .unwrap_or_default()
}

#[derive(Default)]
pub struct Roster {
    machines: Mirror<Machine>,
    /// Keyed by the node's name, and then by the request's uid.
    requests: HashMap<String, BTreeMap<String, Request>>,
    /// Keyed by the Node's uid.
    roles: HashMap<String, PrincipalKey>,
    /// The uids of Nodes that have gone, and whose roles may still be stored.
    pub gone: BTreeSet<String>,
    /// Set whenever [`Self::fact`] may have changed.
    pub has_changed: bool,
}

impl Roster {
    pub fn see_node(&mut self, event: Event<LeanNode>) {
        match &event {
            Event::Apply(node) | Event::Delete(node) => self.see_one_node(&node.name_any(), event),
            Event::Init | Event::InitApply(_) | Event::InitDone => self.see_list_of_nodes(event),
        }
    }

    fn see_one_node(&mut self, name: &str, event: Event<LeanNode>) {
        let old_uid = self.machines.get(name).map(|machine| machine.uid.clone());
        if !self.machines.apply(event, Machine::of) {
            return;
        }
        self.has_changed = true;
        let new_uid = self.machines.get(name).map(|machine| &machine.uid);
        if let Some(old_uid) = old_uid
            && new_uid != Some(&old_uid)
            && self.roles.remove(&old_uid).is_some()
        {
            self.gone.insert(old_uid);
        }
        self.learn_role(name);
    }

    fn see_list_of_nodes(&mut self, event: Event<LeanNode>) {
        if !self.machines.apply(event, Machine::of) {
            return;
        }
        self.has_changed = true;
        if let Some(present) = present_uids(&self.machines) {
            let gone = self.roles.extract_if(|uid, _| !present.contains(uid));
            self.gone.extend(gone.map(|(uid, _)| uid));
        }
        let names: Vec<String> = self.requests.keys().cloned().collect();
        for name in names {
            self.learn_role(&name);
        }
    }

    pub fn see_request(&mut self, event: Event<LeanRequest>) {
        let request = match &event {
            Event::InitApply(request) | Event::Apply(request) | Event::Delete(request) => request,
            // The watch has started again, so it may have missed some deletions.
            Event::Init => return self.forget_old_requests(),
            Event::InitDone => return,
        };
        let Some((name, role)) = request.node_and_role() else {
            return;
        };
        let Some(uid) = request.uid() else {
            return;
        };
        let has_no_node = self.machines.current.is_some() && self.machines.get(name).is_none();
        let requests = self.requests.entry(name.to_owned()).or_default();
        requests.entry(uid.clone()).or_insert(Request {
            role,
            created: created(request),
            instance: request.instance(),
            came_before_its_node: has_no_node && matches!(event, Event::Apply(_)),
            matched: None,
        });
        self.learn_role(name);
        if matches!(event, Event::Delete(_)) {
            self.forget_request(name, &uid);
        }
    }

    fn forget_request(&mut self, name: &str, uid: &str) {
        if let Some(requests) = self.requests.get_mut(name) {
            requests.remove(uid);
            if requests.is_empty() {
                self.requests.remove(name);
            }
        }
    }

    fn forget_old_requests(&mut self) {
        let now = Timestamp::now();
        let is_recent = |request: &Request| request.created.duration_until(now) < MAX_REQUEST_AGE;
        self.requests
            .retain(|_, requests| requests.values().any(is_recent));
    }

    /// Gives the Node of this name the role of the latest request that came from it.
    fn learn_role(&mut self, name: &str) {
        let Some(machine) = self.machines.get(name) else {
            return;
        };
        let Some(requests) = self.requests.get_mut(name) else {
            return;
        };
        let mut latest: Option<&Request> = None;
        for request in requests.values_mut() {
            if request.is_from(machine) {
                request.matched = Some(machine.uid.clone());
                if latest.is_none_or(|latest| request.created >= latest.created) {
                    latest = Some(request);
                }
            }
        }
        if let Some(latest) = latest {
            let previous = self.roles.insert(machine.uid.clone(), latest.role.clone());
            self.has_changed |= previous.as_ref() != Some(&latest.role);
        }
    }

    /// Takes in stored roles, each with the uids of its Nodes. It never replaces a known role.
    ///
    /// Before the first list of Nodes it takes them all, and that list then shows which have gone.
    /// Afterwards it skips an unknown uid, which may be a Node that the watch has yet to show.
    pub fn adopt<'a>(&mut self, stored: impl Iterator<Item = (&'a String, &'a BTreeSet<String>)>) {
        let present = present_uids(&self.machines);
        for (role, uids) in stored {
            let role = PrincipalKey::of(role);
            for uid in uids {
                let may_be_present = present.as_ref().is_none_or(|present| present.contains(uid));
                if may_be_present && !self.roles.contains_key(uid) {
                    self.roles.insert(uid.clone(), role.clone());
                    self.has_changed = true;
                }
            }
        }
    }

    /// Makes the nodes unknown again, for when they can no longer be watched.
    pub fn forget_nodes(&mut self) {
        self.machines = Mirror::default();
        self.has_changed = true;
    }

    pub fn node_count(&self) -> usize {
        self.machines.current.as_ref().map_or(0, BTreeMap::len)
    }

    /// Each Node's uid and role.
    pub fn roles(&self) -> impl Iterator<Item = (&String, &PrincipalKey)> {
        self.roles.iter()
    }

    pub fn fact(&self) -> Fact<Nodes> {
        let Some(machines) = &self.machines.current else {
            return Fact::Unknown;
        };
        Fact::of_nodes(machines.iter().map(|(name, machine)| Node {
            name,
            role: self.roles.get(&machine.uid),
            is_ready: machine.is_ready,
            is_managed: machine.is_managed,
            kind: machine.kind,
        }))
    }
}

/// The uid of every Node, or `None` before the first list.
fn present_uids(machines: &Mirror<Machine>) -> Option<BTreeSet<&String>> {
    let machines = machines.current.as_ref()?;
    Some(machines.values().map(|machine| &machine.uid).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::tests::ROLE;

    fn at(minute: u32) -> String {
        format!("2026-01-01T00:{minute:02}:00Z")
    }

    fn node(uid: &str, minute: u32, instance: &str) -> LeanNode {
        let metadata = json!({"name": "ip-1", "uid": uid, "creationTimestamp": at(minute)});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        serde_json::from_value(
            json!({"metadata": metadata, "spec": {"providerID": format!("aws:///zone/{instance}")}, "status": status}),
        )
        .unwrap()
    }

    fn request(role: &str, minute: u32, instance: &str, group: &str) -> LeanRequest {
        let extra = json!({"canonicalArn": [format!("{ROLE}{role}")], "sessionName": [instance]});
        let spec = json!({"username": "system:node:ip-1", "groups": [group], "extra": extra});
        serde_json::from_value(
            json!({"metadata": {"uid": role, "creationTimestamp": at(minute)}, "spec": spec}),
        )
        .unwrap()
    }

    fn listed() -> Roster {
        let mut roster = Roster::default();
        roster.see_node(Event::InitDone);
        roster
    }

    fn role(roster: &Roster) -> Option<String> {
        roster
            .fact()
            .seen()
            .unwrap()
            .roles()
            .next()
            .map(|role| role.name().to_owned())
    }

    #[test]
    fn a_request_counts_only_for_the_node_that_made_it() {
        const NODES: &str = "system:nodes";
        for (event, instance, expected) in [
            (Event::InitApply(request("a", 10, "", NODES)), "", Some("a")),
            (Event::Apply(request("a", 9, "", NODES)), "", Some("a")),
            (
                Event::InitApply(request("a", 1, "i-1", NODES)),
                "i-1",
                Some("a"),
            ),
            (Event::InitApply(request("a", 9, "", NODES)), "", None),
            (Event::Apply(request("a", 1, "", NODES)), "", None),
            (Event::Apply(request("a", 11, "i-2", NODES)), "i-1", None),
            (
                Event::Apply(request("a", 11, "", "system:masters")),
                "",
                None,
            ),
        ] {
            let mut roster = listed();
            let case = format!("{event:?}");
            roster.see_request(event);
            roster.see_node(Event::Apply(node("uid", 10, instance)));
            assert_eq!(
                (role(&roster).as_deref(), roster.fact().is_whole()),
                (expected, expected.is_some()),
                "{case}"
            );
        }
    }

    #[test]
    fn a_role_outlives_its_request_and_not_its_node() {
        let mut roster = listed();
        let first = request("a", 10, "", "system:nodes");
        roster.see_node(Event::Apply(node("old", 10, "")));
        roster.see_request(Event::Apply(first.clone()));
        roster.has_changed = false;
        roster.see_node(Event::Apply(node("old", 10, "")));
        assert!(!roster.has_changed, "a status update changes nothing");

        roster.see_node(Event::Delete(node("old", 10, "")));
        roster.see_node(Event::Apply(node("new", 10, "")));
        roster.see_request(Event::Apply(first));
        assert_eq!(
            (role(&roster), &roster.gone),
            (None, &["old".to_owned()].into())
        );
        let second = request("b", 11, "", "system:nodes");
        roster.see_request(Event::Apply(second.clone()));
        roster.see_request(Event::Delete(second));
        assert_eq!(role(&roster).as_deref(), Some("b"));
    }
}
