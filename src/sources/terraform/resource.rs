//! One resource instance of a plan.

use std::cell::OnceCell;

use serde::Deserialize;
use serde_json::Value;

use crate::aws_auth::{NAME, is_present};
use crate::sources::manifest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    ConfigMap,
    ConfigMapData,
    Annotations,
    Labels,
    Manifest,
    KubectlManifest,
    ClusterRole,
    ClusterRoleBinding,
    Cluster,
    AccessEntry,
    PolicyAssociation,
    NodeGroup,
    FargateProfile,
    InstanceProfile,
    Role,
    User,
}

impl ResourceKind {
    pub fn of(type_name: &str) -> Option<Self> {
        Some(match type_name {
            "kubernetes_config_map" | "kubernetes_config_map_v1" => Self::ConfigMap,
            "kubernetes_config_map_v1_data" => Self::ConfigMapData,
            "kubernetes_annotations" => Self::Annotations,
            "kubernetes_labels" => Self::Labels,
            "kubernetes_manifest" => Self::Manifest,
            "kubectl_manifest" => Self::KubectlManifest,
            "kubernetes_cluster_role" | "kubernetes_cluster_role_v1" => Self::ClusterRole,
            "kubernetes_cluster_role_binding" | "kubernetes_cluster_role_binding_v1" => {
                Self::ClusterRoleBinding
            }
            "aws_eks_cluster" | "awscc_eks_cluster" => Self::Cluster,
            "aws_eks_access_entry" | "awscc_eks_access_entry" => Self::AccessEntry,
            "aws_eks_access_policy_association" => Self::PolicyAssociation,
            "aws_eks_node_group" | "awscc_eks_nodegroup" => Self::NodeGroup,
            "aws_eks_fargate_profile" | "awscc_eks_fargate_profile" => Self::FargateProfile,
            "aws_iam_instance_profile" => Self::InstanceProfile,
            "aws_iam_role" | "awscc_iam_role" => Self::Role,
            "aws_iam_user" | "awscc_iam_user" => Self::User,
            _ => return None,
        })
    }

    pub fn is_eks(self) -> bool {
        matches!(
            self,
            Self::Cluster
                | Self::AccessEntry
                | Self::PolicyAssociation
                | Self::NodeGroup
                | Self::FargateProfile
        )
    }

    /// A cheap test of the resource's JSON, which may say yes too often and never says no too often.
    pub fn may_matter(self, json: &str) -> bool {
        let names_the_map = || {
            json.match_indices(NAME)
                .any(|(at, _)| json.split_at_checked(at).is_some_and(may_be_a_name))
        };
        let may_be_all_powerful = || json.contains('*') || json.contains("aggregation");
        let binds_people = || {
            json.contains("User")
                || json.matches("Group").count() > json.matches("apiGroup").count()
        };
        match self {
            Self::ConfigMap | Self::ConfigMapData | Self::Annotations | Self::Labels => {
                names_the_map()
            }
            Self::ClusterRole => json.contains('*') || json.contains("cluster_role_selectors"),
            Self::ClusterRoleBinding => binds_people(),
            Self::Manifest | Self::KubectlManifest => {
                (json.contains("ConfigMap") && names_the_map())
                    || (json.contains("ClusterRole") && (may_be_all_powerful() || binds_people()))
                    || json.contains("NodeClass")
            }
            _ => true,
        }
    }
}

/// For JSON, which may hold YAML, split just before the word aws-auth. It is no object's name where
/// it is part of a longer word, the value of another key, or prose.
fn may_be_a_name((before, from_word): (&str, &str)) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let is_quoting = |c: char| " \"'\\".contains(c);
    let before = before.trim_end_matches(is_quoting);
    let last_word = before.rsplit(' ').next().unwrap_or_default();
    let is_placed = match before.strip_suffix(':') {
        Some(key) => key.trim_end_matches(is_quoting).ends_with("name"),
        // An anchor, a tag, or the start of a line.
        None => {
            last_word.contains(['&', '!'])
                || before.ends_with("\\n")
                || before.ends_with("\\t")
                || last_word.contains("\\u00")
        }
    };
    is_placed
        && !from_word
            .strip_prefix(NAME)
            .is_some_and(|rest| rest.starts_with(is_in_word))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

