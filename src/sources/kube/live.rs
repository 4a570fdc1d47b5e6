//! Reads the aws-auth ConfigMap from a cluster.

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::aws_auth::{Annotations, Document, NAME, NAMESPACE, Snapshot, revision};

pub fn api(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), NAMESPACE)
}

pub async fn get(client: &Client) -> anyhow::Result<Option<ConfigMap>> {
    api(client)
        .get_opt(NAME)
        .await
        .with_context(|| format!("cannot read {NAMESPACE}/{NAME}"))
}

pub fn document(map: &ConfigMap) -> Document {
    // managedFields is only bookkeeping, so a form that cannot be read counts as none.
    let managers = serde_json::to_value(map.managed_fields()).and_then(serde_json::from_value);
    let document = Document {
        data: map.data.clone().unwrap_or_default(),
        immutable: map.immutable.unwrap_or_default(),
        annotations: Annotations::pick(map.annotations()),
        resource_version: map.resource_version(),
        ..Document::default()
    };
    document
        .managed_by(managers.unwrap_or_default())
        .with_helm_release(map.annotations())
}

impl Snapshot {
    pub fn of(map: &ConfigMap) -> Self {
        Self {
            document: Some(document(map)),
            ..Self::deleted(map)
        }
    }

    pub fn deleted(map: &ConfigMap) -> Self {
        let revision = revision(map.metadata.resource_version.as_deref());
        Self {
            revision,
            uid: map.uid(),
            ..Self::default()
        }
    }

    /// Reads the map with a list, since a list has a resourceVersion even if the map is missing.
    pub async fn take(client: &Client) -> kube::Result<Self> {
        let params = ListParams::default().fields(&format!("metadata.name={NAME}"));
        let list = api(client).list(&params).await?;
        Ok(match list.items.first() {
            Some(map) => Self::of(map),
            None => Self {
                revision: revision(list.metadata.resource_version.as_deref()),
                ..Self::default()
            },
        })
    }
}
