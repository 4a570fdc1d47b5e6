//! Whether the caller needs no more. `kubectl auth can-i --list` does not show an access
//! policy's rights, so this sends a real request: a dry run that changes nothing.

use anyhow::Result;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use crate::access::{AuthMode, Caller};
use crate::aws_auth::NAME;
use crate::aws_auth::edit::NewEntry;
use crate::commands::cluster::site::Site;
use crate::sources::aws::AwsCaller;
use crate::sources::kube::admission::{PROBE_FIELD_MANAGER, Rejection};
use crate::sources::kube::live;

pub enum Standing {
    /// It may write the map, or in `API` mode it is an admin.
    Suffices,
    /// With the names that the cluster knows it by.
    Forbidden {
        as_entry: NewEntry,
    },
    Unauthorized,
}

pub async fn access(site: &Site, caller: &AwsCaller, mode: Option<AuthMode>) -> Result<Standing> {
    let connection = site.connect_as(caller).await?;
    let field_manager = Some(PROBE_FIELD_MANAGER.to_owned());
    let answer = if mode == Some(AuthMode::Api) {
        // Only an admin may make another.
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
        let binding = serde_json::from_value(
            json!({"metadata": {"generateName": "aws-auth-guard-probe-"}, "roleRef": role}),
        )?;
        let bindings = Api::<ClusterRoleBinding>::all(connection.client.clone());
        bindings
            .create(
                &PostParams {
                    dry_run: true,
                    field_manager,
                },
                &binding,
            )
            .await
            .map(drop)
    } else {
        let params = PatchParams {
            dry_run: true,
            field_manager,
            ..PatchParams::default()
        };
        live::api(&connection.client)
            .patch(NAME, &params, &Patch::Merge(json!({})))
            .await
            .map(drop)
    };
    match answer {
        Ok(()) => Ok(Standing::Suffices),
        // Authorization comes before the lookup, and before any webhook.
        Err(kube::Error::Api(status))
            if status.code == 404 || Rejection::in_message(&status.message).is_some() =>
        {
            Ok(Standing::Suffices)
        }
        Err(kube::Error::Api(status)) if status.code == 401 => Ok(Standing::Unauthorized),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            let Caller {
                username, groups, ..
            } = connection.caller().await.unwrap_or_default();
            Ok(Standing::Forbidden {
                as_entry: NewEntry {
                    arn: caller.arn.as_mapped().as_str().to_owned(),
                    username,
                    groups,
                },
            })
        }
        Err(error) => Err(error.into()),
    }
}
