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
use kube::{Api, Client};
use rustls::pki_types::CertificateDer;
use serde_json::json;

use super::ServedCertificate;
use super::authority::Authority;
use super::registration::Configuration;
use crate::digest::digest;
use crate::kube_api::unless_outrun;
use crate::kube_api::watch::Latest;
use crate::retry::Retry;
use crate::sources::kube::installation::GUARD_NAME;
use crate::sources::kube::trust::{CERTIFICATE_KEY, SECRET_NAME, Validity, bundle, webhooks};
use crate::supervisor::Supervisor;

const PRIVATE_KEY: &str = "ca.key";
/// For every API server to hear of a new bundle.
const PROPAGATION_TIME: Duration = Duration::from_secs(3);
/// For every replica to leave an earlier CA.
const RETIREMENT_TIME: Duration = Duration::from_secs(600);
const STEP_INTERVAL: Duration = Duration::from_secs(1);

struct SelfManaged {
    secrets: Api<Secret>,
    configurations: Api<ValidatingWebhookConfiguration>,
    host_name: String,
    lifetime: SignedDuration,
    served: ServedCertificate,
    /// The last one that the Secret held.
    authority: Option<Authority>,
    published_since: Option<Instant>,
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
    let (mut storing, mut publishing) = (
        Retry::new("cannot store a CA"),
        Retry::new("cannot publish the CA"),
    );
    loop {
        storing.note(&state.keep_authority(secret.get().await).await);
        publishing.note(&state.publish_then_serve(configuration.get().await).await);
        tokio::select! {
            () = secret.changed() => {}
            () = configuration.changed() => {}
            () = tokio::time::sleep(STEP_INTERVAL.max(storing.pause()).max(publishing.pause())) => {}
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
        let stored = secret.as_ref().and_then(|secret| authority_in(secret).ok());
        if let Some(stored) = stored.filter(|stored| stored.validity.not_after > now) {
            let is_due = now.duration_until(stored.validity.not_after) < self.lifetime / 3;
            if self
                .authority
                .as_ref()
                .is_none_or(|own| own.certificate != stored.certificate)
            {
                (self.authority, self.published_since) = (Some(stored), None);
            }
            if !is_due {
                return Ok(());
            }
        }
        let fresh = Authority::generate(self.lifetime)?;
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": SECRET_NAME,
                "resourceVersion": secret.as_ref().and_then(|secret| secret.metadata.resource_version.as_ref()),
                "labels": {"app.kubernetes.io/name": GUARD_NAME},
                "annotations": {"aws-auth-guard.io/format": "1"},
            },
            "data": {CERTIFICATE_KEY: STANDARD.encode(&fresh.certificate_pem), PRIVATE_KEY: STANDARD.encode(&fresh.key_pem)},
        });
        let written = if secret.is_some() {
            self.secrets
                .patch(SECRET_NAME, &PatchParams::default(), &Patch::Merge(&body))
                .await
        } else {
            // RBAC can confine an apply to one name, and a create it cannot. Under a field
            // manager of its own, every apply but the first is a conflict.
            body.pointer_mut("/metadata")
                .and_then(|metadata| metadata.as_object_mut()?.remove("resourceVersion"));
            let params = PatchParams::apply(&format!(
                "{GUARD_NAME}-{}",
                digest([fresh.certificate.as_ref()])
            ));
            self.secrets
                .patch(SECRET_NAME, &params, &Patch::Apply(&body))
                .await
        };
        unless_outrun(written)?;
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
        let mut patches = Vec::new();
        for webhook in webhooks(configuration) {
            let present = bundle(webhook);
            let needed: Vec<_> = self
                .serving_from
                .iter()
                .chain([&authority.certificate])
                .collect();
            let retire_before = self
                .is_published_for(RETIREMENT_TIME)
                .then_some(authority.validity.not_before);
            let wanted = wanted_bundle(&present, &needed, retire_before);
            if wanted != present {
                let pem: String = wanted.iter().map(pem).collect();
                patches.push(json!({"name": webhook.name, "clientConfig": {"caBundle": STANDARD.encode(pem)}}));
            }
        }
        if !patches.is_empty() {
            let patch = json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": patches});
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

/// A CA newer than `retire_before` stays: another replica may have heard of it first.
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
        let (expired, earlier, current) = (generate(-1), generate(60), generate(60));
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
