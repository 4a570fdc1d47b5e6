//! The few fields of a Node and of a CertificateSigningRequest that matter. A real Node is mostly
//! image names and managed fields, and a cluster may have thousands.

use std::borrow::Cow;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Deserialize;

use crate::access::NodeKind;
use crate::aws_auth::node::{NODE_PREFIX, NODES};
use crate::aws_auth::{PrincipalKey, is_present};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "RawMetadata")]
pub struct Metadata {
    object: Box<ObjectMeta>,
    is_managed: bool,
    kind: Option<NodeKind>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawMetadata {
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<Time>,
    #[serde(default)]
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labels {
    #[serde(
        rename = "eks.amazonaws.com/nodegroup",
        deserialize_with = "is_present"
    )]
    has_node_group: bool,
    #[serde(rename = "eks.amazonaws.com/compute-type")]
    compute_type: String,
    #[serde(rename = "sagemaker.amazonaws.com/compute-type")]
    sagemaker_type: String,
    #[serde(rename = "kubernetes.io/os")]
    os: String,
}

impl Labels {
    /// A private DNS name may start with the instance's ID too, and then has a domain.
    fn kind_of(&self, name: &str) -> Option<NodeKind> {
        match self.compute_type.as_str() {
            "auto" => Some(NodeKind::AutoMode),
            "hybrid" => Some(NodeKind::Hybrid),
            "fargate" => Some(NodeKind::Fargate),
            _ if self.sagemaker_type == "hyperpod" => Some(NodeKind::HyperPod),
            _ if self.os == "windows" => Some(NodeKind::Windows),
            _ if name.starts_with("i-") && !name.contains('.') => Some(NodeKind::InstanceId),
            _ => (name.starts_with("ip-") || name.starts_with("i-")).then_some(NodeKind::Linux),
        }
    }
}

impl From<RawMetadata> for Metadata {
    fn from(
        RawMetadata {
            name,
            uid,
            resource_version,
            creation_timestamp,
            labels,
        }: RawMetadata,
    ) -> Self {
        Self {
            kind: labels.kind_of(name.as_deref().unwrap_or_default()),
            object: ObjectMeta {
                name,
                uid,
                resource_version,
                creation_timestamp,
                ..ObjectMeta::default()
            }
            .into(),
            is_managed: labels.has_node_group || labels.compute_type == "fargate",
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct LeanNode {
    metadata: Metadata,
    #[serde(default)]
    spec: NodeSpec,
    #[serde(default)]
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct NodeSpec {
    #[serde(default, rename = "providerID")]
    provider_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct NodeStatus {
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl LeanNode {
    pub fn is_ready(&self) -> bool {
        self.status
            .conditions
            .iter()
            .flatten()
            .any(|condition| condition.kind == "Ready" && condition.status == "True")
    }

    pub fn node_kind(&self) -> Option<NodeKind> {
        self.metadata.kind
    }

    pub fn is_managed(&self) -> bool {
        self.metadata.is_managed
    }

    pub fn instance(&self) -> Option<String> {
        instance_id(self.spec.provider_id.rsplit('/').next()?)
    }
}

/// The API server fills in the requester, so nobody can state another's.
#[derive(Clone, Debug, Deserialize)]
pub struct LeanRequest {
    metadata: Metadata,
    #[serde(default)]
    spec: Requester,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requester {
    username: String,
    groups: Vec<String>,
    extra: Extra,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Extra {
    canonical_arn: Vec<String>,
    session_name: Vec<String>,
}

impl LeanRequest {
    /// The node's name and its role, if a kubelet made it.
    pub fn claim(&self) -> Option<(&str, PrincipalKey)> {
        let Requester {
            username,
            groups,
            extra,
        } = &self.spec;
        let [arn] = extra.canonical_arn.as_slice() else {
            return None;
        };
        let name = username
            .strip_prefix(NODE_PREFIX)
            .filter(|_| groups.iter().any(|group| group == NODES))?;
        Some((name, PrincipalKey::of(arn))).filter(|(_, role)| role.flaw().is_none())
    }

    /// An instance's session is named after it.
    pub fn instance(&self) -> Option<String> {
        instance_id(self.spec.extra.session_name.first()?)
    }
}

fn instance_id(text: &str) -> Option<String> {
    text.starts_with("i-").then(|| text.to_owned())
}

macro_rules! stands_for {
    ($lean:ty, $full:ty) => {
        impl Resource for $lean {
            type DynamicType = ();
            type Scope = <$full as Resource>::Scope;

            fn kind(_: &()) -> Cow<'_, str> {
                <$full>::kind(&())
            }

            fn group(_: &()) -> Cow<'_, str> {
                <$full>::group(&())
            }

            fn version(_: &()) -> Cow<'_, str> {
                <$full>::version(&())
            }

            fn plural(_: &()) -> Cow<'_, str> {
                <$full>::plural(&())
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata.object
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata.object
            }
        }
    };
}

stands_for!(LeanNode, Node);
stands_for!(LeanRequest, CertificateSigningRequest);
