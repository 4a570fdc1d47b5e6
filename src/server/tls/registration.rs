//! Whether the API server is set up to call this guard and would trust it.

use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;

use super::ServedCertificate;
use crate::kube_api::watch::Latest;
use crate::server::metrics::ClusterMetrics;
use crate::sources::kube::trust::{trusts, webhooks};

/// A certificate also stops matching by expiring.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

pub type Configuration = Latest<ValidatingWebhookConfiguration>;

pub async fn report(
    mut configuration: Configuration,
    served: ServedCertificate,
    metrics: ClusterMetrics,
) {
    let mut pair = served.pair.subscribe();
    loop {
        let current = configuration.get().await;
        let webhooks = current.as_ref().map(webhooks).unwrap_or_default();
        let chain = pair
            .borrow_and_update()
            .as_ref()
            .map(|pair| pair.cert.clone())
            .unwrap_or_default();
        let is_trusted = webhooks
            .iter()
            .all(|webhook| trusts(webhook, &chain).unwrap_or(false));
        metrics
            .webhook_registered
            .set((!webhooks.is_empty()).into());
        metrics
            .ca_bundle_matches
            .set((!webhooks.is_empty() && is_trusted).into());
        tokio::select! {
            () = configuration.changed() => {}
            _ = pair.changed() => {}
            () = tokio::time::sleep(RECHECK_INTERVAL) => {}
        }
    }
}
