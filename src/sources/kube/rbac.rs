//! Fills in a cluster's RBAC, once or from a watch.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::Either;
use futures_util::{StreamExt, stream};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, RoleBinding};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, TypeMeta};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use serde::Serialize;
use serde_json::{Value, json};

use crate::access::{Fact, Rbac, RbacObject};
use crate::kube_api::list_all;
use crate::kube_api::watch::{Mirror, events};
use crate::log;
use crate::text::clipped;

const MAX_LOGGED_SUBJECTS: usize = 20;
/// Each batch costs one pass over every binding.
const MAX_EVENTS_AT_ONCE: usize = 1000;

fn kept(object: impl Serialize) -> Option<Arc<RbacObject>> {
    let object = RbacObject::read(&serde_json::to_value(object).ok()?).ok()?;
    object.is_of_interest().then(|| Arc::new(object))
}

/// For commands, which need no watch.
pub async fn read_once(client: &Client) -> kube::Result<Fact<Rbac>> {
    let (roles, bindings) = (
        &Api::<ClusterRole>::all(client.clone()),
        &Api::<ClusterRoleBinding>::all(client.clone()),
    );
    let roles = list_all(
        ListParams::default(),
        |page| async move { roles.list(&page).await },
        kept,
    );
    let bindings = list_all(
        ListParams::default().limit(500),
        |page| async move { bindings.list(&page).await },
        kept,
    );
    Ok(Fact::of_cluster(
        roles.await?.into_iter().chain(bindings.await?),
    ))
}

/// Calls `publish` once both lists are complete, and after each change that may bear on admins.
pub async fn keep_current(client: Client, mut publish: impl FnMut(Fact<Rbac>)) {
    let role_events =
        events(Api::<ClusterRole>::all(client.clone()), Config::default()).map(Either::Left);
    let binding_events =
        events(Api::<ClusterRoleBinding>::all(client), Config::default()).map(Either::Right);
    let mut batches =
        pin!(stream::select(role_events, binding_events).ready_chunks(MAX_EVENTS_AT_ONCE));
    let (mut roles, mut bindings, mut last) =
        (Mirror::default(), Mirror::default(), Fact::<Rbac>::Unknown);
    while let Some(batch) = batches.next().await {
        let mut has_changed = false;
        for event in batch {
            has_changed |= match event {
                Either::Left(event) => roles.apply(event, kept),
                Either::Right(event) => bindings.apply(event, kept),
            };
        }
        let (true, Some(roles), Some(bindings)) = (has_changed, &roles.current, &bindings.current)
        else {
            continue;
        };
        let rbac = Fact::of_cluster(roles.values().chain(bindings.values()).cloned());
        publish(rbac.clone());
        if let Some(admins) = rbac
            .seen()
            .map(|new| &new.admins)
            .filter(|&new| last.seen().is_none_or(|old| old.admins != *new))
        {
            let fields = json!({
                "groups": first(&admins.groups),
                "users": first(&admins.users),
                "groupCount": admins.groups.len(),
                "userCount": admins.users.len(),
            });
            log::info("admins by ClusterRoleBinding", fields);
        }
        last = rbac;
    }
}

/// There is a line for each change, so whole lists would grow the log with the square of the bindings.
fn first(subjects: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    subjects
        .iter()
        .take(MAX_LOGGED_SUBJECTS)
        .map(|(name, binding)| (clipped(name, 200), binding.clone()))
        .collect()
}

/// Every user that a RoleBinding names.
pub async fn namespaced_users(client: &Client) -> kube::Result<BTreeSet<String>> {
    let bindings = &Api::<RoleBinding>::all(client.clone());
    let subjects = list_all(
        ListParams::default().limit(500),
        |page| async move { bindings.list(&page).await },
        |binding| binding.subjects,
    );
    Ok(subjects
        .await?
        .into_iter()
        .flatten()
        .filter(|subject| subject.kind == "User")
        .map(|subject| subject.name)
        .collect())
}

/// Every object of one kind, whole, for a repair that must know whom else it would raise.
pub async fn manifests(client: &Client, kind: &str) -> kube::Result<Vec<Value>> {
    let api = &Api::<DynamicObject>::all_with(client.clone(), &resource(kind));
    let types = TypeMeta {
        api_version: "rbac.authorization.k8s.io/v1".to_owned(),
        kind: kind.to_owned(),
    };
    let whole = |object: DynamicObject| {
        serde_json::to_value(DynamicObject {
            types: Some(types.clone()),
            ..object
        })
        .ok()
    };
    list_all(
        ListParams::default().limit(500),
        |page| async move { api.list(&page).await },
        whole,
    )
    .await
}

pub fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(
        "rbac.authorization.k8s.io",
        "v1",
        kind,
    ))
}
