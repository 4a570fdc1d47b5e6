//! The types of resource that bear on access, and the properties that replace each of them.

use serde_json::Value;

use super::unknown::is_known;

pub const NESTED_STACK: &str = "AWS::CloudFormation::Stack";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum ResourceType {
    #[strum(serialize = "AWS::EKS::Cluster")]
    Cluster,
    #[strum(serialize = "Custom::AWSCDK-EKS-Cluster")]
    CdkCluster,
    #[strum(serialize = "AWS::EKS::AccessEntry")]
    AccessEntry,
    #[strum(serialize = "AWS::EKS::Nodegroup")]
    Nodegroup,
    #[strum(serialize = "AWS::EKS::FargateProfile")]
    FargateProfile,
    #[strum(serialize = "Custom::AWSCDK-EKS-FargateProfile")]
    CdkFargateProfile,
    #[strum(serialize = "Custom::AWSCDK-EKS-KubernetesResource")]
    CdkManifest,
    #[strum(serialize = "AWS::IAM::Role")]
    Role,
    #[strum(serialize = "AWS::IAM::User")]
    User,
    #[strum(serialize = "AWS::IAM::InstanceProfile")]
    InstanceProfile,
    #[strum(serialize = "AWS::SSO::PermissionSet")]
    PermissionSet,
    #[strum(serialize = "AWS::SSO::Assignment")]
    Assignment,
}

impl ResourceType {
    pub fn named(type_name: &str) -> Option<Self> {
        type_name.parse().ok()
    }

    pub fn is_cluster(self) -> bool {
        matches!(self, Self::Cluster | Self::CdkCluster)
    }

    pub fn is_principal(self) -> bool {
        matches!(self, Self::Role | Self::User)
    }

    /// Whether it is a cluster, or is made in one.
    pub fn belongs_to_a_cluster(self) -> bool {
        self.is_cluster() || self.cluster_property().is_some()
    }

    /// The property that names the cluster in which it is made.
    pub fn cluster_property(self) -> Option<&'static str> {
        match self {
            Self::AccessEntry | Self::Nodegroup | Self::FargateProfile | Self::CdkManifest => {
                Some("ClusterName")
            }
            Self::CdkFargateProfile => Some("Config.clusterName"),
            _ => None,
        }
    }

    /// The property that names the principal whom it lets in.
    pub fn principal_property(self) -> Option<&'static str> {
        match self {
            Self::AccessEntry => Some("PrincipalArn"),
            Self::Nodegroup => Some("NodeRole"),
            Self::FargateProfile => Some("PodExecutionRoleArn"),
            Self::CdkFargateProfile => Some("Config.podExecutionRoleArn"),
            Self::Cluster => Some("ComputeConfig.NodeRoleArn"),
            _ => None,
        }
    }

    /// The property that gives its name. If that is left out, CloudFormation makes one up.
    pub fn name_property(self) -> Option<&'static str> {
        match self {
            Self::Cluster => Some("Name"),
            Self::CdkCluster => Some("Config.name"),
            Self::Role => Some("RoleName"),
            Self::User => Some("UserName"),
            _ => None,
        }
    }

    pub fn arn_attribute(self) -> &'static str {
        match self {
            Self::PermissionSet => "PermissionSetArn",
            _ => "Arn",
        }
    }

    /// The property that gives a cluster's authentication mode.
    pub fn mode_property(self) -> Option<&'static str> {
        match self {
            Self::Cluster => Some("AccessConfig.AuthenticationMode"),
            Self::CdkCluster => Some("Config.accessConfig.authenticationMode"),
            _ => None,
        }
    }

    /// A change to any of these creates a new resource, and then deletes the old one.
    pub fn replacing_properties(self) -> &'static [&'static str] {
        match self {
            Self::Cluster => &[
                "Name",
                "RoleArn",
                "EncryptionConfig",
                "OutpostConfig",
                "KubernetesNetworkConfig.IpFamily",
                "KubernetesNetworkConfig.ServiceIpv4Cidr",
                "AccessConfig.BootstrapClusterCreatorAdminPermissions",
                "BootstrapSelfManagedAddons",
            ],
            Self::CdkCluster => &[
                "Config.name",
                "Config.roleArn",
                "Config.accessConfig.bootstrapClusterCreatorAdminPermissions",
                "Config.bootstrapSelfManagedAddons",
            ],
            Self::AccessEntry => &["PrincipalArn", "ClusterName", "Type"],
            Self::Nodegroup => &[
                "ClusterName",
                "NodegroupName",
                "NodeRole",
                "Subnets",
                "InstanceTypes",
                "AmiType",
                "CapacityType",
                "DiskSize",
                "RemoteAccess",
            ],
            Self::FargateProfile => &[
                "ClusterName",
                "FargateProfileName",
                "PodExecutionRoleArn",
                "Subnets",
                "Selectors",
            ],
            // CDK's handler answers every update by creating a new profile.
            Self::CdkFargateProfile => &["Config"],
            Self::CdkManifest => &["ClusterName"],
            Self::Role => &["Path", "RoleName"],
            Self::User => &["UserName"],
            Self::InstanceProfile => &["InstanceProfileName", "Path"],
            Self::PermissionSet => &["InstanceArn", "Name"],
            Self::Assignment => &[
                "InstanceArn",
                "TargetId",
                "TargetType",
                "PermissionSetArn",
                "PrincipalType",
                "PrincipalId",
            ],
        }
    }

    /// The value of a replacing property, as it is compared with the one before.
    pub fn replacing_value(self, properties: &Value, path: &str) -> Value {
        match property(properties, path) {
            // CDK's handler takes a flag that is not set for true. CloudFormation itself does not.
            Value::Null if self == Self::CdkCluster && path.contains(".bootstrap") => "true".into(),
            value => value.clone(),
        }
    }
}

/// The property at a dotted path, or `Null`. Whatever lies inside an unknown value is that value.
pub fn property<'a>(properties: &'a Value, path: &str) -> &'a Value {
    let mut value = properties;
    for name in path.split('.') {
        if value.as_str().is_some_and(|text| !is_known(text)) {
            break;
        }
        value = value.get(name).unwrap_or(&Value::Null);
    }
    value
}

/// A boolean as YAML 1.1 may spell it, which is the YAML that CloudFormation reads.
pub fn flag(value: &Value) -> Option<bool> {
    match value.as_str()?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// The items of a list, or none if it is something else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether code that we cannot see decides what a resource of this type does.
pub fn is_custom(type_name: &str) -> bool {
    let is_from_aws = type_name.is_empty() || type_name.starts_with("AWS::");
    !is_from_aws || type_name == "AWS::CloudFormation::CustomResource"
}

/// The token names the handler's function, and changes with CDK's version.
pub fn without_service_token(mut properties: Value) -> Value {
    if let Some(fields) = properties.as_object_mut() {
        fields.remove("ServiceToken");
    }
    properties
}
