//! One ClusterRole or ClusterRoleBinding. It keeps the fields that can make an admin, and enough of
//! its manifest for `restore` to create it again.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};
use strum::Display;

use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, BREAK_GLASS, revision};

/// Every caller is in one of these groups, so a binding to them says nothing about one principal.
const EVERYONE: [&str; 2] = ["system:authenticated", "system:unauthenticated"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub enum RbacKind {
    ClusterRole,
    ClusterRoleBinding,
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
    /// This is kept as JSON text, which takes the least memory.
    #[serde(skip)]
    manifest: Box<str>,
    /// Its resourceVersion, or 0 if it has none.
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

/// A binding's `roleRef`, or one of its `subjects`.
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

/// Kubernetes treats `null` as if the field were left out.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn is_not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Option::<serde::de::IgnoredAny>::deserialize(deserializer).map(|value| value.is_some())
}

/// Leaves out what the API server and kubectl add, since neither belongs in a new object.
fn manifest_of(object: &Value) -> Value {
    let mut metadata = fields_of(&object["metadata"], &["name", "labels", "annotations"]);
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(LAST_APPLIED);
    }
    let mut manifest = fields_of(
        object,
        &["kind", "rules", "aggregationRule", "roleRef", "subjects"],
    );
    manifest.insert("apiVersion".into(), json!("rbac.authorization.k8s.io/v1"));
    manifest.insert("metadata".into(), metadata.into());
    manifest.into()
}

/// Copies those of the named fields that are set.
fn fields_of(object: &Value, names: &[&str]) -> Map<String, Value> {
    let mut fields = Map::new();
    for &name in names {
        if !object[name].is_null() {
            fields.insert(name.to_owned(), object[name].clone());
        }
    }
    fields
}

impl RbacObject {
    pub fn read(object: &Value) -> serde_json::Result<Self> {
        let version = object.pointer("/metadata/resourceVersion");
        Ok(Self {
            manifest: manifest_of(object).to_string().into(),
            revision: revision(version.and_then(Value::as_str)),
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

    /// The manifest for creating it again. An override was for one write, and must not come back.
    pub fn manifest_without_overrides(&self) -> Value {
        let mut manifest = self.manifest();
        if let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations") {
            for name in [ALLOW_REMOVAL, ALLOW_UNTIL, BREAK_GLASS] {
                annotations.remove(name);
            }
        }
        manifest
    }

    pub fn overrides(&self) -> &Annotations {
        &self.metadata.annotations
    }

    /// An object that is terminating counts as deleted, since it only waits for its finalizers.
    pub fn may_make_admins(&self) -> bool {
        !self.metadata.is_terminating
            && (self.grants_everything() || self.is_aggregated() || self.binds_anyone())
    }

    /// Whether it may make admins, or holds the approval under which it stopped making them.
    pub fn is_of_interest(&self) -> bool {
        self.may_make_admins()
            || (!self.metadata.is_terminating && self.overrides().allow_removal.is_some())
    }

    pub(super) fn grants_everything(&self) -> bool {
        self.rules.iter().any(Rule::grants_everything)
    }

    pub(super) fn is_aggregated(&self) -> bool {
        self.aggregation_rule.is_some()
    }

    /// Whether this role takes over the rules of the other one.
    pub(super) fn aggregates(&self, other: &Self) -> bool {
        self.aggregation_rule
            .iter()
            .flat_map(|rule| &rule.cluster_role_selectors)
            .any(|selector| selector.selects(&other.metadata))
    }

    /// The role that a binding refers to. It is `None` for a role.
    pub fn role_name(&self) -> Option<&str> {
        self.role_ref.as_ref().map(|role| role.name.as_str())
    }

    /// The users and groups that it binds, each as `(name, is_user)`.
    pub fn people(&self) -> impl Iterator<Item = (&String, bool)> {
        self.subjects.iter().filter_map(Reference::person)
    }

    /// The groups that it binds and that hold every caller. [`Self::people`] leaves these out.
    pub(super) fn groups_of_everyone(&self) -> impl Iterator<Item = &String> {
        self.subjects
            .iter()
            .filter(|subject| subject.is_everyone())
            .map(|subject| &subject.name)
    }

    /// Whether it binds any user or group.
    pub(super) fn binds_anyone(&self) -> bool {
        self.people().next().is_some() || self.groups_of_everyone().next().is_some()
    }

    /// Its manifest without the users and groups, which stays small however many of them it binds.
    pub fn head(&self) -> Value {
        let mut manifest = self.manifest();
        if let Some(Value::Array(listed)) = manifest.get_mut("subjects") {
            *listed = std::mem::take(listed)
                .into_iter()
                .zip(&self.subjects)
                .filter(|(_, subject)| subject.person().is_none())
                .map(|(as_listed, _)| as_listed)
                .collect();
        }
        manifest
    }
}

impl Metadata {
    /// A label whose value is `null` counts as an empty one.
    fn label(&self, key: &str) -> Option<&str> {
        Some(self.labels.get(key)?.as_deref().unwrap_or_default())
    }
}

impl Rule {
    fn grants_everything(&self) -> bool {
        let has_wildcard = |list: &Option<Vec<Option<String>>>| {
            list.iter().flatten().flatten().any(|item| item == "*")
        };
        has_wildcard(&self.verbs)
            && has_wildcard(&self.resources)
            && has_wildcard(&self.api_groups)
            && self.resource_names.as_ref().is_none_or(Vec::is_empty)
    }
}

impl Selector {
    fn selects(&self, role: &Metadata) -> bool {
        let mut labels = self.match_labels.iter();
        let mut requirements = self.match_expressions.iter();
        labels.all(|(key, value)| role.label(key) == Some(value.as_deref().unwrap_or_default()))
            && requirements.all(|requirement| requirement.is_met_by(role))
    }
}

impl Requirement {
    fn is_met_by(&self, role: &Metadata) -> bool {
        let label = role.label(&self.key);
        let is_listed = self.values.iter().any(|value| label == Some(value));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => label.is_some(),
            // The only other operator is DoesNotExist.
            _ => label.is_none(),
        }
    }
}

impl Reference {
    fn is_everyone(&self) -> bool {
        self.kind == "Group" && EVERYONE.contains(&self.name.as_str())
    }

    fn person(&self) -> Option<(&String, bool)> {
        match self.kind.as_str() {
            "User" => Some((&self.name, true)),
            "Group" if !self.is_everyone() => Some((&self.name, false)),
            _ => None,
        }
    }
}
