//! Finds the installed guard, for commands that need its namespace or its settings.

use anyhow::{Context, Result, bail};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::text::listed;

/// A cluster has one aws-auth and so one guard. The chart gives its objects this name, which
/// lets every runbook command be pasted as it stands.
pub const GUARD_NAME: &str = "aws-auth-guard";

pub const WATCHER_NAME: &str = "aws-auth-guard-watch";

pub struct Installation {
    pub namespace: String,
    pub arguments: Vec<String>,
    /// The Secret that holds the guard's certificate, unless the guard makes one itself.
    pub mounted_secret: Option<String>,
    pub created: Option<jiff::Timestamp>,
    /// `None` until a controller has reported on it.
    pub ready_replicas: Option<u64>,
}

impl Installation {
    fn of(deployment: &DynamicObject) -> Self {
        let list = |pointer: &str| {
            let items = deployment.data.pointer(pointer).and_then(Value::as_array);
            items.into_iter().flatten()
        };
        let arguments = list("/spec/template/spec/containers/0/args")
            .filter_map(Value::as_str)
            // The kubelet passes $$ as $.
            .map(|argument| argument.replace("$$", "$"))
            .collect();
        let mounted_secret = list("/spec/template/spec/volumes")
            .find_map(|volume| volume.pointer("/secret/secretName")?.as_str())
            .map(str::to_owned);
        let status = |field: &str| deployment.data.get("status")?.get(field)?.as_u64();
        let ready_replicas = if status("observedGeneration").is_some() {
            Some(status("readyReplicas").unwrap_or(0))
        } else {
            None
        };
        Self {
            namespace: deployment.namespace().unwrap_or_default(),
            arguments,
            mounted_secret,
            created: deployment.creation_timestamp().map(|time| time.0),
            ready_replicas,
        }
    }

    /// The value of a flag that is written as `--flag=value`, as the chart does.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.arguments
            .iter()
            .rev()
            .find_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='))
    }
}

pub fn deployment_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", "Deployment"))
}

/// Looks for the Deployment, which outlives a deleted webhook configuration.
pub async fn find(
    client: &Client,
    name: &str,
    namespace: Option<&str>,
) -> Result<Option<Installation>> {
    let resource = deployment_resource();
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let found = api
        .list(&named)
        .await
        .context("cannot look for the guard's Deployment (--namespace narrows the search)")?;
    match found.items.as_slice() {
        [] => Ok(None),
        [deployment] => Ok(Some(Installation::of(deployment))),
        several => bail!(
            "there is a guard in each of {}; pass --namespace",
            listed(several.iter().filter_map(ResourceExt::namespace), 5)
        ),
    }
}
