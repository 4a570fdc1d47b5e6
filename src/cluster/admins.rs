//! Admins without configuration: whoever a ClusterRoleBinding ties to an all-powerful role.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Subject};
use kube::api::ListParams;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::watch;

use super::list_all;
use super::watch::{events, first_value};
use crate::log;
use crate::policy::{BoundAdmins, Policy};

/// Binding these makes every caller an admin, which says nothing about an entry.
const EVERYONE: [&str; 2] = ["system:authenticated", "system:unauthenticated"];

/// The flags' policy with the cluster's admins, once those are known.
#[derive(Clone)]
pub struct CurrentPolicy(watch::Receiver<Option<Arc<Policy>>>);

impl CurrentPolicy {
    pub fn fixed(policy: Policy) -> Self {
        Self(watch::channel(Some(Arc::new(policy))).1)
    }

    pub fn watch(client: Client, policy: Policy) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(keep_current(client, policy, sender));
        Self(receiver)
    }

    pub fn is_known(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub async fn get(&self) -> Arc<Policy> {
        first_value(&mut self.0.clone()).await
    }
}

struct Binding {
    role: String,
    subjects: Vec<Subject>,
}

fn all_powerful(role: ClusterRole) -> Option<()> {
    let is_all = |list: Option<&Vec<String>>| list.is_some_and(|list| list.iter().any(|item| item == "*"));
    let grants_all = |rule: &PolicyRule| {
        [Some(&rule.verbs), rule.resources.as_ref(), rule.api_groups.as_ref()].into_iter().all(is_all)
            && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
    };
    role.rules?.iter().any(grants_all).then_some(())
}

fn of_people(binding: ClusterRoleBinding) -> Option<Binding> {
    let mut subjects = binding.subjects?;
    subjects.retain(|subject| {
        subject.kind == "User" || (subject.kind == "Group" && !EVERYONE.contains(&subject.name.as_str()))
    });
    (!subjects.is_empty()).then_some(Binding { role: binding.role_ref.name, subjects })
}

fn bound_admins(roles: &BTreeMap<String, ()>, bindings: &BTreeMap<String, Binding>) -> BoundAdmins {
    let mut admins = BoundAdmins::default();
    for (name, binding) in bindings {
        if binding.role == "cluster-admin" || roles.contains_key(&binding.role) {
            for subject in &binding.subjects {
                let of_kind = if subject.kind == "User" { &mut admins.users } else { &mut admins.groups };
                of_kind.entry(subject.name.clone()).or_insert_with(|| name.clone());
            }
        }
    }
    admins
}

/// For commands, which need no watch.
pub async fn read_once(client: &Client) -> kube::Result<BoundAdmins> {
    let (roles, bindings) = (&Api::<ClusterRole>::all(client.clone()), &Api::<ClusterRoleBinding>::all(client.clone()));
    let roles = list_all(
        ListParams::default(),
        |page| async move { roles.list(&page).await },
        |role| Some((role.name_any(), all_powerful(role)?)),
    );
    let bindings = list_all(
        ListParams::default(),
        |page| async move { bindings.list(&page).await },
        |binding| Some((binding.name_any(), of_people(binding)?)),
    );
    Ok(bound_admins(&roles.await?.into_iter().collect(), &bindings.await?.into_iter().collect()))
}

/// What matters of each object, by name. A new list replaces it only once complete.
struct Mirror<T> {
    current: Option<BTreeMap<String, T>>,
    listing: BTreeMap<String, T>,
}

impl<T> Mirror<T> {
    fn new() -> Self {
        Self { current: None, listing: BTreeMap::new() }
    }

    fn apply<K: ResourceExt>(&mut self, event: Event<K>, keep: fn(K) -> Option<T>) {
        let (target, name, kept) = match event {
            Event::Init => return self.listing.clear(),
            Event::InitDone => return self.current = Some(std::mem::take(&mut self.listing)),
            Event::InitApply(object) => (&mut self.listing, object.name_any(), keep(object)),
            Event::Apply(object) => (self.current.get_or_insert_default(), object.name_any(), keep(object)),
            Event::Delete(object) => (self.current.get_or_insert_default(), object.name_any(), None),
        };
        match kept {
            Some(kept) => target.insert(name, kept),
            None => target.remove(&name),
        };
    }
}

async fn keep_current(client: Client, policy: Policy, sender: watch::Sender<Option<Arc<Policy>>>) {
    let mut role_events = pin!(events(Api::<ClusterRole>::all(client.clone()), Config::default()));
    let mut binding_events = pin!(events(Api::<ClusterRoleBinding>::all(client), Config::default()));
    let (mut roles, mut bindings) = (Mirror::new(), Mirror::new());
    loop {
        tokio::select! {
            Some(event) = role_events.next() => roles.apply(event, all_powerful),
            Some(event) = binding_events.next() => bindings.apply(event, of_people),
            else => return,
        }
        let (Some(roles), Some(bindings)) = (&roles.current, &bindings.current) else { continue };
        let bound = bound_admins(roles, bindings);
        if sender.borrow().as_ref().is_none_or(|current| current.bound != bound) {
            let fields = json!({"groups": bound.groups, "users": bound.users});
            sender.send_replace(Some(Arc::new(Policy { bound, ..policy.clone() })));
            log::info("admins by ClusterRoleBinding", fields);
        }
    }
}
