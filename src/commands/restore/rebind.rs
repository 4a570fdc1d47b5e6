//! Reads and writes the RBAC objects that `restore` puts back.

use anyhow::{Context, Result};
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client};

use crate::repair::{LiveRbac, RbacRepair};
use crate::sources::kube::rbac::{manifests, resource};
use crate::store::RESTORE_FIELD_MANAGER;

pub async fn live_objects(client: &Client) -> Result<LiveRbac> {
    let mut live = LiveRbac {
        role_bindings: manifests(client, "RoleBinding").await.ok(),
        ..LiveRbac::default()
    };
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        let named = |object: serde_json::Value| {
            Some((
                format!("{kind} {}", object.pointer("/metadata/name")?.as_str()?),
                object,
            ))
        };
        live.objects.extend(
            manifests(client, kind)
                .await
                .with_context(|| format!("cannot list the {kind}s"))?
                .into_iter()
                .filter_map(named),
        );
    }
    Ok(live)
}

/// A replacement carries the resourceVersion that it was read at.
pub async fn write(
    client: &Client,
    RbacRepair {
        object,
        manifest,
        replaces,
    }: &RbacRepair,
) -> kube::Result<()> {
    let params = PostParams {
        field_manager: Some(RESTORE_FIELD_MANAGER.to_owned()),
        dry_run: false,
    };
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource(&object.kind.to_string()));
    let body = serde_json::from_value(manifest.clone()).map_err(kube::Error::SerdeError)?;
    if replaces.is_some() {
        api.replace(&object.metadata.name, &params, &body).await
    } else {
        api.create(&params, &body).await
    }
    .map(drop)
}
