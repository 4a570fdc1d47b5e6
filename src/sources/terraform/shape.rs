//! Checks that the attributes which decide access have the types that their providers give them.
//!
//! The readers take a value of another type for a missing one. Without this check, a damaged plan
//! could hide a loss.

use serde_json::Value;

use super::change::Action;
use super::kind::ResourceKind;
use super::resource::{Resource, block};
use crate::access::AuthMode;

#[derive(Clone, Copy)]
enum Shape {
    /// A string that a managed resource must have, unless it is unknown until apply.
    RequiredText,
    Text,
    TextList,
    TextMap,
    Object,
    /// A list of objects. `awscc` gives a single nested object bare.
    Blocks,
}

impl Shape {
    fn fits(self, value: &Value) -> bool {
        let is_text = |item: &Value| item.is_string() || item.is_null();
        let is_object = |item: &Value| item.is_object() || item.is_null();
        match (self, value) {
            (_, Value::Null) | (Self::RequiredText | Self::Text, Value::String(_)) => true,
            (Self::TextList, Value::Array(items)) => items.iter().all(is_text),
            (Self::TextMap, Value::Object(fields)) => fields.values().all(is_text),
            (Self::Blocks, Value::Array(items)) => items.iter().all(is_object),
            (Self::Object | Self::Blocks, Value::Object(_)) => true,
            _ => false,
        }
    }
}

fn attributes(kind: ResourceKind) -> &'static [(&'static str, Shape)] {
    use Shape::{Blocks, Object, RequiredText, Text, TextList, TextMap};
    match kind {
        ResourceKind::ConfigMap | ResourceKind::ConfigMapData => &[
            ("/metadata", Blocks),
            ("/metadata/0/name", Text),
            ("/metadata/0/namespace", Text),
            ("/data", TextMap),
        ],
        ResourceKind::Annotations => &[("/metadata", Blocks), ("/annotations", TextMap)],
        ResourceKind::Manifest => &[("/manifest", Object)],
        ResourceKind::KubectlManifest => &[("/yaml_body", Text)],
        ResourceKind::HelmRelease => &[("/name", RequiredText), ("/namespace", Text)],
        ResourceKind::ClusterRole => &[("/metadata", Blocks), ("/rule", Blocks)],
        ResourceKind::ClusterRoleBinding => &[
            ("/metadata", Blocks),
            ("/role_ref", Blocks),
            ("/subject", Blocks),
        ],
        ResourceKind::Cluster => &[
            ("/name", Text),
            ("/access_config", Blocks),
            ("/compute_config", Blocks),
        ],
        ResourceKind::AccessEntry => &[
            ("/cluster_name", Text),
            ("/principal_arn", RequiredText),
            ("/type", Text),
            ("/kubernetes_groups", TextList),
            ("/user_name", Text),
            ("/username", Text),
            ("/access_policies", Blocks),
        ],
        ResourceKind::PolicyAssociation => &[
            ("/cluster_name", Text),
            ("/principal_arn", RequiredText),
            ("/policy_arn", RequiredText),
            ("/access_scope", Blocks),
            ("/access_scope/0/type", RequiredText),
            ("/access_scope/0/namespaces", TextList),
        ],
        ResourceKind::NodeGroup => &[("/node_role_arn", Text), ("/node_role", Text)],
        ResourceKind::FargateProfile => &[("/pod_execution_role_arn", Text)],
        ResourceKind::InstanceProfile => &[("/role", Text), ("/roles", TextList)],
        ResourceKind::PermissionSet => &[("/name", RequiredText)],
        _ => &[],
    }
}

/// Says what is wrong with a resource. It never quotes a value, since plans hold secrets.
pub fn fault(resource: &Resource) -> Option<String> {
    let change = &resource.change;
    let has_after = !change.after.is_null() || change.is_unknown("");
    if let Some(fault) = change.action.fault(!change.before.is_null(), has_after) {
        return Some(fault.to_owned());
    }
    let after_fault = fault_in(resource, &change.after, |pointer| {
        change.is_unknown(pointer)
    });
    if let Some(fault) = fault_in(resource, &change.before, |_| false).or(after_fault) {
        return Some(fault);
    }
    let differs = |pointer: &str| change.before.pointer(pointer) != change.after.pointer(pointer);
    if change.action == Action::NoOp {
        let (pointer, _) = attributes(resource.kind)
            .iter()
            .find(|(pointer, _)| differs(pointer))?;
        return Some(format!("it is a no-op, and its {} changes", name(pointer)));
    }
    None
}

fn fault_in(
    resource: &Resource,
    values: &Value,
    is_unknown: impl Fn(&str) -> bool,
) -> Option<String> {
    match values {
        Value::Null => return None,
        Value::Object(_) => {}
        _ => return Some("its values are not an object".to_owned()),
    }
    for &(pointer, shape) in attributes(resource.kind) {
        let value = values.pointer(pointer).unwrap_or(&Value::Null);
        if !shape.fits(value) {
            return Some(format!("its {} has the wrong type", name(pointer)));
        }
        let is_required = matches!(shape, Shape::RequiredText) && !resource.is_data_source;
        if is_required && value.is_null() && !is_unknown(pointer) {
            return Some(format!("it has no {}", name(pointer)));
        }
    }
    let mode = block(values, "access_config")?.get("authentication_mode")?;
    let is_valid =
        mode.is_null() || mode == "" || mode.as_str().and_then(AuthMode::parse).is_some();
    (!is_valid)
        .then(|| "its authentication_mode is not CONFIG_MAP, API_AND_CONFIG_MAP or API".to_owned())
}

fn name(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace("/0/", ".")
}
