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
#[derive(Clone, Default)]
pub struct Snapshot {
    /// `None` if it did not exist.
    pub document: Option<Document>,
    pub revision: u64,
    pub uid: Option<String>,
    pub owners: Vec<Owner>,
}

/// A field manager that owns a key, and when it last wrote anything.
#[derive(Clone)]
pub struct Owner {
    pub key: Key,
    pub manager: String,
    pub time: Timestamp,
}

impl Snapshot {
    pub fn of(map: &ConfigMap) -> Self {
        let owners = map.managed_fields().iter().flat_map(|entry| {
            Key::ALL.into_iter().filter_map(|key| {
                entry.fields_v1.as_ref()?.0.get("f:data")?.get(format!("f:{key}"))?;
                Some(Owner { key, manager: entry.manager.clone()?, time: entry.time.as_ref()?.0 })
            })
        });
        Self { document: Some(document(map)), owners: owners.collect(), ..Self::deleted(map) }
    }

    pub fn deleted(map: &ConfigMap) -> Self {
        let revision = revision(map.metadata.resource_version.as_deref());
        Self { revision, uid: map.uid(), ..Self::default() }
    }

    /// By a list, which has a revision even when the map is missing.
    pub async fn take(client: &Client) -> kube::Result<Self> {
        let list = api(client).list(&ListParams::default().fields(&format!("metadata.name={NAME}"))).await?;
        let revision = revision(list.metadata.resource_version.as_deref());
        Ok(list.items.first().map_or(Self { revision, ..Self::default() }, Self::of))
    }
}
