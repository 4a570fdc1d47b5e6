//! Lean forms of a Node and of a CertificateSigningRequest, with only the fields that matter.
//!
//! A real Node is mostly image names and managed fields, and a cluster may have thousands of them.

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
    /// Whether the node is in a managed node group or on Fargate.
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
    fn kind_of(&self, name: &str) -> Option<NodeKind> {
        match self.compute_type.as_str() {
            "auto" => Some(NodeKind::AutoMode),
            "hybrid" => Some(NodeKind::Hybrid),
            "fargate" => Some(NodeKind::Fargate),
            _ if self.sagemaker_type == "hyperpod" => Some(NodeKind::HyperPod),
            _ if self.os == "windows" => Some(NodeKind::Windows),
            // A private DNS name may also start with the instance's ID, but it has a domain.
            _ if name.starts_with("i-") && !name.contains('.') => Some(NodeKind::InstanceId),
            _ if name.starts_with("ip-") || name.starts_with("i-") => Some(NodeKind::Linux),
            _ => None,
        }
    }
}

impl From<RawMetadata> for Metadata {
    fn from(raw: RawMetadata) -> Self {
        Self {
            kind: raw.labels.kind_of(raw.name.as_deref().unwrap_or_default()),
            is_managed: raw.labels.has_node_group || raw.labels.compute_type == "fargate",
            object: Box::new(ObjectMeta {
                name: raw.name,
                uid: raw.uid,
                resource_version: raw.resource_version,
                creation_timestamp: raw.creation_timestamp,
                ..ObjectMeta::default()
            }),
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
        // A providerID looks like aws:///us-east-1a/i-0123456789abcdef0.
        instance_id(self.spec.provider_id.rsplit('/').next()?)
    }
}

/// A CertificateSigningRequest. The API server fills in who made it, so that cannot be forged.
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
    /// The node's name and its role, if a kubelet made the request.
    pub fn node_and_role(&self) -> Option<(&str, PrincipalKey)> {
        let name = self.spec.username.strip_prefix(NODE_PREFIX)?;
        let [arn] = self.spec.extra.canonical_arn.as_slice() else {
            return None;
        };
        let role = PrincipalKey::of(arn);
        let is_kubelet = self.spec.groups.iter().any(|group| group == NODES);
        if !is_kubelet || role.flaw().is_some() {
            return None;
        }
        Some((name, role))
    }

    /// The EC2 instance that made the request. Its role's session is named after its ID.
    pub fn instance(&self) -> Option<String> {
        instance_id(self.spec.extra.session_name.first()?)
    }
}

fn instance_id(text: &str) -> Option<String> {
    text.starts_with("i-").then(|| text.to_owned())
}

/// Lets kube list and watch a lean type at the endpoint of the full one.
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
