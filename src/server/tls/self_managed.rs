//! The default: a CA in one Secret, a leaf for each pod, and the caBundle kept current.
//!
//! There is no leader. Every replica runs the same steps, and conflicts at the API server pick
//! the winner. A replica serves from a CA only once it has seen that CA stand in the bundle, and
//! earlier CAs stay there while another replica may still serve from them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use rustls::pki_types::CertificateDer;
use serde_json::json;

use super::ServedCertificate;
use super::authority::Authority;
use crate::digest::digest;
use crate::kube_api::unless_outrun;
use crate::kube_api::watch::Latest;
use crate::retry::Retry;
use crate::server::registration::{Configuration, PROPAGATION_TIME};
use crate::sources::kube::installation::GUARD_NAME;
use crate::sources::kube::trust::{CERTIFICATE_KEY, SECRET_NAME, Validity, bundle, webhooks};
use crate::supervisor::Supervisor;

const PRIVATE_KEY: &str = "ca.key";
/// How long every replica gets to stop serving from an earlier CA.
const RETIREMENT_TIME: Duration = Duration::from_secs(600);
const STEP_INTERVAL: Duration = Duration::from_secs(1);

struct SelfManaged {
    secrets: Api<Secret>,
    configurations: Api<ValidatingWebhookConfiguration>,
    host_name: String,
    lifetime: SignedDuration,
    served: ServedCertificate,
    /// The last valid CA that the Secret held.
    authority: Option<Authority>,
    /// Since when every caBundle has held that CA.
    published_since: Option<Instant>,
    /// The CA that signed the served certificate.
    serving_from: Option<CertificateDer<'static>>,
}

