//! Whether the API server can trust the guard, judged from the Secret that the guard serves from.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use super::registration::{bundle, trusts};
use super::self_managed::{CERTIFICATE_KEY, SECRET_NAME};
use super::{Validity, certificates_in};
use crate::cluster::installation::Installation;

pub enum Fault {
    Mismatch,
    Expired,
}

pub async fn fault(client: &Client, guard: &Installation, webhooks: &[ValidatingWebhook]) -> Result<Option<Fault>> {
    let (name, key) = guard.mounted_secret.as_deref().map_or((SECRET_NAME, CERTIFICATE_KEY), |name| (name, "tls.crt"));
    let secret = Api::<Secret>::namespaced(client.clone(), &guard.namespace).get(name).await?;
    let chain = secret.data.unwrap_or_default().get(key).map(|pem| certificates_in(&pem.0)).unwrap_or_default();
    let first = chain.first().with_context(|| format!("the Secret {name} has no certificate in {key}"))?;
    let Validity { not_before, not_after } = Validity::of(first)?;
    if !(not_before..not_after).contains(&Timestamp::now()) {
        return Ok(Some(Fault::Expired));
    }
    let is_trusted = |webhook: &ValidatingWebhook| match guard.mounted_secret {
        Some(_) => trusts(webhook, &chain).unwrap_or(false),
        None => bundle(webhook).contains(first),
    };
    Ok((!webhooks.iter().all(is_trusted)).then_some(Fault::Mismatch))
}
