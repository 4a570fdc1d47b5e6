//! Whether the caller may write the map. `kubectl auth can-i --list` does not show an access
//! policy's rights, so this sends a real request: a dry run that changes nothing.

use anyhow::Result;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::aws_auth::NAME;
use crate::ops::site::Site;
use crate::sources::aws::Caller;
use crate::sources::kube::admission::{PROBE_FIELD_MANAGER, Rejection};
use crate::sources::kube::live;

pub enum Access {
    Writes,
    Forbidden { groups: Vec<String> },
    Unauthorized,
}

pub async fn access(site: &Site, caller: &Caller) -> Result<Access> {
    let connection = site.connect_as(caller).await?;
    let params =
        PatchParams { dry_run: true, field_manager: Some(PROBE_FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    match live::api(&connection.client).patch(NAME, &params, &Patch::Merge(json!({}))).await {
        Ok(_) => Ok(Access::Writes),
        // Authorization comes before the lookup, and before any webhook.
        Err(kube::Error::Api(status)) if status.code == 404 || Rejection::in_message(&status.message).is_some() => {
            Ok(Access::Writes)
        }
        Err(kube::Error::Api(status)) if status.code == 401 => Ok(Access::Unauthorized),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            Ok(Access::Forbidden { groups: connection.caller().await.unwrap_or_default().groups })
        }
        Err(error) => Err(error.into()),
    }
}
