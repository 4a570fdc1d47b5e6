//! Fills in one cluster's ClusterRoles and ClusterRoleBindings, before and after a plan.

use std::sync::Arc;

use serde_json::{Value, json};

use super::change::Action;
use super::kind::ResourceKind;
use super::resource::{Resource, SIDES, Side, items};
use crate::access::{BeforeAfter, Circumstance, Fact, Rbac, RbacObject};
use crate::sources::manifest;
use crate::text::shown;

pub struct PlannedRbac {
    pub states: BeforeAfter<Fact<Rbac>>,
    pub circumstances: Vec<(String, Circumstance)>,
}

/// One object, and the resource that writes or deletes it.
struct Call<'a> {
    resource: &'a Resource,
    object: Arc<RbacObject>,
}

pub fn manages_rbac(resource: &Resource) -> bool {
    !resource.is_data_source
        && SIDES
            .iter()
            .any(|&side| !objects(resource, side).is_empty())
}

/// Lays the plan over what is known of the live cluster.
pub fn planned(live: &Fact<Rbac>, resources: &[&Resource]) -> PlannedRbac {
    let mut planned = PlannedRbac {
        states: BeforeAfter::new(live.clone(), live.clone()),
        circumstances: Vec::new(),
    };
    if resources.is_empty() {
        return planned;
    }
    if !live.is_whole() {
        let stored = resources.iter().flat_map(|it| objects(it, Side::Before));
        planned.states.before = live.changed([], stored);
    }
    // What is unknown is neither a loss nor a gain, so it stands as it was.
    let calls = SIDES.map(|side| {
        let mut calls = Vec::new();
        for &resource in resources.iter().filter(|it| is_known_to_change(it)) {
            let objects = objects(resource, side).into_iter();
            calls.extend(objects.map(|object| Call { resource, object }));
        }
        calls
    });

    let mut written = Vec::new();
    for write in &calls.after {
        let Some(delete) = calls.before.iter().find(|old| may_undo(old, write)) else {
            written.push(Arc::clone(&write.object));
            continue;
        };
        if write.object.may_make_admins() && write.resource.address != delete.resource.address {
            let address = write.resource.address.clone();
            planned.circumstances.push((address, unordered(delete)));
        }
    }
    let deleted = calls.before.iter().map(|call| call.object.as_ref());
    planned.states.after = planned.states.before.changed(deleted, written);
    planned
}

/// Whether the old object is deleted, and that may come after the write of its namesake.
fn may_undo(old: &Call, write: &Call) -> bool {
    let is_same_object = old.object.kind == write.object.kind
        && old.object.metadata.name == write.object.metadata.name;
    if !is_same_object || !old.resource.deletes_object() {
        return false;
    }
    if !std::ptr::eq(old.resource, write.resource) {
        return true;
    }
    // The other types refuse to create an object that exists, and then the delete never runs.
    old.resource.action() == Action::CreateThenDelete
        && old.resource.kind == ResourceKind::KubectlManifest
}

fn unordered(delete: &Call) -> Circumstance {
    let rival = &delete.resource.address;
    Circumstance::Unordered {
        principal: None,
        rival: rival.clone(),
        what: format!(
            "This writes the RBAC object {}, and {} deletes it, in no fixed order. If the write \
             comes first, it is gone until the next apply.",
            shown(&delete.object.metadata.name),
            shown(rival)
        ),
    }
}

fn is_known_to_change(resource: &Resource) -> bool {
    let change = &resource.change;
    if !change.action.writes() && !resource.deletes_object() {
        return false;
    }
    let subject_count = items(change.after.get("subject")).len().max(1);
    let has_unknown_subject =
        (0..subject_count).any(|index| change.holds_unknown(&format!("/subject/{index}/name")));
    let others = [
        "/yaml_body",
        "/manifest",
        "/rule",
        "/role_ref/0/name",
        "/metadata/0/name",
    ];
    !has_unknown_subject && !others.iter().any(|pointer| change.holds_unknown(pointer))
}

fn objects(resource: &Resource, side: Side) -> Vec<Arc<RbacObject>> {
    let typed = typed_object(resource.kind, resource.values(side));
    typed
        .iter()
        .chain(resource.objects(side))
        .filter_map(|object| manifest::rbac_object(object)?.ok())
        .collect()
}

/// Spells one of the provider's own resource types as Kubernetes does.
fn typed_object(kind: ResourceKind, values: &Value) -> Option<Value> {
    let metadata = values.pointer("/metadata/0")?;
    match kind {
        ResourceKind::ClusterRoleBinding => Some(json!({
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": values.pointer("/role_ref/0"),
            "subjects": values.get("subject"),
        })),
        ResourceKind::ClusterRole => Some(json!({
            "kind": "ClusterRole",
            "metadata": metadata,
            "rules": items(values.get("rule")).iter().map(policy_rule).collect::<Value>(),
            "aggregationRule": values.pointer("/aggregation_rule/0").map(aggregation_rule),
        })),
        _ => None,
    }
}

fn policy_rule(rule: &Value) -> Value {
    json!({
        "apiGroups": rule.get("api_groups"),
        "resources": rule.get("resources"),
        "verbs": rule.get("verbs"),
        "resourceNames": rule.get("resource_names"),
    })
}

fn aggregation_rule(rule: &Value) -> Value {
    let selectors = items(rule.get("cluster_role_selectors"))
        .iter()
        .map(|selector| {
            json!({
                "matchLabels": selector.get("match_labels"),
                "matchExpressions": selector.get("match_expressions"),
            })
        });
    json!({"clusterRoleSelectors": selectors.collect::<Value>()})
}
