//! Finds the installed guard, for commands that need its namespace or its settings.

use anyhow::{Context, Result, bail};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};

use crate::text::listed;

/// A cluster has one aws-auth and so one guard. The chart gives its objects this name, which
/// lets every runbook command be pasted as it stands.
pub const GUARD_NAME: &str = "aws-auth-guard";

pub const WATCHER_NAME: &str = "aws-auth-guard-watch";

pub struct Installation {
    pub namespace: String,
    pub arguments: Vec<String>,
    /// That holds its certificate, unless it makes its own.
    pub mounted_secret: Option<String>,
    pub created: Option<jiff::Timestamp>,
    /// `None` until a controller has reported on it.
    pub ready_replicas: Option<u64>,
}

impl Installation {
    /// Of a flag in the form that the chart gives it.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.arguments
            .iter()
            .rev()
            .find_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='))
    }
}

/// By its Deployment, which outlives a deleted webhook configuration.
pub async fn find(
    client: &Client,
    name: &str,
    namespace: Option<&str>,
) -> Result<Option<Installation>> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", "Deployment"));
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
        [deployment] => {
            let arguments = deployment
                .data
                .pointer("/spec/template/spec/containers/0/args")
                .cloned();
            let arguments: Vec<String> = arguments
                .and_then(|all| serde_json::from_value(all).ok())
                .unwrap_or_default();
            // The kubelet passes $$ as $.
            let arguments = arguments
                .iter()
                .map(|argument| argument.replace("$$", "$"))
                .collect();
            let volumes = deployment
                .data
                .pointer("/spec/template/spec/volumes")
                .and_then(|all| all.as_array());
            let secret = volumes
                .into_iter()
                .flatten()
                .find_map(|volume| volume.pointer("/secret/secretName")?.as_str());
            let status = |field: &str| {
                deployment
                    .data
                    .pointer(&format!("/status/{field}"))?
                    .as_u64()
            };
            Ok(Some(Installation {
                ready_replicas: status("observedGeneration")
                    .map(|_| status("readyReplicas").unwrap_or_default()),
                mounted_secret: secret.map(str::to_owned),
                namespace: deployment.namespace().unwrap_or_default(),
                arguments,
                created: deployment.creation_timestamp().map(|time| time.0),
            }))
        }
        several => bail!(
            "there is a guard in each of {}; pass --namespace",
            listed(several.iter().filter_map(ResourceExt::namespace), 5)
        ),
    }
}
