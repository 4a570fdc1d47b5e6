//! Fills in one cluster's RBAC, before and after a plan.

use std::sync::Arc;

use serde_json::{Value, json};

use super::resource::{Resource, ResourceKind, Side};
use crate::access::{Fact, Rbac, RbacObject};
use crate::sources::manifest;

pub fn manages_rbac(resource: &Resource) -> bool {
    !resource.is_data_source
        && [Side::Before, Side::After]
            .into_iter()
            .any(|side| !objects(resource, side).is_empty())
}

/// On top of what is known of the live cluster.
pub fn before_and_after(live: &Fact<Rbac>, resources: &[&Resource]) -> [Fact<Rbac>; 2] {
    if resources.is_empty() {
        return [live.clone(), live.clone()];
    }
    let all = |side, resources: &[&Resource]| {
        resources
            .iter()
            .flat_map(|resource| objects(resource, side))
            .collect::<Vec<_>>()
    };
    let before = if live.is_whole() {
        live.clone()
    } else {
        live.changed([], all(Side::Before, resources))
    };
    // What is unknown is neither a loss nor a gain, so it stands as it was.
    let changing: Vec<&Resource> = resources
        .iter()
        .copied()
        .filter(|resource| is_known_to_change(resource))
        .collect();
    let after = before.changed(
        all(Side::Before, &changing).iter().map(Arc::as_ref),
        all(Side::After, &changing),
    );
    [before, after]
}

fn is_known_to_change(Resource { change, .. }: &Resource) -> bool {
    let subjects = (0..change
        .after
        .get("subject")
        .and_then(Value::as_array)
        .map_or(1, Vec::len))
        .map(|n| format!("/subject/{n}/name"));
    let others = [
        "/yaml_body",
        "/manifest",
        "/rule",
        "/role_ref/0/name",
        "/metadata/0/name",
    ]
    .map(str::to_owned);
    let is_kept = change.does("delete")
        && !change.writes()
        && change.before.get("apply_only") == Some(&Value::Bool(true));
    (change.writes() || change.does("delete"))
        && !is_kept
        && !subjects
            .chain(others)
            .any(|pointer| change.holds_unknown(&pointer))
}

fn objects(resource: &Resource, side: Side) -> Vec<Arc<RbacObject>> {
    let typed = typed_object(resource.kind, resource.values(side));
    typed
        .iter()
        .chain(resource.objects(side))
        .filter_map(|object| manifest::rbac_object(object)?.ok())
        .collect()
}

/// The provider's own resource types, as Kubernetes spells them.
fn typed_object(kind: ResourceKind, values: &Value) -> Option<Value> {
    let each = |list: Option<&Value>, respell: fn(&Value) -> Value| -> Value {
        list.and_then(Value::as_array)
            .into_iter()
            .flatten()
            .map(respell)
            .collect()
    };
    let metadata = values.pointer("/metadata/0")?;
    match kind {
        ResourceKind::ClusterRoleBinding => Some(json!({
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": values.pointer("/role_ref/0"),
            "subjects": values.get("subject"),
        })),
        ResourceKind::ClusterRole => {
            let rule = |rule: &Value| {
                let [groups, resources, verbs, names] =
                    ["api_groups", "resources", "verbs", "resource_names"]
                        .map(|name| rule.get(name));
                json!({"apiGroups": groups, "resources": resources, "verbs": verbs, "resourceNames": names})
            };
            let selector = |selector: &Value| json!({"matchLabels": selector.get("match_labels"), "matchExpressions": selector.get("match_expressions")});
            let aggregation = values.pointer("/aggregation_rule/0");
            Some(json!({
                "kind": "ClusterRole",
                "metadata": metadata,
                "rules": each(values.get("rule"), rule),
                "aggregationRule": aggregation.map(|rule| json!({"clusterRoleSelectors": each(rule.get("cluster_role_selectors"), selector)})),
            }))
        }
        _ => None,
    }
}
