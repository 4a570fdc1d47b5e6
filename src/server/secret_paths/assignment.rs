//! Replaces each guessable path in the webhook configuration with a secret one.
//!
//! There is no leader. Every replica tries, and the resourceVersion picks the winner. A webhook
//! with a `url` is left alone, since the chart never renders one and its author owns all of it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration,
};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::rollout::Rollout;
use super::{FIXED_PATH, lacks_path, path_of};
use crate::kube_api::{causes, unless_outrun};
use crate::log;
use crate::retry::Retry;
use crate::server::registration::Configuration;
use crate::sources::kube::installation::GUARD_NAME;
use crate::sources::kube::trust::webhooks;
use crate::text::SECRET_PATH_PREFIX;

const FIELD_MANAGER: &str = "aws-auth-guard-paths";
const STEP_INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(client: Client, namespace: String, mut configuration: Configuration) {
    let mut assigner = Assigner {
        configurations: Api::all(client.clone()),
        rollout: Rollout::new(client, &namespace),
    };
    let mut retry = Retry::new("cannot make the webhook's paths secret");
    loop {
        if let Some(stored) = configuration.get().await {
            // The API server's error may quote the patch, and `causes` takes the secrets out.
            retry.note(&assigner.step(&stored).await.map_err(|error| causes(&error)));
        }
        tokio::select! {
            () = configuration.changed() => {}
            () = tokio::time::sleep(STEP_INTERVAL.max(retry.pause())) => {}
        }
    }
}

struct Assigner {
    configurations: Api<ValidatingWebhookConfiguration>,
    rollout: Rollout,
}

impl Assigner {
    /// Makes one write at most. The watch then brings its result to the next step.
    async fn step(&mut self, stored: &ValidatingWebhookConfiguration) -> Result<()> {
        if webhooks(stored).iter().any(lacks_path) {
            return self.assign_secrets(stored, lacks_path).await;
        }
        if !webhooks(stored).iter().any(has_fixed_path) {
            self.rollout.forget();
            return self.disown_paths(stored).await;
        }
        // Pods of a release without secret paths would answer 404 anywhere else.
        if self.rollout.are_earlier_pods_gone().await? {
            self.assign_secrets(stored, has_fixed_path).await?;
        }
        Ok(())
    }

    async fn assign_secrets(
        &self,
        stored: &ValidatingWebhookConfiguration,
        needs_secret: fn(&ValidatingWebhook) -> bool,
    ) -> Result<()> {
        let mut patches = Vec::new();
        for webhook in webhooks(stored) {
            if needs_secret(webhook) {
                let service = json!({"path": random_path()?});
                patches.push(json!({"name": webhook.name, "clientConfig": {"service": service}}));
            }
        }
        let patch = json!({
            "metadata": {"resourceVersion": stored.resource_version()},
            "webhooks": patches,
        });
        if unless_outrun(self.patch(Patch::Strategic(patch)).await)?.is_some() {
            log::info("set secret paths", json!({"webhooks": patches.len()}));
        }
        Ok(())
    }

    /// Server-side apply refuses to change a field that another manager owns. If the guard kept
    /// the paths, `helm rollback` to a revision that names `/validate` would fail halfway, and
    /// leave pods that serve nothing else behind webhooks with secret paths.
    async fn disown_paths(&self, stored: &ValidatingWebhookConfiguration) -> Result<()> {
        let mut managers = stored.managed_fields().to_vec();
        managers.retain(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
        if managers.len() < stored.managed_fields().len() {
            let metadata =
                json!({"resourceVersion": stored.resource_version(), "managedFields": managers});
            unless_outrun(
                self.patch(Patch::Merge(json!({"metadata": metadata})))
                    .await,
            )?;
        }
        Ok(())
    }

    /// Deleting the configuration is the last emergency exit, so it is patched and never created.
    async fn patch(&self, patch: Patch<Value>) -> kube::Result<ValidatingWebhookConfiguration> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        self.configurations.patch(GUARD_NAME, &params, &patch).await
    }
}

fn has_fixed_path(webhook: &ValidatingWebhook) -> bool {
    webhook.client_config.service.is_some() && path_of(webhook).as_deref() == Some(FIXED_PATH)
}

/// The API server accepts only lower-case DNS names as the segments of a Service's path.
fn random_path() -> Result<String> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("the system gave no random bytes"))?;
    let secret = u128::from_ne_bytes(bytes);
    Ok(format!("{SECRET_PATH_PREFIX}{secret:032x}"))
}