pub async fn run(
    client: Client,
    namespace: String,
    lifetime: SignedDuration,
    mut configuration: Configuration,
    served: ServedCertificate,
    supervisor: Supervisor,
) {
    let mut state = SelfManaged {
        secrets: Api::namespaced(client.clone(), &namespace),
        configurations: Api::all(client),
        host_name: format!("{GUARD_NAME}.{namespace}.svc"),
        lifetime,
        served,
        authority: None,
        published_since: None,
        serving_from: None,
    };
    let mut secret = Latest::watch(state.secrets.clone(), SECRET_NAME, &supervisor);
    let mut storing = Retry::new("cannot store a CA");
    let mut publishing = Retry::new("cannot publish the CA");
    loop {
        storing.note(&state.keep_authority(secret.get().await).await);
        publishing.note(&state.publish_then_serve(configuration.get().await).await);
        let pause = STEP_INTERVAL.max(storing.pause()).max(publishing.pause());
        tokio::select! {
            () = secret.changed() => {}
            () = configuration.changed() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

fn authority_in(secret: &Secret) -> Result<Authority> {
    let text = |key| {
        let bytes = secret
            .data
            .as_ref()
            .and_then(|data| data.get(key))
            .with_context(|| format!("no {key}"))?;
        anyhow::Ok(String::from_utf8(bytes.0.clone())?)
    };
    Authority::from_pem(text(CERTIFICATE_KEY)?, text(PRIVATE_KEY)?)
}

impl SelfManaged {
    /// Adopts the Secret's CA, and replaces one that is missing, broken or in its last third.
    async fn keep_authority(&mut self, secret: Option<Secret>) -> Result<()> {
        let now = Timestamp::now();
        if let Some(secret) = &secret
            && let Ok(stored) = authority_in(secret)
            && stored.validity.not_after > now
        {
            let life_left = now.duration_until(stored.validity.not_after);
            self.adopt(stored);
            if life_left >= self.lifetime / 3 {
                return Ok(());
            }
        }
        self.store_new_authority(secret).await
    }

    fn adopt(&mut self, stored: Authority) {
        let adopted = self.authority.as_ref().map(|adopted| &adopted.certificate);
        if adopted != Some(&stored.certificate) {
            self.authority = Some(stored);
            self.published_since = None;
        }
    }

    async fn store_new_authority(&self, existing: Option<Secret>) -> Result<()> {
        let authority = Authority::generate(self.lifetime)?;
        let mut metadata = json!({
            "name": SECRET_NAME,
            "labels": {"app.kubernetes.io/name": GUARD_NAME},
            "annotations": {"aws-auth-guard.io/format": "1"},
        });
        if let (Some(existing), Some(fields)) = (&existing, metadata.as_object_mut()) {
            fields.insert(
                "resourceVersion".to_owned(),
                existing.resource_version().into(),
            );
        }
        let data = json!({
            CERTIFICATE_KEY: STANDARD.encode(&authority.certificate_pem),
            PRIVATE_KEY: STANDARD.encode(&authority.key_pem),
        });
        let body =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
        let (params, patch) = if existing.is_some() {
            (PatchParams::default(), Patch::Merge(body))
        } else {
            // RBAC can confine an apply to one name, but not a create. Each replica applies under
            // a different field manager, so that every apply but the first is a conflict.
            let manager = format!("{GUARD_NAME}-{}", digest([authority.certificate.as_ref()]));
            (PatchParams::apply(&manager), Patch::Apply(body))
        };
        unless_outrun(self.secrets.patch(SECRET_NAME, &params, &patch).await)?;
        Ok(())
    }

    async fn publish_then_serve(
        &mut self,
        configuration: Option<ValidatingWebhookConfiguration>,
    ) -> Result<()> {
        let Some(authority) = self.authority.clone() else {
            return Ok(());
        };
        // Deleting the configuration is the last emergency exit, so it is patched and never created.
        if let Some(configuration) = configuration {
            if webhooks(&configuration)
                .iter()
                .all(|webhook| bundle(webhook).contains(&authority.certificate))
            {
                self.published_since.get_or_insert_with(Instant::now);
            } else {
                self.published_since = None;
            }
            self.update_bundles(&configuration, &authority).await?;
            if !self.is_published_for(PROPAGATION_TIME) {
                return Ok(());
            }
        }
        if self.serving_from.as_ref() != Some(&authority.certificate) {
            self.served
                .replace(authority.issue(vec![self.host_name.clone()])?)?;
            self.serving_from = Some(authority.certificate);
        }
        Ok(())
    }

    fn is_published_for(&self, time: Duration) -> bool {
        self.published_since
            .is_some_and(|since| since.elapsed() >= time)
    }

    async fn update_bundles(
        &self,
        configuration: &ValidatingWebhookConfiguration,
        authority: &Authority,
    ) -> Result<()> {
        let retire_before = if self.is_published_for(RETIREMENT_TIME) {
            Some(authority.validity.not_before)
        } else {
            None
        };
        let mut patches = Vec::new();
        for webhook in webhooks(configuration) {
            let present = bundle(webhook);
            let needed: Vec<_> = self
                .serving_from
                .iter()
                .chain([&authority.certificate])
                .collect();
            let wanted = wanted_bundle(&present, &needed, retire_before);
            if wanted != present {
                let pem: String = wanted.iter().map(pem).collect();
                let client_config = json!({"caBundle": STANDARD.encode(pem)});
                patches.push(json!({"name": webhook.name, "clientConfig": client_config}));
            }
        }
        if !patches.is_empty() {
            let patch = json!({
                "metadata": {"resourceVersion": configuration.resource_version()},
                "webhooks": patches,
            });
            let params = PatchParams {
                field_manager: Some(GUARD_NAME.to_owned()),
                ..PatchParams::default()
            };
            unless_outrun(
                self.configurations
                    .patch(GUARD_NAME, &params, &Patch::Strategic(patch))
                    .await,
            )?;
        }
        Ok(())
    }
}

/// Adds the needed CAs, and drops the others that have expired or were made before `retire_before`.
/// A newer CA stays, since another replica may have heard of it first.
fn wanted_bundle(
    present: &[CertificateDer<'static>],
    needed: &[&CertificateDer<'static>],
    retire_before: Option<Timestamp>,
) -> Vec<CertificateDer<'static>> {
    let is_in_use = |validity: Validity| {
        validity.not_after > Timestamp::now() && Some(validity.not_before) >= retire_before
    };
    let mut wanted = present.to_vec();
    wanted.retain(|certificate| {
        needed.contains(&certificate) || Validity::of(certificate).is_ok_and(is_in_use)
    });
    for &certificate in needed {
        if !wanted.contains(certificate) {
            wanted.push(certificate.clone());
        }
    }
    wanted
}

fn pem(certificate: &CertificateDer) -> String {
    pem::encode(&pem::Pem::new("CERTIFICATE", certificate.as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_ca_stays_until_it_is_retired_or_expires() {
        let generate = |minutes| {
            Authority::generate(SignedDuration::from_mins(minutes))
                .unwrap()
                .certificate
        };
        let expired = generate(-1);
        let earlier = generate(60);
        let current = generate(60);
        let present = [expired, earlier.clone()];
        assert_eq!(
            wanted_bundle(&present, &[&current], None),
            [earlier.clone(), current.clone()]
        );
        assert_eq!(
            wanted_bundle(&present, &[&current], Some(Timestamp::now())),
            std::slice::from_ref(&current)
        );
        assert_eq!(
            wanted_bundle(&present, &[&earlier, &current], Some(Timestamp::now())),
            [earlier, current]
        );
    }
}
