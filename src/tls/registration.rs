//! Whether the API server is set up to call this guard and would trust it.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};

use super::{ServedCertificate, certificates_in, provider};
use crate::cluster::watch::Latest;
use crate::metrics::ClusterMetrics;

/// A certificate also stops matching by expiring.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

pub type Configuration = Latest<ValidatingWebhookConfiguration>;

pub fn webhooks(configuration: &ValidatingWebhookConfiguration) -> &[ValidatingWebhook] {
    configuration.webhooks.as_deref().unwrap_or_default()
}

pub fn bundle(webhook: &ValidatingWebhook) -> Vec<CertificateDer<'static>> {
    webhook.client_config.ca_bundle.as_ref().map(|pem| certificates_in(&pem.0)).unwrap_or_default()
}

pub async fn report(mut configuration: Configuration, served: ServedCertificate, metrics: ClusterMetrics) {
    let mut pair = served.pair.subscribe();
    loop {
        let current = configuration.get().await;
        let webhooks = current.as_ref().map(webhooks).unwrap_or_default();
        let chain = pair.borrow_and_update().as_ref().map(|pair| pair.cert.clone()).unwrap_or_default();
        let is_trusted = webhooks.iter().all(|webhook| trusts(webhook, &chain).unwrap_or(false));
        metrics.webhook_registered.set((!webhooks.is_empty()).into());
        metrics.ca_bundle_matches.set((!webhooks.is_empty() && is_trusted).into());
        tokio::select! {
            () = configuration.changed() => {}
            _ = pair.changed() => {}
            () = tokio::time::sleep(RECHECK_INTERVAL) => {}
        }
    }
}

pub(super) fn trusts(webhook: &ValidatingWebhook, chain: &[CertificateDer<'static>]) -> Option<bool> {
    let (leaf, intermediates) = chain.split_first()?;
    let bundle = bundle(webhook);
    // Go trusts a self-signed leaf that stands in the bundle, and webpki does not.
    if bundle.contains(leaf) {
        return Some(true);
    }
    let name = match (&webhook.client_config.service, &webhook.client_config.url) {
        (Some(service), _) => format!("{}.{}.svc", service.name, service.namespace),
        (None, url) => url.as_ref()?.parse::<axum::http::Uri>().ok()?.host()?.to_owned(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle);
    let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build().ok()?;
    Some(
        verifier
            .verify_server_cert(leaf, intermediates, &ServerName::try_from(name).ok()?, &[], UnixTime::now())
            .is_ok(),
    )
}
