//! The guard's webhook configuration, and the gauges that say whether the API server is set up to
//! call this guard, would trust it, and calls it at secret paths.

use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration,
};

use super::metrics::ClusterMetrics;
use super::secret_paths::has_secret_path;
use super::tls::ServedCertificate;
use crate::kube_api::watch::Latest;
use crate::sources::kube::trust::{trusts, webhooks};

/// How long every API server gets to hear of a change to the configuration.
pub const PROPAGATION_TIME: Duration = Duration::from_secs(3);
/// A certificate also stops being trusted when it expires, which no watch reports.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

pub type Configuration = Latest<ValidatingWebhookConfiguration>;

pub async fn report(
    mut configuration: Configuration,
    served: ServedCertificate,
    metrics: ClusterMetrics,
) {
    let mut certificate = served.subscribe();
    loop {
        let stored = configuration.get().await;
        let webhooks = stored.as_ref().map(webhooks).unwrap_or_default();
        let chain = match certificate.borrow_and_update().as_ref() {
            Some(pair) => pair.cert.clone(),
            None => Vec::new(),
        };
        let trusts_chain = |webhook: &ValidatingWebhook| trusts(webhook, &chain);
        let is_registered = !webhooks.is_empty();
        let is_trusted = is_registered && webhooks.iter().all(trusts_chain);
        let are_paths_secret = is_registered && webhooks.iter().all(has_secret_path);
        metrics.webhook_registered.set(is_registered.into());
        metrics.ca_bundle_matches.set(is_trusted.into());
        metrics.webhook_paths_secret.set(are_paths_secret.into());
        tokio::select! {
            () = configuration.changed() => {}
            _ = certificate.changed() => {}
            () = tokio::time::sleep(RECHECK_INTERVAL) => {}
        }
    }
}
