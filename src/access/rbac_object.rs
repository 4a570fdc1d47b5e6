//! A ClusterRole or ClusterRoleBinding as Kubernetes spells it: what can make an admin, and enough to recreate it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, revision};

/// Binding these makes every caller an admin, which says nothing about an entry.
const EVERYONE: [&str; 2] = ["system:authenticated", "system:unauthenticated"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RbacKind {
    ClusterRole,
    ClusterRoleBinding,
}

impl fmt::Display for RbacKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RbacObject {
    pub kind: RbacKind,
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_empty")]
    rules: Vec<Rule>,
    aggregation_rule: Option<Aggregation>,
    role_ref: Option<Reference>,
    #[serde(default, deserialize_with = "or_empty")]
    subjects: Vec<Reference>,
    /// As JSON, which takes the least memory.
    #[serde(skip)]
    manifest: Box<str>,
    /// Its resourceVersion, or 0.
    #[serde(skip)]
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(default, deserialize_with = "or_empty")]
    labels: BTreeMap<String, Option<String>>,
    #[serde(default, deserialize_with = "or_empty")]
    annotations: Box<Annotations>,
    #[serde(
        default,
        rename = "deletionTimestamp",
        deserialize_with = "is_not_null"
    )]
    is_terminating: bool,
}

impl fmt::Display for RbacObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.metadata.name)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: Option<Vec<Option<String>>>,
    resources: Option<Vec<Option<String>>>,
    verbs: Option<Vec<Option<String>>>,
    resource_names: Option<Vec<Option<String>>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Reference {
    #[serde(default, deserialize_with = "or_empty")]
    kind: String,
    #[serde(default, deserialize_with = "or_empty")]
    name: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Aggregation {
    #[serde(default, deserialize_with = "or_empty")]
    cluster_role_selectors: Vec<Selector>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selector {
    #[serde(default, deserialize_with = "or_empty")]
    match_labels: BTreeMap<String, Option<String>>,
    #[serde(default, deserialize_with = "or_empty")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(default, deserialize_with = "or_empty")]
    values: Vec<String>,
}

/// Kubernetes takes `null` for a field that is left out.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn is_not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Option::<serde::de::IgnoredAny>::deserialize(deserializer).map(|value| value.is_some())
}

impl RbacObject {
    pub fn read(object: &Value) -> serde_json::Result<Self> {
        let pick = |from: Option<&Value>, names: &[&str]| -> Value {
            names
                .iter()
                .filter_map(|&name| {
                    Some((
                        name,
                        from?.get(name).filter(|value| !value.is_null())?.clone(),
                    ))
                })
                .collect()
        };
        let mut metadata = pick(object.get("metadata"), &["name", "labels", "annotations"]);
        metadata
            .get_mut("annotations")
            .and_then(Value::as_object_mut)
            .map(|all| all.remove(LAST_APPLIED));
        let mut manifest = pick(
            Some(object),
            &["kind", "rules", "aggregationRule", "roleRef", "subjects"],
        );
        let head = [
            (
                "apiVersion".to_owned(),
                json!("rbac.authorization.k8s.io/v1"),
            ),
            ("metadata".to_owned(), metadata),
        ];
        manifest
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.extend(head.clone()));
        let revision = revision(
            object
                .pointer("/metadata/resourceVersion")
                .and_then(Value::as_str),
        );
        Ok(Self {
            manifest: manifest.to_string().into(),
            revision,
            ..Self::deserialize(object)?
        })
    }

    /// The role that every cluster has.
    pub fn cluster_admin() -> Self {
        let all = || Some(vec![Some("*".to_owned())]);
        let metadata = Metadata {
            name: "cluster-admin".to_owned(),
            labels: BTreeMap::new(),
            annotations: Box::default(),
            is_terminating: false,
        };
        let rules = vec![Rule {
            api_groups: all(),
            resources: all(),
            verbs: all(),
            resource_names: None,
        }];
        Self {
            kind: RbacKind::ClusterRole,
            metadata,
            rules,
            aggregation_rule: None,
            role_ref: None,
            subjects: Vec::new(),
            manifest: Box::default(),
            revision: 0,
        }
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.manifest).unwrap_or_default()
    }

    /// For making it again: the approval that let it go must not come back with it.
    pub fn manifest_without_overrides(&self) -> Value {
        let mut manifest = self.manifest();
        if let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations") {
            annotations.retain(|name, _| name != ALLOW_REMOVAL && name != ALLOW_UNTIL);
        }
        manifest
    }

    pub fn overrides(&self) -> &Annotations {
        &self.metadata.annotations
    }

    /// One that is terminating has been deleted already, and only waits for its finalizers.
    pub fn may_make_admins(&self) -> bool {
        !self.metadata.is_terminating
            && (self.grants_everything() || self.is_aggregated() || self.people().next().is_some())
    }

    /// Or holds the approval for no longer making them.
    pub fn is_of_interest(&self) -> bool {
        self.may_make_admins()
            || (!self.metadata.is_terminating && self.overrides().allow_removal.is_some())
    }

    pub(super) fn grants_everything(&self) -> bool {
        let is_all = |list: &Option<Vec<Option<String>>>| {
            list.iter().flatten().flatten().any(|item| item == "*")
        };
        self.rules.iter().any(|rule| {
            [&rule.verbs, &rule.resources, &rule.api_groups]
                .into_iter()
                .all(is_all)
                && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
        })
    }

    pub(super) fn is_aggregated(&self) -> bool {
        self.aggregation_rule.is_some()
    }

    pub(super) fn aggregates(&self, other: &Self) -> bool {
        let label = |key: &String| {
            other
                .metadata
                .labels
                .get(key)
                .map(|value| value.as_deref().unwrap_or_default())
        };
        let is_met = |requirement: &Requirement| {
            let value = label(&requirement.key);
            let is_listed = requirement
                .values
                .iter()
                .any(|listed| Some(listed.as_str()) == value);
            match requirement.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        };
        self.aggregation_rule
            .iter()
            .flat_map(|rule| &rule.cluster_role_selectors)
            .any(|selector| {
                selector
                    .match_labels
                    .iter()
                    .all(|(key, value)| label(key) == Some(value.as_deref().unwrap_or_default()))
                    && selector.match_expressions.iter().all(is_met)
            })
    }

    pub fn role_name(&self) -> Option<&str> {
        self.role_ref.as_ref().map(|role| role.name.as_str())
    }

    /// Each user or group that it binds, and whether that is a user.
    pub fn people(&self) -> impl Iterator<Item = (&String, bool)> {
        self.subjects.iter().filter_map(Reference::person)
    }

    /// Its manifest without those, which stays small however many there are.
    pub fn head(&self) -> Value {
        let (mut manifest, mut subjects) = (self.manifest(), self.subjects.iter());
        if let Some(Value::Array(all)) = manifest.get_mut("subjects") {
            all.retain(|_| subjects.next().and_then(Reference::person).is_none());
        }
        manifest
    }
}

impl Reference {
    fn person(&self) -> Option<(&String, bool)> {
        match self.kind.as_str() {
            "User" => Some((&self.name, true)),
            "Group" if !EVERYONE.contains(&self.name.as_str()) => Some((&self.name, false)),
            _ => None,
        }
    }
}
