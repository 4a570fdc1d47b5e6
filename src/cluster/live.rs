//! The stored aws-auth.

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::aws_auth::{Annotations, Document, Key, NAME, NAMESPACE};

pub fn api(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), NAMESPACE)
}

pub async fn get(client: &Client) -> anyhow::Result<Option<ConfigMap>> {
    api(client).get_opt(NAME).await.with_context(|| format!("cannot read {NAMESPACE}/{NAME}"))
}

pub fn document(map: &ConfigMap) -> Document {
    Document {
        data: map.data.clone().unwrap_or_default(),
        immutable: map.immutable.unwrap_or_default(),
        annotations: Annotations::pick(map.annotations()),
        resource_version: map.resource_version(),
    }
}

/// Every API server backed by etcd counts these up, and Kubernetes guarantees it from 1.35.
pub fn revision(resource_version: Option<&str>) -> u64 {
    resource_version.and_then(|version| version.parse().ok()).unwrap_or_default()
}

/// aws-auth at one moment.
#[derive(Clone)]
pub struct Snapshot {
    /// `None` if it did not exist.
    pub document: Option<Document>,
    pub revision: u64,
    pub uid: Option<String>,
    /// Who set `mapRoles` or `mapUsers` last, and when.
    pub last_writer: Option<(Timestamp, String)>,
}

impl Snapshot {
    pub fn of(map: &ConfigMap) -> Self {
        let writers = map.managed_fields().iter().filter_map(|entry| {
            let data = entry.fields_v1.as_ref()?.0.get("f:data")?;
            [Key::Roles, Key::Users].iter().find(|key| data.get(format!("f:{key}")).is_some())?;
            Some((entry.time.as_ref()?.0, entry.manager.clone()?))
        });
        Self { document: Some(document(map)), last_writer: writers.max(), ..Self::deleted(map) }
    }

    pub fn deleted(map: &ConfigMap) -> Self {
        let revision = revision(map.metadata.resource_version.as_deref());
        Self { document: None, revision, uid: map.uid(), last_writer: None }
    }

    /// By a list, which has a revision even when the map is missing.
    pub async fn take(client: &Client) -> kube::Result<Self> {
        let list = api(client).list(&ListParams::default().fields(&format!("metadata.name={NAME}"))).await?;
        let revision = revision(list.metadata.resource_version.as_deref());
        Ok(list.items.first().map_or(Self { document: None, revision, uid: None, last_writer: None }, Self::of))
    }
}
