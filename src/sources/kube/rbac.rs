//! Reads a cluster's RBAC, once or from a watch.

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
use crate::kube_api::list_objects;
use crate::kube_api::watch::{Mirror, events};
use crate::log;
use crate::text::clipped;

const MAX_LOGGED_SUBJECTS: usize = 20;
/// Each batch costs one pass over every binding.
const MAX_EVENTS_AT_ONCE: usize = 1000;
const LARGE_PAGE: u32 = 500;

/// Reduces a ClusterRole or a ClusterRoleBinding to what matters, if it can bear on who is an
/// admin.
fn kept(object: impl Serialize) -> Option<Arc<RbacObject>> {
    let object = RbacObject::read(&serde_json::to_value(object).ok()?).ok()?;
    object.is_of_interest().then(|| Arc::new(object))
}

pub async fn read_once(client: &Client) -> kube::Result<Fact<Rbac>> {
    let roles = Api::<ClusterRole>::all(client.clone());
    let bindings = Api::<ClusterRoleBinding>::all(client.clone());
    let mut objects = list_objects(&roles, ListParams::default(), kept).await?;
    objects.extend(list_objects(&bindings, ListParams::default().limit(LARGE_PAGE), kept).await?);
    Ok(Fact::of_cluster(objects))
}

/// Calls `publish` once both lists are complete, and after each change that may bear on admins.
pub async fn keep_current(client: Client, mut publish: impl FnMut(Fact<Rbac>)) {
    let role_events =
        events(Api::<ClusterRole>::all(client.clone()), Config::default()).map(Either::Left);
    let binding_events =
        events(Api::<ClusterRoleBinding>::all(client), Config::default()).map(Either::Right);
    let mut batches =
        pin!(stream::select(role_events, binding_events).ready_chunks(MAX_EVENTS_AT_ONCE));
    let mut roles = Mirror::default();
    let mut bindings = Mirror::default();
    let mut previous = Fact::Unknown;
    while let Some(batch) = batches.next().await {
        let mut has_changed = false;
        for event in batch {
            has_changed |= match event {
                Either::Left(event) => roles.apply(event, kept),
                Either::Right(event) => bindings.apply(event, kept),
            };
        }
        if has_changed
            && let Some(roles) = &roles.current
            && let Some(bindings) = &bindings.current
        {
            let rbac = Fact::of_cluster(roles.values().chain(bindings.values()).cloned());
            publish(rbac.clone());
            log_admins_if_changed(&previous, &rbac);
            previous = rbac;
        }
    }
}

fn log_admins_if_changed(previous: &Fact<Rbac>, current: &Fact<Rbac>) {
    let Some(Rbac { admins, .. }) = current.seen() else {
        return;
    };
    if previous
        .seen()
        .is_some_and(|previous| previous.admins == *admins)
    {
        return;
    }
    let fields = json!({
        "groups": first_few(&admins.groups),
        "users": first_few(&admins.users),
        "groupCount": admins.groups.len(),
        "userCount": admins.users.len(),
    });
    log::info("admins by ClusterRoleBinding", fields);
}

/// Each change logs a line, so whole lists would grow the log with the square of the bindings.
fn first_few(subjects: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    subjects
        .iter()
        .take(MAX_LOGGED_SUBJECTS)
        .map(|(name, binding)| (clipped(name, 200), binding.clone()))
        .collect()
}

/// Every user that a RoleBinding names.
pub async fn namespaced_users(client: &Client) -> kube::Result<BTreeSet<String>> {
    let api = Api::<RoleBinding>::all(client.clone());
    let params = ListParams::default().limit(LARGE_PAGE);
    let subjects = list_objects(&api, params, |binding| binding.subjects).await?;
    let users = subjects
        .into_iter()
        .flatten()
        .filter(|subject| subject.kind == "User");
    Ok(users.map(|user| user.name).collect())
}

/// Every object of one kind, in full. A repair needs them to see who else it would give rights to.
pub async fn manifests(client: &Client, kind: &str) -> kube::Result<Vec<Value>> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource(kind));
    // The items of a list come without their apiVersion and kind.
    let with_types = |mut object: DynamicObject| {
        object.types = Some(TypeMeta {
            api_version: "rbac.authorization.k8s.io/v1".to_owned(),
            kind: kind.to_owned(),
        });
        serde_json::to_value(object).ok()
    };
    list_objects(&api, ListParams::default().limit(LARGE_PAGE), with_types).await
}

pub fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(
        "rbac.authorization.k8s.io",
        "v1",
        kind,
    ))
}
