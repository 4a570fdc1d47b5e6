//! Brings the resource types that write aws-auth to one shape.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::kind::ResourceKind;
use super::resource::{Resource, Side, text};
use crate::aws_auth::{
    ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, BREAK_GLASS, Document, Key, NAME, NAMESPACE,
};
use crate::sources::manifest;

pub const DEFAULT_FIELD_MANAGER: &str = "Terraform";

/// A resource that writes all or part of aws-auth.
pub struct Writer<'a> {
    pub resource: &'a Resource,
    /// What it declared, if it was for aws-auth.
    pub before: Option<Document>,
    /// What it declares, if it is for aws-auth. The keys in `unknown_keys` are left out.
    pub after: Option<Document>,
    /// The whole stored map, where the provider refreshed it.
    pub refreshed: Option<Document>,
    /// The whole stored map on the other side. In `resource_drift`, that is what the refresh found.
    pub stored_after: Option<Document>,
    pub unknown_keys: BTreeSet<String>,
    /// Nothing shows which keys it will write, so `unknown_keys` is a guess.
    pub has_guessed_keys: bool,
    pub has_unknown_overrides: bool,
}

/// Where a resource type keeps the parts of a ConfigMap, as JSON pointers.
struct Layout {
    data: &'static str,
    annotations: &'static str,
}

impl Layout {
    fn of(kind: ResourceKind) -> Option<Self> {
        let (data, annotations) = match kind {
            ResourceKind::ConfigMap | ResourceKind::ConfigMapData => {
                ("/data", "/metadata/0/annotations")
            }
            ResourceKind::Annotations | ResourceKind::Labels => ("/data", "/annotations"),
            ResourceKind::Manifest => ("/manifest/data", "/manifest/metadata/annotations"),
            ResourceKind::KubectlManifest => ("/yaml_body", "/yaml_body"),
            _ => return None,
        };
        Some(Self { data, annotations })
    }
}

impl<'a> Writer<'a> {
    /// Gives `None` for a resource that has nothing to do with aws-auth.
    pub fn of(resource: &'a Resource) -> Option<Self> {
        let change = &resource.change;
        let layout = Layout::of(resource.kind)?;
        let before = declared(resource, Side::Before, &layout);
        let mut after = declared(resource, Side::After, &layout);
        if after.is_none() && change.action.writes() && is_name_unknown(resource, &layout) {
            after = before.as_ref().map(|before| Document {
                data: string_map(change.after.pointer(layout.data)),
                ..before.clone()
            });
        }
        if before.is_none() && after.is_none() {
            return None;
        }

        let mut unknown_keys: BTreeSet<String> =
            change.unknown_keys(layout.data).cloned().collect();
        let mut has_guessed_keys = false;
        if change.is_unknown(layout.data) {
            // With the keys' names unknown too, the keys that it had are the best guide.
            unknown_keys.extend(before.iter().flat_map(|before| before.data.keys().cloned()));
            has_guessed_keys = unknown_keys.is_empty();
        }
        if has_guessed_keys {
            unknown_keys.extend(Key::ALL.map(|key| key.name().to_owned()));
        }
        if let Some(after) = &mut after {
            after.data.retain(|key, _| !unknown_keys.contains(key));
        }
        let refreshed = match resource.kind {
            ResourceKind::ConfigMap => before.clone(),
            ResourceKind::Manifest => change.before.get("object").and_then(from_object),
            _ => None,
        };
        let has_unknown_overrides = change.is_unknown(layout.annotations)
            || change
                .unknown_keys(layout.annotations)
                .any(|key| [ALLOW_REMOVAL, ALLOW_UNTIL, BREAK_GLASS].contains(&key.as_str()));
        Some(Self {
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

    /// Stands for the Helm release that owns `map`. No plan shows what an upgrade will write.
    pub fn of_release(resource: &'a Resource, map: &Document) -> Self {
        let after = Document {
            data: BTreeMap::new(),
            ..map.clone()
        };
        Self {
            resource,
            before: Some(map.clone()),
            after: resource.action().writes().then_some(after),
            refreshed: None,
            stored_after: None,
            unknown_keys: map.data.keys().cloned().collect(),
            has_guessed_keys: true,
            has_unknown_overrides: false,
        }
    }

    /// Whether it owns the object, and not just some keys or annotations in it.
    pub fn owns_object(&self) -> bool {
        !matches!(
            self.resource.kind,
            ResourceKind::ConfigMapData | ResourceKind::Annotations | ResourceKind::Labels
        )
    }

    /// Only the types that apply a fragment server-side have a field manager.
    pub fn field_manager(&self) -> Option<&str> {
        if self.owns_object() {
            return None;
        }
        let change = &self.resource.change;
        text(&change.after, "/field_manager")
            .or(text(&change.before, "/field_manager"))
            .or(Some(DEFAULT_FIELD_MANAGER))
    }

    pub fn removes(&self) -> bool {
        self.before.is_some() && self.resource.deletes_object()
    }

    pub fn applies(&self) -> bool {
        self.after.is_some() && self.resource.action().writes()
    }

    /// The keys that it declares once the plan is applied.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.after
            .iter()
            .flat_map(|after| after.data.keys().chain(&self.unknown_keys))
    }

    pub fn declares(&self, key: Key) -> bool {
        self.keys().any(|name| name == key.name())
    }
}

fn declared(resource: &Resource, side: Side, layout: &Layout) -> Option<Document> {
    let values = match side {
        Side::Before => &resource.change.before,
        Side::After => &resource.change.after,
    };
    match resource.kind {
        _ if values.is_null() => None,
        ResourceKind::Manifest => from_object(values.get("manifest")?),
        ResourceKind::KubectlManifest => from_yaml_body(resource.objects(side), values),
        _ => document(
            values,
            "/metadata/0",
            layout.annotations,
            "resource_version",
        ),
    }
}

fn is_name_unknown(resource: &Resource, layout: &Layout) -> bool {
    let change = &resource.change;
    match resource.kind {
        // A body that is not known yet hides its name too.
        ResourceKind::Manifest | ResourceKind::KubectlManifest => change.is_unknown(layout.data),
        _ => change.is_unknown("/metadata/0/name") || change.is_unknown("/metadata/0/namespace"),
    }
}

fn string_map(map: Option<&Value>) -> BTreeMap<String, String> {
    let pairs = map.and_then(Value::as_object).into_iter().flatten();
    pairs
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

/// Gives `None` unless the values are those of aws-auth.
fn document(
    values: &Value,
    metadata: &str,
    annotations: &str,
    resource_version: &str,
) -> Option<Document> {
    let field = |name: &str| text(values, &format!("{metadata}/{name}"));
    let is_config_map = text(values, "/kind").is_none_or(|kind| kind == "ConfigMap");
    if !is_config_map || field("name")? != NAME || field("namespace")? != NAMESPACE {
        return None;
    }
    let annotations = string_map(values.pointer(annotations));
    let document = Document {
        data: string_map(values.get("data")),
        immutable: values.get("immutable") == Some(&Value::Bool(true)),
        annotations: Annotations::pick(&annotations),
        resource_version: field(resource_version).map(str::to_owned),
        ..Document::default()
    };
    Some(document.with_helm_release(&annotations))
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
    if overridden.or(manifest::metadata(object, "namespace"))? != NAMESPACE {
        return None;
    }
    manifest::document(object).ok()
}
