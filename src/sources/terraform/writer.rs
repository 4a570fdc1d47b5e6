//! The resource types that write aws-auth, brought to one shape.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::resource::{Resource, ResourceKind, Side, text};
use crate::aws_auth::{
    ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, BREAK_GLASS, Document, Key, NAME, NAMESPACE,
};
use crate::sources::manifest;

pub const DEFAULT_FIELD_MANAGER: &str = "Terraform";

pub struct Writer<'a> {
    pub resource: &'a Resource,
    /// What it declared, if it was aws-auth.
    pub before: Option<Document>,
    /// What it declares, if it is aws-auth. Unknown keys are missing from it.
    pub after: Option<Document>,
    /// The whole stored map, where the provider refreshed it.
    pub refreshed: Option<Document>,
    /// The same for the other side, which in `resource_drift` is what the refresh found.
    pub stored_after: Option<Document>,
    pub unknown_keys: BTreeSet<String>,
    /// `unknown_keys` is every key, for want of any hint.
    pub has_guessed_keys: bool,
    pub has_unknown_overrides: bool,
}

impl<'a> Writer<'a> {
    pub fn of(resource: &'a Resource) -> Option<Self> {
        let change = &resource.change;
        let (data, annotations) = match resource.kind {
            ResourceKind::ConfigMap | ResourceKind::ConfigMapData => {
                ("/data", "/metadata/0/annotations")
            }
            ResourceKind::Annotations | ResourceKind::Labels => ("/data", "/annotations"),
            ResourceKind::Manifest => ("/manifest/data", "/manifest/metadata/annotations"),
            ResourceKind::KubectlManifest => ("/yaml_body", "/yaml_body"),
            _ => return None,
        };
        let declared = |side, values: &Value| match resource.kind {
            _ if values.is_null() => None,
            ResourceKind::Manifest => from_object(values.get("manifest")?),
            ResourceKind::KubectlManifest => from_yaml_body(resource.objects(side), values),
            _ => from_attributes(values, annotations),
        };
        let before = declared(Side::Before, &change.before);
        let mut after = declared(Side::After, &change.after);
        let is_all_unknown = change.is_unknown(data);
        // A body that is not known yet hides its name too.
        let is_name_unknown = is_all_unknown
            && matches!(
                resource.kind,
                ResourceKind::Manifest | ResourceKind::KubectlManifest
            );
        if after.is_none()
            && change.writes()
            && (is_name_unknown
                || change.is_unknown("/metadata/0/name")
                || change.is_unknown("/metadata/0/namespace"))
        {
            after = before.as_ref().map(|before| Document {
                data: strings(change.after.pointer(data)),
                ..before.clone()
            });
        }
        let mut unknown_keys: BTreeSet<String> = change.unknown_keys(data).cloned().collect();
        // With the key names unknown too, the ones that it had are the best guide.
        let has_guessed_keys =
            is_all_unknown && before.as_ref().is_none_or(|before| before.data.is_empty());
        if has_guessed_keys {
            unknown_keys.extend(Key::ALL.map(|key| key.name().to_owned()));
        } else if is_all_unknown {
            unknown_keys.extend(before.iter().flat_map(|before| before.data.keys().cloned()));
        }
        if let Some(after) = &mut after {
            after.data.retain(|key, _| !unknown_keys.contains(key));
        }
        let refreshed = match resource.kind {
            ResourceKind::ConfigMap => before.clone(),
            ResourceKind::Manifest => change.before.get("object").and_then(from_object),
            _ => None,
        };
        let has_unknown_overrides = change.is_unknown(annotations)
            || change
                .unknown_keys(annotations)
                .any(|key| [ALLOW_REMOVAL, ALLOW_UNTIL, BREAK_GLASS].contains(&key.as_str()));
        (before.is_some() || after.is_some()).then_some(Self {
            resource,
            before,
            after,
            refreshed,
            stored_after: change.after.get("object").and_then(from_object),
            unknown_keys,
            has_guessed_keys,
            has_unknown_overrides,
        })
    }

    /// Whether it owns the object, and not just some keys or annotations in it.
    pub fn owns_object(&self) -> bool {
        !matches!(
            self.resource.kind,
            ResourceKind::ConfigMapData | ResourceKind::Annotations | ResourceKind::Labels
        )
    }

    /// For the types that apply a fragment server-side.
    pub fn field_manager(&self) -> Option<&str> {
        let change = &self.resource.change;
        let stated =
            text(&change.after, "/field_manager").or(text(&change.before, "/field_manager"));
        (!self.owns_object()).then(|| stated.unwrap_or(DEFAULT_FIELD_MANAGER))
    }

    pub fn removes(&self) -> bool {
        let change = &self.resource.change;
        self.before.is_some()
            && change.does("delete")
            && change.before.get("apply_only") != Some(&Value::Bool(true))
    }

    pub fn applies(&self) -> bool {
        self.after.is_some() && self.resource.change.writes()
    }

    /// The keys that it declares once the plan is applied.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.after
            .iter()
            .flat_map(|after| after.data.keys().chain(&self.unknown_keys))
    }
}

fn strings(map: Option<&Value>) -> BTreeMap<String, String> {
    let pairs = map.and_then(Value::as_object).into_iter().flatten();
    pairs
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

fn document(
    values: &Value,
    metadata: &str,
    annotations: &str,
    resource_version: &str,
) -> Option<Document> {
    let field = |name: &str| text(values, &format!("{metadata}/{name}"));
    let is_config_map = text(values, "/kind").is_none_or(|kind| kind == "ConfigMap");
    (is_config_map && field("name")? == NAME && field("namespace")? == NAMESPACE).then(|| {
        Document {
            data: strings(values.get("data")),
            immutable: values.get("immutable") == Some(&Value::Bool(true)),
            annotations: Annotations::pick(&strings(values.pointer(annotations))),
            resource_version: field(resource_version).map(str::to_owned),
            ..Document::default()
        }
    })
}

fn from_attributes(values: &Value, annotations: &str) -> Option<Document> {
    document(values, "/metadata/0", annotations, "resource_version")
}

fn from_object(object: &Value) -> Option<Document> {
    document(
        object,
        "/metadata",
        "/metadata/annotations",
        "resourceVersion",
    )
}

fn from_yaml_body(objects: &[Value], values: &Value) -> Option<Document> {
    let object = objects
        .iter()
        .find(|object| manifest::is_namesake(object))?;
    let overridden = text(values, "/override_namespace").filter(|namespace| !namespace.is_empty());
    (overridden.or(manifest::metadata(object, "namespace"))? == NAMESPACE)
        .then(|| manifest::document(object).ok())?
}