pub struct Resource {
    pub address: String,
    pub kind: ResourceKind,
    pub is_awscc: bool,
    pub is_data_source: bool,
    pub action_reason: Option<String>,
    pub change: PlannedChange,
    /// Absent once the resource has left the configuration.
    pub provider: Option<String>,
    /// Where the provider's configuration states one.
    pub provider_region: Option<String>,
    pub configured: ConfiguredFields,
    /// The objects in `yaml_body`, before and after.
    pub bodies: [OnceCell<Vec<Value>>; 2],
}

/// Which of an access entry's attributes the configuration gives.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct ConfiguredFields {
    #[serde(rename = "kubernetes_groups", deserialize_with = "is_present")]
    pub groups: bool,
    #[serde(alias = "user_name", deserialize_with = "is_present")]
    pub username: bool,
    #[serde(rename = "type", deserialize_with = "is_present")]
    pub entry_type: bool,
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
        let ends = pointer
            .match_indices('/')
            .map(|(index, _)| index)
            .chain([pointer.len()]);
        ends.filter_map(|end| self.after_unknown.pointer(pointer.get(..end)?))
            .any(|marker| *marker == true)
    }

    /// The same, or a value inside it.
    pub fn holds_unknown(&self, pointer: &str) -> bool {
        fn is_marked(marker: &Value) -> bool {
            match marker {
                Value::Array(markers) => markers.iter().any(is_marked),
                Value::Object(markers) => markers.values().any(is_marked),
                marker => *marker == true,
            }
        }
        self.is_unknown(pointer) || self.after_unknown.pointer(pointer).is_some_and(is_marked)
    }

    pub fn unknown_keys(&self, pointer: &str) -> impl Iterator<Item = &String> {
        let markers = self
            .after_unknown
            .pointer(pointer)
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        markers
            .filter(|(_, marker)| **marker == true)
            .map(|(key, _)| key)
    }
}

pub fn text<'a>(values: &'a Value, pointer: &str) -> Option<&'a str> {
    values.pointer(pointer)?.as_str()
}

impl Resource {
    /// Null where it does not exist. One that Terraform only forgets exists afterwards too.
    pub fn values(&self, side: Side) -> &Value {
        let change = &self.change;
        if side == Side::Before || (change.does("forget") && !change.writes()) {
            &change.before
        } else {
            &change.after
        }
    }

    /// False for a manifest that turns out to hold nothing of interest.
    pub fn bears_on_access(&self) -> bool {
        let matters = |object: &Value| {
            manifest::is_namesake(object)
                || manifest::kind(object).is_some_and(|kind| kind.ends_with("NodeClass"))
                || manifest::rbac_object(object)
                    .is_some_and(|rbac| rbac.is_ok_and(|rbac| rbac.may_make_admins()))
        };
        self.kind != ResourceKind::KubectlManifest
            || [Side::Before, Side::After]
                .into_iter()
                .any(|side| self.objects(side).iter().any(matters))
    }

    /// Of a data source, which may be read again during the apply.
    pub fn as_read(&self) -> &Value {
        if self.change.before.is_null() {
            &self.change.after
        } else {
            &self.change.before
        }
    }

    /// What a manifest resource holds. A body that is not valid fails the apply and so harms nothing.
    pub fn objects(&self, side: Side) -> &[Value] {
        let body = |side| text(self.values(side), "/yaml_body");
        let [before, after] = &self.bodies;
        let parsed = if body(side) == body(Side::Before) {
            before
        } else {
            after
        };
        match self.kind {
            ResourceKind::Manifest => self
                .values(side)
                .get("manifest")
                .map_or(&[], std::slice::from_ref),
            ResourceKind::KubectlManifest => parsed.get_or_init(|| {
                body(side)
                    .and_then(|body| manifest::objects(body).ok())
                    .unwrap_or_default()
            }),
            _ => &[],
        }
    }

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

    /// The root module's call that this resource is under.
    pub fn top_module(&self) -> Option<&str> {
        self.address.strip_prefix("module.")?.split('.').next()
    }

    pub fn is_managed_cluster(&self) -> bool {
        self.kind == ResourceKind::Cluster && !self.is_data_source
    }
}
