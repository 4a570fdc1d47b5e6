//! Random sequences of writes to the map, RBAC and AWS, held against a plain replay that uses none of
//! the history's code, and works out who has access by itself.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;

use super::simulation::{Simulation, approved, binding, key, role};
use crate::access::{EntryType, Facts};
use crate::aws_auth::Document;
use crate::rules::tests::{entry, map};
use crate::rules::world::World;
use crate::rules::worlds::seeded;

const MAPPED: [char; 4] = ['a', 'b', 'c', 'd'];
/// An admin and a node role, which get in by access entries.
const IN_AWS: [char; 2] = ['e', 'm'];
const GROUPS: [&str; 3] = ["one", "two", "system:masters"];

#[derive(Clone, Debug)]
enum Event {
    Map(char, Vec<&'static str>),
    Remove(char, bool),
    Bind(&'static str, &'static str, Vec<&'static str>),
    Unbind(&'static str, Option<char>),
    Role(&'static str),
    Entry(char, bool),
    DeleteRole,
    Accept(char),
    ToggleOutage,
    Restore,
    /// The stored versions and records are replaced by those of another cluster, under a running guard.
    ReplaceStore,
}

fn event() -> impl Strategy<Value = Event> {
    let (name, bindings) = (|| select(&MAPPED), || select(&["first", "second"]));
    prop_oneof![
        4 => (name(), subsequence(&GROUPS, 0..2)).prop_map(|(name, groups)| Event::Map(name, groups)),
        3 => (name(), any::<bool>()).prop_map(|(name, is_approved)| Event::Remove(name, is_approved)),
        4 => (bindings(), select(&["cluster-admin", "all", "view"]), subsequence(&GROUPS[..2], 0..=2)).prop_map(|(name, role, groups)| Event::Bind(name, role, groups)),
        2 => (bindings(), proptest::option::of(name())).prop_map(|(name, approval)| Event::Unbind(name, approval)),
        2 => select(&["*", "get"]).prop_map(Event::Role),
        2 => (select(&IN_AWS), any::<bool>()).prop_map(|(name, exists)| Event::Entry(name, exists)),
        1 => select([&MAPPED[..], &IN_AWS].concat()).prop_map(Event::Accept),
        3 => select(vec![Event::ToggleOutage, Event::ToggleOutage, Event::Restore, Event::Restore, Event::DeleteRole, Event::ReplaceStore]),
    ]
}

fn groups_in(cluster: &Simulation) -> BTreeMap<char, Vec<String>> {
    let text = cluster.live.as_ref().unwrap().data["mapRoles"].clone();
    let items: Option<Vec<Value>> = serde_yaml::from_str(&text).unwrap();
    let read = |item: Value| {
        (
            item["rolearn"].as_str().unwrap().chars().last().unwrap(),
            serde_json::from_value(item["groups"].clone()).unwrap(),
        )
    };
    items.unwrap_or_default().into_iter().map(read).collect()
}

fn written(groups: BTreeMap<char, Vec<String>>) -> Document {
    map(&groups
        .iter()
        .map(|(name, groups)| entry(&name.to_string(), "pat", &groups.join(", ")))
        .collect::<String>())
}

fn has_entry(cluster: &Simulation, name: char) -> bool {
    !cluster
        .aws
        .eks
        .seen()
        .unwrap()
        .entries_of(Some(&key(name)))
        .is_empty()
}

/// `f` is always an admin. The node role's entry may outlive it.
fn aws(entries: impl Fn(char) -> bool, has_node_role: bool) -> Facts {
    let mut world = MAPPED
        .iter()
        .chain(&IN_AWS)
        .fold(World::new("").admin("f"), |world, name| {
            world.role(&name.to_string())
        });
    world = if entries('e') {
        world.admin("e")
    } else {
        world
    };
    world = if entries('m') {
        world.entry("m", EntryType::Linux, &[])
    } else {
        world
    };
    if has_node_role {
        world
    } else {
        world.deleted("m")
    }
    .facts()
}

#[derive(Default)]
struct Replay {
    has_node_role: bool,
    /// The history sees only the sum of an outage.
    last_seen: BTreeSet<char>,
    open: BTreeSet<char>,
}

impl Replay {
    fn with_access(&self, cluster: &Simulation) -> BTreeSet<char> {
        let is_wide = |role: &Value| {
            cluster
                .objects
                .get(&format!(
                    "ClusterRole {}",
                    role.as_str().unwrap_or_default()
                ))
                .is_some_and(|role| role["rules"].to_string().contains(r#""verbs":["*"]"#))
        };
        let subjects = cluster
            .objects
            .values()
            .filter(|binding| is_wide(&binding["roleRef"]["name"]))
            .flat_map(|binding| binding["subjects"].as_array().unwrap());
        let wide: Vec<&str> = subjects
            .map(|subject| subject["name"].as_str().unwrap())
            .chain(["system:masters"])
            .collect();
        let admins = groups_in(cluster)
            .into_iter()
            .filter(|(_, groups)| groups.iter().any(|group| wide.contains(&group.as_str())));
        let by_entry = IN_AWS
            .into_iter()
            .filter(|name| has_entry(cluster, *name) && (*name == 'e' || self.has_node_role));
        admins.map(|(name, _)| name).chain(by_entry).collect()
    }

    fn observe(&mut self, cluster: &Simulation, meant: Option<char>) {
        let now = self.with_access(cluster);
        let lost = self.last_seen.iter().filter(|name| Some(**name) != meant);
        self.open = self
            .open
            .iter()
            .chain(lost)
            .copied()
            .filter(|name| !now.contains(name))
            .collect();
        self.last_seen = now;
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_open_is_what_the_replay_says_and_restore_changes_exactly_that(events in vec(event(), 1..20)) {
        let first = [('a', "one"), ('b', "one"), ('c', "two"), ('d', "system:masters")].map(|(name, group)| (name, vec![group.to_owned()]));
        let (mut cluster, mut replay) = (Simulation::new(written(first.into())), Replay { has_node_role: true, ..Replay::default() });
        cluster.apply(role("all", "*")).apply(binding("first", "all", &["one"])).set_aws(aws(|_| true, true));
        replay.observe(&cluster, None);
        let elsewhere = super::backups::with_many_approvals();
        for event in events.into_iter().chain([Event::Restore]) {
            let (mut groups, mut meant) = (groups_in(&cluster), None);
            match event {
                Event::Map(name, its_groups) => {
                    groups.insert(name, its_groups.into_iter().map(str::to_owned).collect());
                    cluster.write(written(groups));
                }
                Event::Remove(name, is_approved) => {
                    meant = groups.remove(&name).and(Some(name)).filter(|_| is_approved && cluster.is_up);
                    replay.open.retain(|lost| Some(*lost) != meant);
                    cluster.write(approved(written(groups.clone()), &String::from_iter(meant))).write(written(groups));
                }
                Event::Bind(name, role, groups) => {
                    // A binding's role cannot be changed in place.
                    if cluster.objects.get(&format!("ClusterRoleBinding {name}")).is_some_and(|binding| binding["roleRef"]["name"] != role) {
                        cluster.unbind(name);
                    } else {
                        cluster.apply(binding(name, role, &groups));
                    }
                }
                Event::Unbind(name, approval) => {
                    meant = approval.filter(|name| cluster.is_up && !replay.open.contains(name));
                    cluster.write(approved(written(groups.clone()), &String::from_iter(meant))).unbind(name).write(written(groups));
                }
                Event::Role(verb) => drop(cluster.apply(role("all", verb))),
                Event::Entry(name, exists) => {
                    let facts = aws(|role| if role == name { exists } else { has_entry(&cluster, role) }, replay.has_node_role);
                    cluster.set_aws(facts);
                }
                Event::DeleteRole if !replay.open.contains(&'m') => {
                    replay.has_node_role = false;
                    cluster.set_aws(aws(|role| has_entry(&cluster, role), false));
                }
                Event::ReplaceStore if cluster.is_up => drop(cluster.replace_stored_objects(&elsewhere)),
                Event::DeleteRole | Event::ReplaceStore => {}
                Event::ToggleOutage => drop(cluster.set_up(!cluster.is_up)),
                Event::Accept(name) => {
                    replay.observe(cluster.set_up(true), None);
                    replay.open.remove(&name);
                    cluster.accept(name);
                }
                Event::Restore => {
                    replay.observe(cluster.set_up(true), None);
                    let mut expected = &replay.last_seen | &replay.open;
                    // No repair can make a role again.
                    expected.retain(|name| *name != 'm' || replay.has_node_role);
                    prop_assert_eq!(replay.with_access(cluster.restore(true)), expected);
                }
            }
            if cluster.is_up {
                replay.observe(&cluster, meant);
                prop_assert_eq!(&cluster.open().chars().collect::<BTreeSet<_>>(), &replay.open);
            }
        }
    }
}
