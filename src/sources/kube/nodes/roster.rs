//! Matches requests to nodes. A node's name comes from its address, which the next instance may get
//! under another role, so a role belongs to a Node's uid and never to its name. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::runtime::watcher::Event;

use super::objects::{LeanNode, LeanRequest};
use crate::access::{Fact, Node, NodeKind, Nodes};
use crate::aws_auth::PrincipalKey;
use crate::kube_api::watch::Mirror;

/// How long before its Node a kubelet's request may come.
const LONGEST_LEAD: SignedDuration = SignedDuration::from_mins(5);

#[derive(PartialEq)]
struct Machine {
    uid: String,
    created: Timestamp,
    instance: Option<String>,
    is_ready: bool,
    is_managed: bool,
    kind: Option<NodeKind>,
}

struct Request {
    role: PrincipalKey,
    created: Timestamp,
    instance: Option<String>,
    /// It was seen to arrive while there was no node of that name.
    is_ahead: bool,
    /// The uid of the Node that it has been matched to.
    matched: Option<String>,
}

#[derive(Default)]
pub struct Roster {
    machines: Mirror<Machine>,
    /// By the node's name, then by their own uid.
    requests: HashMap<String, BTreeMap<String, Request>>,
    /// By the Node's uid.
    roles: HashMap<String, PrincipalKey>,
    /// The uids of Nodes that have gone, and may still be stored.
    pub gone: BTreeSet<String>,
    /// Set whenever [`Self::fact`] may have changed.
    pub has_changed: bool,
}

fn created(object: &impl ResourceExt) -> Timestamp {
    object
        .creation_timestamp()
        .map(|time| time.0)
        .unwrap_or_default()
}

impl Request {
    fn is_from(&self, machine: &Machine) -> bool {
        match (
            self.instance.as_ref().zip(machine.instance.as_ref()),
            &self.matched,
        ) {
            (Some((own, theirs)), _) => own == theirs,
            (None, Some(uid)) => *uid == machine.uid,
            (None, None) => {
                self.created >= machine.created
                    || (self.is_ahead
                        && self.created.duration_until(machine.created) <= LONGEST_LEAD)
            }
        }
    }
}

impl Roster {
    pub fn see_node(&mut self, event: Event<LeanNode>) {
        let name = if let Event::Apply(node) | Event::Delete(node) = &event {
            Some(node.name_any())
        } else {
            None
        };
        let uid_of = |roster: &Self, name| {
            roster
                .machines
                .current
                .as_ref()?
                .get(name)
                .map(|machine| machine.uid.clone())
        };
        let old_uid = name.as_ref().and_then(|name| uid_of(self, name));
        let keep = |node: LeanNode| {
            let (created, instance) = (created(&node), node.instance());
            Some(Machine {
                uid: node.uid()?,
                created,
                instance,
                is_ready: node.is_ready(),
                is_managed: node.is_managed(),
                kind: node.node_kind(),
            })
        };
        if !self.machines.apply(event, keep) {
            return;
        }
        self.has_changed = true;
        match &name {
            Some(name) => {
                let gone = old_uid.filter(|old| Some(old) != uid_of(self, name).as_ref());
                self.gone
                    .extend(gone.filter(|uid| self.roles.remove(uid).is_some()));
                self.learn(name);
            }
            None => {
                self.forget_the_gone();
                self.requests
                    .keys()
                    .cloned()
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|name| self.learn(name));
            }
        }
    }

    pub fn see_request(&mut self, event: Event<LeanRequest>) {
        let (request, is_news, is_deleted) = match &event {
            Event::InitApply(request) => (request, false, false),
            Event::Apply(request) => (request, true, false),
            Event::Delete(request) => (request, false, true),
            // A deletion may have been missed. By then, whatever could be learnt from one has been.
            Event::Init => {
                return self.requests.retain(|_, own| {
                    own.values().any(|request| {
                        request.created.duration_until(Timestamp::now()).as_hours() < 24
                    })
                });
            }
            Event::InitDone => return,
        };
        let Some(((name, role), uid)) = request.claim().zip(request.uid()) else {
            return;
        };
        let is_ahead = is_news
            && self
                .machines
                .current
                .as_ref()
                .is_some_and(|machines| !machines.contains_key(name));
        let own = self.requests.entry(name.to_owned()).or_default();
        own.entry(uid.clone()).or_insert(Request {
            role,
            created: created(request),
            instance: request.instance(),
            is_ahead,
            matched: None,
        });
        self.learn(name);
        if is_deleted
            && self
                .requests
                .get_mut(name)
                .is_some_and(|own| own.remove(&uid).is_some() && own.is_empty())
        {
            self.requests.remove(name);
        }
    }

    fn learn(&mut self, name: &str) {
        let Some(machine) = self
            .machines
            .current
            .as_ref()
            .and_then(|machines| machines.get(name))
        else {
            return;
        };
        let own = self
            .requests
            .get_mut(name)
            .into_iter()
            .flat_map(BTreeMap::values_mut)
            .filter(|request| request.is_from(machine));
        let mut own: Vec<&mut Request> = own.collect();
        own.iter_mut()
            .for_each(|request| request.matched = Some(machine.uid.clone()));
        if let Some(latest) = own.into_iter().max_by_key(|request| request.created) {
            self.has_changed |= self
                .roles
                .insert(machine.uid.clone(), latest.role.clone())
                .as_ref()
                != Some(&latest.role);
        }
    }

    fn forget_the_gone(&mut self) {
        let Some(machines) = &self.machines.current else {
            return;
        };
        let present: BTreeSet<&String> = machines.values().map(|machine| &machine.uid).collect();
        self.gone.extend(
            self.roles
                .extract_if(|uid, _| !present.contains(uid))
                .map(|(uid, _)| uid),
        );
    }

    /// What a replica has stored. Before the first list of Nodes, whatever that list lacks has gone.
    /// Afterwards, it may only be newer than this replica's watch.
    pub fn adopt<'a>(&mut self, stored: impl Iterator<Item = (&'a String, &'a BTreeSet<String>)>) {
        let present = self.machines.current.as_ref().map(|machines| {
            machines
                .values()
                .map(|machine| &machine.uid)
                .collect::<BTreeSet<_>>()
        });
        for (role, uids) in stored {
            let role = PrincipalKey::of(role);
            for uid in uids
                .iter()
                .filter(|uid| present.as_ref().is_none_or(|present| present.contains(uid)))
            {
                self.has_changed |= !self.roles.contains_key(uid);
                self.roles
                    .entry(uid.clone())
                    .or_insert_with(|| role.clone());
            }
        }
    }

    pub fn lose_sight(&mut self) {
        (self.machines, self.has_changed) = (Mirror::default(), true);
    }

    pub fn size(&self) -> u32 {
        self.machines
            .current
            .as_ref()
            .map_or(0, |all| all.len().try_into().unwrap_or(u32::MAX))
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
            let (mut roster, case) = (listed(), format!("{event:?}"));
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
        let (mut roster, first) = (listed(), request("a", 10, "", "system:nodes"));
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
