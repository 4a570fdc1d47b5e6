//! Works out whether the API server would trust the guard's certificate, without calling the guard.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::Uri;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};

use super::installation::Installation;

pub const SECRET_NAME: &str = "aws-auth-guard-ca";
pub const CERTIFICATE_KEY: &str = "ca.crt";

pub enum Fault {
    Mismatch,
    Expired,
}

/// Checks the Secret that the guard serves from against each webhook's caBundle.
pub async fn fault(
    client: &Client,
    guard: &Installation,
    webhooks: &[ValidatingWebhook],
) -> Result<Option<Fault>> {
    let (name, key) = match &guard.mounted_secret {
        Some(name) => (name.as_str(), "tls.crt"),
        None => (SECRET_NAME, CERTIFICATE_KEY),
    };
    let secret = Api::<Secret>::namespaced(client.clone(), &guard.namespace)
        .get(name)
        .await?;
    let chain = secret
        .data
        .unwrap_or_default()
        .get(key)
        .map(|pem| certificates_in(&pem.0))
        .unwrap_or_default();
    let first = chain
        .first()
        .with_context(|| format!("the Secret {name} has no certificate in {key}"))?;
    let Validity {
        not_before,
        not_after,
    } = Validity::of(first)?;
    if !(not_before..not_after).contains(&Timestamp::now()) {
        return Ok(Some(Fault::Expired));
    }
    let is_trusted = |webhook: &ValidatingWebhook| match guard.mounted_secret {
        Some(_) => trusts(webhook, &chain),
        None => bundle(webhook).contains(first),
    };
    if webhooks.iter().all(is_trusted) {
        Ok(None)
    } else {
        Ok(Some(Fault::Mismatch))
    }
}

pub fn webhooks(configuration: &ValidatingWebhookConfiguration) -> &[ValidatingWebhook] {
    configuration.webhooks.as_deref().unwrap_or_default()
}

pub fn bundle(webhook: &ValidatingWebhook) -> Vec<CertificateDer<'static>> {
    webhook
        .client_config
        .ca_bundle
        .as_ref()
        .map(|pem| certificates_in(&pem.0))
        .unwrap_or_default()
}

pub fn trusts(webhook: &ValidatingWebhook, chain: &[CertificateDer<'static>]) -> bool {
    let Some((leaf, intermediates)) = chain.split_first() else {
        return false;
    };
    let bundle = bundle(webhook);
    // Go trusts a self-signed leaf that stands in the bundle, and webpki does not.
    if bundle.contains(leaf) {
        return true;
    }
    let Some(name) = server_name(webhook) else {
        return false;
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle);
    let Ok(verifier) =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build()
    else {
        return false;
    };
    verifier
        .verify_server_cert(leaf, intermediates, &name, &[], UnixTime::now())
        .is_ok()
}

/// The name that the API server expects in the certificate.
fn server_name(webhook: &ValidatingWebhook) -> Option<ServerName<'static>> {
    let client = &webhook.client_config;
    let name = match &client.service {
        Some(service) => format!("{}.{}.svc", service.name, service.namespace),
        None => client.url.as_ref()?.parse::<Uri>().ok()?.host()?.to_owned(),
    };
    ServerName::try_from(name).ok()
}

#[derive(Clone, Copy)]
pub struct Validity {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

impl Validity {
    pub fn of(certificate: &CertificateDer) -> Result<Self> {
        let (_, parsed) =
            x509_parser::parse_x509_certificate(certificate).context("not an X.509 certificate")?;
        // RFC 5280's "never expires" is a day past the last time that jiff holds.
        let time = |time: x509_parser::time::ASN1Time| {
            Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
        };
        Ok(Self {
            not_before: time(parsed.validity().not_before),
            not_after: time(parsed.validity().not_after),
        })
    }
}

/// This is the provider that kube uses too, so the binary holds only one.
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// Like the API server, skips whatever is not a certificate.
pub fn certificates_in(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}
