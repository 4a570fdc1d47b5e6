//! Reads, changes and writes back the approval annotations of aws-auth, as one atomic step.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use super::holders::{ALLOW_HOLDERS, ApprovalText, Holders, Stored};
use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL, AuthMap, NAME, PrincipalKey};
use crate::commands::cluster::ownership::{claims, field_path, hand_back};
use crate::kube_api::unless_outrun;
use crate::sources::kube::live;

const FIELD_MANAGER: &str = "aws-auth-guard-allow";
/// Each conflict means that someone else's write went through, so trying again makes progress.
const MAX_ATTEMPTS: usize = 50;

/// Applies `change`, and starts again if another write gets in first. `None` means there is no map.
pub async fn edit<T>(
    client: &Client,
    used_up: Option<&Arc<BTreeSet<PrincipalKey>>>,
    change: impl Fn(&mut Holders, &AuthMap) -> Result<T>,
) -> Result<Option<T>> {
    let paths =
        [ALLOW_REMOVAL, ALLOW_UNTIL].map(|name| field_path(&["metadata", "annotations", name]));
    for _ in 0..MAX_ATTEMPTS {
        let Some(config_map) = live::get(client).await? else {
            return Ok(None);
        };
        let document = live::document(&config_map);
        let map = AuthMap::of(Some(&document));
        let current = Stored {
            approval: ApprovalText {
                allow_removal: document.annotations.allow_removal,
                allow_until: document.annotations.allow_until,
            },
            holders: config_map.annotations().get(ALLOW_HOLDERS).cloned(),
        };
        let mut holders = Holders::read(&current);
        holders.update_claims(claims(&config_map, FIELD_MANAGER, &paths));

        let outcome = change(&mut holders, &map)?;
        let claims = holders.claims.clone();
        let wanted = holders.write(&map, used_up.map(Arc::as_ref), Timestamp::now());
        if wanted == current {
            return Ok(Some(outcome));
        }

        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": config_map.resource_version(),
            "annotations": {
                ALLOW_REMOVAL: wanted.approval.allow_removal,
                ALLOW_UNTIL: wanted.approval.allow_until,
                ALLOW_HOLDERS: wanted.holders,
            },
        }}));
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        let patched = unless_outrun(live::api(client).patch(NAME, &params, &patch).await);
        if patched.context("cannot annotate the map")?.is_none() {
            continue;
        }
        let last_run_has_ended = wanted.holders.is_none();
        if last_run_has_ended && !claims.is_empty() {
            hand_back(client, FIELD_MANAGER, &paths, &claims)
                .await
                .context("cannot give the earlier approval back to its field manager")?;
        }
        return Ok(Some(outcome));
    }
    bail!("cannot annotate the map: others changed it {MAX_ATTEMPTS} times in a row")
}
