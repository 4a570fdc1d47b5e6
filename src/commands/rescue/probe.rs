//! Finds out whether the caller has the rights that a repair needs.
//!
//! `kubectl auth can-i --list` does not show an access policy's rights, so this sends a real
//! request, as a dry run that changes nothing.

use anyhow::Result;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;

use crate::access::AuthMode;
use crate::aws_auth::NAME;
use crate::aws_auth::edit::NewEntry;
use crate::commands::cluster::site::Site;
use crate::sources::aws::AwsCaller;
use crate::sources::kube::admission::{PROBE_FIELD_MANAGER, Rejection};
use crate::sources::kube::live;

pub enum Access {
    /// The caller may write the map, or in `API` mode is an admin.
    Sufficient,
    /// The cluster knows the caller, by the username and the groups in this entry.
    Forbidden {
        as_entry: NewEntry,
    },
    Unauthorized,
}

pub async fn access(site: &Site, caller: &AwsCaller, mode: Option<AuthMode>) -> Result<Access> {
    let connection = site.connect_as(caller).await?;
    let answer = if mode == Some(AuthMode::Api) {
        try_making_an_admin(&connection.client).await
    } else {
        try_writing_the_map(&connection.client).await
    };
    match answer {
        Ok(()) => Ok(Access::Sufficient),
        // Authorization comes before the lookup, and before any webhook.
        Err(kube::Error::Api(status))
            if status.code == 404 || Rejection::in_message(&status.message).is_some() =>
        {
            Ok(Access::Sufficient)
        }
        Err(kube::Error::Api(status)) if status.code == 401 => Ok(Access::Unauthorized),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            let user = connection.caller().await.unwrap_or_default();
            let as_entry = NewEntry {
                arn: caller.arn.as_mapped().as_str().to_owned(),
                username: user.username,
                groups: user.groups,
            };
            Ok(Access::Forbidden { as_entry })
        }
        Err(error) => Err(error.into()),
    }
}

/// Kubernetes lets only an admin make another.
async fn try_making_an_admin(client: &Client) -> kube::Result<()> {
    let binding = json!({
        "metadata": {"generateName": "aws-auth-guard-probe-"},
        "roleRef": {
            "apiGroup": "rbac.authorization.k8s.io",
            "kind": "ClusterRole",
            "name": "cluster-admin",
        },
    });
    let binding = serde_json::from_value(binding).map_err(kube::Error::SerdeError)?;
    let params = PostParams {
        dry_run: true,
        field_manager: Some(PROBE_FIELD_MANAGER.to_owned()),
    };
    let bindings = Api::<ClusterRoleBinding>::all(client.clone());
    bindings.create(&params, &binding).await?;
    Ok(())
}

async fn try_writing_the_map(client: &Client) -> kube::Result<()> {
    let params = PatchParams {
        dry_run: true,
        field_manager: Some(PROBE_FIELD_MANAGER.to_owned()),
        ..PatchParams::default()
    };
    let nothing = Patch::Merge(json!({}));
    live::api(client).patch(NAME, &params, &nothing).await?;
    Ok(())
}
