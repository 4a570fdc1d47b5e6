//! The part of `restore` that concerns admins who lost their binding.

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};

use crate::access::{RbacKind, RbacObject};
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::edit::NewEntry;
use crate::kube_api::is_permanent;
use crate::repair::history::LetThrough;
use crate::repair::history::bound_admins::{BindingLoss, NAME};
use crate::repair::{RbacRepair, rebound};
use crate::rules::{ClusterState, Protection};
use crate::store::{RESTORE_FIELD_MANAGER, Store};

/// As of `state`, which holds the live map, whether or not the guard has noticed them.
pub async fn open_losses(store: &Store, state: &ClusterState) -> Result<Vec<BindingLoss>> {
    let mut ledger = match store.admins.get(NAME).await {
        // A guard of an earlier release keeps none.
        Err(error) if is_permanent(&error) => return Ok(Vec::new()),
        ledger => ledger.context("cannot read the admins by binding")?.unwrap_or_default(),
    };
    ledger.observe(state, Timestamp::now());
    if ledger.losses.iter().any(|loss| loss.is_pending) {
        ledger.settle(&LetThrough::all_in(store).await?, |_| true);
    }
    Ok(ledger.losses)
}

pub async fn accept(store: &Store, state: &ClusterState, keys: &[PrincipalKey]) -> Result<()> {
    let accept = |ledger: &mut crate::repair::history::bound_admins::AdminLedger| {
        ledger.observe(state, Timestamp::now());
        ledger.accept(keys);
    };
    store.admins.amend(NAME, accept).await.context("cannot store the acceptance").map(drop)
}

fn api(client: &Client, kind: RbacKind) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("rbac.authorization.k8s.io", "v1", &kind.to_string()));
    Api::all_with(client.clone(), &resource)
}

/// The inner error says why the repair is refused.
pub async fn plan(
    client: &Client,
    now: Protection<'_>,
    chosen: &[(&BindingLoss, NewEntry)],
) -> Result<Result<Vec<RbacRepair>, String>> {
    let lost: Vec<_> = chosen.iter().flat_map(|(loss, admin)| loss.objects_of(&admin.key())).collect();
    let mut live = std::collections::HashMap::new();
    for object in &lost {
        let stored = api(client, object.kind)
            .get_opt(&object.metadata.name)
            .await
            .with_context(|| format!("cannot read {object}"))?;
        live.insert(object.to_string(), stored.map(serde_json::to_value).transpose()?);
    }
    let admins: Vec<NewEntry> = chosen.iter().map(|(_, admin)| admin.clone()).collect();
    Ok(rebound(now, &admins, &lost, |object: &RbacObject| live.get(&object.to_string()).cloned().flatten()))
}

/// A replacement carries the resourceVersion that it was read at.
pub async fn write(client: &Client, RbacRepair { object, manifest, replaces }: &RbacRepair) -> kube::Result<()> {
    let params = PostParams { field_manager: Some(RESTORE_FIELD_MANAGER.to_owned()), dry_run: false };
    let (api, body) =
        (api(client, object.kind), serde_json::from_value(manifest.clone()).map_err(kube::Error::SerdeError)?);
    if replaces.is_some() {
        api.replace(&object.metadata.name, &params, &body).await
    } else {
        api.create(&params, &body).await
    }
    .map(drop)
}
