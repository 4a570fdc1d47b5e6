//! One resource instance of a plan.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    ConfigMap,
    ConfigMapData,
    Annotations,
    Manifest,
    KubectlManifest,
    Cluster,
    AccessEntry,
    PolicyAssociation,
    NodeGroup,
    FargateProfile,
}

impl Kind {
    pub fn of(type_name: &str) -> Option<Self> {
        Some(match type_name {
            "kubernetes_config_map" | "kubernetes_config_map_v1" => Self::ConfigMap,
            "kubernetes_config_map_v1_data" => Self::ConfigMapData,
            "kubernetes_annotations" => Self::Annotations,
            "kubernetes_manifest" => Self::Manifest,
            "kubectl_manifest" => Self::KubectlManifest,
            "aws_eks_cluster" => Self::Cluster,
            "aws_eks_access_entry" => Self::AccessEntry,
            "aws_eks_access_policy_association" => Self::PolicyAssociation,
            "aws_eks_node_group" => Self::NodeGroup,
            "aws_eks_fargate_profile" => Self::FargateProfile,
            _ => return None,
        })
    }

    pub fn is_kubernetes(self) -> bool {
        matches!(
            self,
            Self::ConfigMap | Self::ConfigMapData | Self::Annotations | Self::Manifest | Self::KubectlManifest
        )
    }
}

pub struct Resource {
    pub address: String,
    pub kind: Kind,
    pub is_data_source: bool,
    pub action_reason: Option<String>,
    pub change: PlannedChange,
    /// Absent once the resource has left the configuration.
    pub provider: Option<String>,
    /// Whether the configuration gives `kubernetes_groups`, which is unknown on creation either way.
    pub sets_groups: bool,
}

#[derive(Deserialize)]
pub struct PlannedChange {
    pub actions: Vec<String>,
    #[serde(default)]
    pub before: Value,
    #[serde(default)]
    pub after: Value,
    #[serde(default)]
    after_unknown: Value,
    pub replace_paths: Option<Vec<Vec<Value>>>,
}

impl PlannedChange {
    pub fn none(values: Value) -> Self {
        Self {
            actions: Vec::new(),
            before: values.clone(),
            after: values,
            after_unknown: Value::Null,
            replace_paths: None,
        }
    }

    pub fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|own| own == action)
    }

    pub fn writes(&self) -> bool {
        self.does("create") || self.does("update")
    }

    /// Whether the value at a JSON pointer, or one that holds it, is known only after apply.
    pub fn is_unknown(&self, pointer: &str) -> bool {
        let ends = pointer.match_indices('/').map(|(index, _)| index).chain([pointer.len()]);
        ends.filter_map(|end| self.after_unknown.pointer(pointer.get(..end)?)).any(|marker| *marker == true)
    }

    pub fn unknown_keys(&self, pointer: &str) -> impl Iterator<Item = &String> {
        let markers = self.after_unknown.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        markers.filter(|(_, marker)| **marker == true).map(|(key, _)| key)
    }

    /// What exists once the plan is applied, whether or not Terraform still manages it.
    pub fn remaining(&self) -> &Value {
        if self.does("forget") && !self.writes() { &self.before } else { &self.after }
    }
}

pub fn text<'a>(values: &'a Value, pointer: &str) -> Option<&'a str> {
    values.pointer(pointer)?.as_str()
}

impl Resource {
    /// Without `count` and `for_each` keys, as the configuration spells it.
    pub fn configured_address(&self) -> String {
        let mut address = String::new();
        let (mut in_key, mut in_quotes, mut is_escaped) = (false, false, false);
        for c in self.address.chars() {
            match c {
                _ if is_escaped => is_escaped = false,
                '\\' => is_escaped = true,
                '"' => in_quotes = !in_quotes,
                '[' | ']' if !in_quotes => in_key = c == '[',
                _ if !in_key => address.push(c),
                _ => {}
            }
        }
        address
    }

    /// The root module's call that this resource is under, or "" in the root module.
    pub fn top_module(&self) -> &str {
        self.address.strip_prefix("module.").and_then(|rest| rest.split('.').next()).unwrap_or_default()
    }
}
