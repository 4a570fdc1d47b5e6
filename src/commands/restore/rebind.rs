//! Reads and writes the RBAC objects that `restore` puts back.

use anyhow::{Context, Result};
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::break_glass;
use crate::aws_auth::BREAK_GLASS;
use crate::repair::{LiveRbac, RbacRepair};
use crate::sources::kube::rbac::{manifests, resource};
use crate::store::RESTORE_FIELD_MANAGER;

pub async fn live_objects(client: &Client) -> Result<LiveRbac> {
    let mut live = LiveRbac {
        role_bindings: manifests(client, "RoleBinding").await.ok(),
        ..LiveRbac::default()
    };
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        let objects = manifests(client, kind).await;
        for object in objects.with_context(|| format!("cannot list the {kind}s"))? {
            if let Some(name) = object.pointer("/metadata/name").and_then(Value::as_str) {
                live.objects.insert(format!("{kind} {name}"), object);
            }
        }
    }
    Ok(live)
}

/// A replacement carries the resourceVersion that it was read at, so it never undoes a later change.
pub async fn write(client: &Client, repair: &RbacRepair) -> kube::Result<()> {
    let kind = repair.object.kind.to_string();
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource(&kind));
    let mut body: DynamicObject =
        serde_json::from_value(repair.manifest.clone()).map_err(kube::Error::SerdeError)?;
    match put(&api, repair, &body).await {
        Err(error) if break_glass::is_refused_by_the_list(&error) => {}
        written => return written,
    }
    let reason = break_glass::reason("restore");
    body.annotations_mut()
        .insert(BREAK_GLASS.to_owned(), reason);
    put(&api, repair, &body).await?;
    // The repair stands if this fails, and a reason that is left over lifts nothing.
    let removal = Patch::Merge(break_glass::removal());
    let _ = api
        .patch(&body.name_any(), &PatchParams::default(), &removal)
        .await;
    Ok(())
}

async fn put(
    api: &Api<DynamicObject>,
    repair: &RbacRepair,
    body: &DynamicObject,
) -> kube::Result<()> {
    let params = PostParams {
        field_manager: Some(RESTORE_FIELD_MANAGER.to_owned()),
        dry_run: false,
    };
    if repair.replaces.is_some() {
        let name = &repair.object.metadata.name;
        api.replace(name, &params, body).await?;
    } else {
        api.create(&params, body).await?;
    }
    Ok(())
}
