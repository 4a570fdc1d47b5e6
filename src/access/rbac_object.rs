//! A ClusterRole or ClusterRoleBinding as Kubernetes spells it, less what cannot make an admin.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

/// Binding these makes every caller an admin, which says nothing about an entry.
const EVERYONE: [&str; 2] = ["system:authenticated", "system:unauthenticated"];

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
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(default, deserialize_with = "or_empty")]
    labels: BTreeMap<String, Option<String>>,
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
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl RbacObject {
    /// The role that every cluster has.
    pub fn cluster_admin() -> Self {
        let all = || Some(vec![Some("*".to_owned())]);
        Self {
            kind: RbacKind::ClusterRole,
            metadata: Metadata { name: "cluster-admin".to_owned(), labels: BTreeMap::new() },
            rules: vec![Rule { api_groups: all(), resources: all(), verbs: all(), resource_names: None }],
            aggregation_rule: None,
            role_ref: None,
            subjects: Vec::new(),
        }
    }

    pub fn may_make_admins(&self) -> bool {
        self.grants_everything() || self.is_aggregated() || self.people().next().is_some()
    }

    pub(super) fn grants_everything(&self) -> bool {
        let is_all = |list: &Option<Vec<Option<String>>>| list.iter().flatten().flatten().any(|item| item == "*");
        self.rules.iter().any(|rule| {
            [&rule.verbs, &rule.resources, &rule.api_groups].into_iter().all(is_all)
                && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
        })
    }

    pub(super) fn is_aggregated(&self) -> bool {
        self.aggregation_rule.is_some()
    }

    pub(super) fn aggregates(&self, other: &Self) -> bool {
        let label = |key: &String| other.metadata.labels.get(key).map(|value| value.as_deref().unwrap_or_default());
        let is_met = |requirement: &Requirement| {
            let value = label(&requirement.key);
            let is_listed = requirement.values.iter().any(|listed| Some(listed.as_str()) == value);
            match requirement.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        };
        self.aggregation_rule.iter().flat_map(|rule| &rule.cluster_role_selectors).any(|selector| {
            selector.match_labels.iter().all(|(key, value)| label(key) == Some(value.as_deref().unwrap_or_default()))
                && selector.match_expressions.iter().all(is_met)
        })
    }

    pub(super) fn role_name(&self) -> Option<&str> {
        self.role_ref.as_ref().map(|role| role.name.as_str())
    }

    /// Each user or group that it binds, and whether that is a user.
    pub(super) fn people(&self) -> impl Iterator<Item = (&String, bool)> {
        self.subjects.iter().filter_map(|Reference { kind, name }| match kind.as_str() {
            "User" => Some((name, true)),
            "Group" if !EVERYONE.contains(&name.as_str()) => Some((name, false)),
            _ => None,
        })
    }
}
