//! The resource types that bear on access, and a cheap test that drops most instances unparsed.

use crate::aws_auth::NAME;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    ConfigMap,
    ConfigMapData,
    Annotations,
    Labels,
    Manifest,
    KubectlManifest,
    HelmRelease,
    ClusterRole,
    ClusterRoleBinding,
    Cluster,
    AccessEntry,
    PolicyAssociation,
    NodeGroup,
    FargateProfile,
    InstanceProfile,
    HybridActivation,
    Role,
    User,
    PermissionSet,
    AccountAssignment,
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
            "helm_release" => Self::HelmRelease,
            "kubernetes_cluster_role" | "kubernetes_cluster_role_v1" => Self::ClusterRole,
            "kubernetes_cluster_role_binding" | "kubernetes_cluster_role_binding_v1" => {
                Self::ClusterRoleBinding
            }
            "aws_eks_cluster" | "awscc_eks_cluster" => Self::Cluster,
            "aws_eks_access_entry" | "awscc_eks_access_entry" => Self::AccessEntry,
            "aws_eks_access_policy_association" => Self::PolicyAssociation,
            "aws_eks_node_group" | "awscc_eks_nodegroup" => Self::NodeGroup,
            "aws_eks_fargate_profile" | "awscc_eks_fargate_profile" => Self::FargateProfile,
            "aws_iam_instance_profile" | "awscc_iam_instance_profile" => Self::InstanceProfile,
            "aws_ssm_activation" => Self::HybridActivation,
            "aws_iam_role" | "awscc_iam_role" => Self::Role,
            "aws_iam_user" | "awscc_iam_user" => Self::User,
            "aws_ssoadmin_permission_set" | "awscc_sso_permission_set" => Self::PermissionSet,
            "aws_ssoadmin_account_assignment" | "awscc_sso_assignment" => Self::AccountAssignment,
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

    /// Tests a resource's JSON without parsing it. It may say yes wrongly, and never says no wrongly.
    pub fn may_matter(self, json: &str) -> bool {
        let names_the_map = || {
            json.match_indices(NAME).any(|(position, _)| {
                json.split_at_checked(position)
                    .is_some_and(|(before, rest)| may_be_a_name(before, rest))
            })
        };
        let may_be_all_powerful = || json.contains('*') || json.contains("aggregation");
        let binds_people = || {
            json.contains("User")
                || json.matches("Group").count() > json.matches("apiGroup").count()
        };
        let is_deleted = || json.contains("\"delete\"");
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
            Self::HelmRelease => is_deleted() || json.contains("\"update\""),
            Self::AccountAssignment => is_deleted(),
            _ => true,
        }
    }
}

/// Looks at JSON, which may hold YAML, on both sides of the start of the word aws-auth. That word is
/// no object's name where it is part of a longer word, the value of another key, or prose.
fn may_be_a_name(before: &str, from_word: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let is_quoting = |c: char| " \"'\\".contains(c);
    let before = before.trim_end_matches(is_quoting);
    let last_word = before.rsplit(' ').next().unwrap_or_default();
    let stands_where_a_name_can = match before.strip_suffix(':') {
        Some(key) => key.trim_end_matches(is_quoting).ends_with("name"),
        // In YAML, a value can also follow an anchor or a tag, or start a line.
        None => {
            last_word.contains(['&', '!'])
                || before.ends_with("\\n")
                || before.ends_with("\\t")
                || last_word.contains("\\u00")
        }
    };
    let word_goes_on = from_word
        .strip_prefix(NAME)
        .is_some_and(|rest| rest.starts_with(is_in_word));
    stands_where_a_name_can && !word_goes_on
}
