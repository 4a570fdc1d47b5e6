//! Asks the API server, not the guard: only a denial proves the whole path.

use anyhow::{Context, Result};
use axum::http::{Request, header};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::json;

use super::Exit;
use super::cluster_flags::{ClusterFlags, connect};
use super::output::{OutputFlag, section};
use crate::aws_auth::{AuthMap, Document, NAME, NAMESPACE};
use crate::cluster::{GUARD_NAME, live};
use crate::policy::{Approval, WARN_MODE_PREFIX};
use crate::text::shown;
use crate::tls::registration::{bundle, webhooks};
use crate::webhook::PROBE_FIELD_MANAGER;

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    NotRegistered,
    Unreachable,
    CertificateMismatch,
    WarnMode,
    Immutable,
}

impl Cause {
    fn advice(self) -> &'static str {
        match self {
            Self::NotRegistered => {
                "the guard is not registered: there is no ValidatingWebhookConfiguration aws-auth-guard. Install or upgrade the chart to put it back."
            }
            Self::Unreachable => {
                "the guard is unreachable from the API server. Check that its pods are ready, and that the nodes' security group admits \
                 the control plane on the webhook's port. On an overlay network such as Calico or Cilium, set hostNetwork=true."
            }
            Self::CertificateMismatch => {
                "certificate mismatch: the webhook's caBundle does not verify the guard's certificate. The guard's log says why."
            }
            Self::WarnMode => {
                "the guard is in warn mode, so it reports harmful writes and lets them through. Set mode=enforce."
            }
            Self::Immutable => "the map is immutable, so no repair can be written to it. See the runbook.",
        }
    }
}

struct Answer {
    code: u16,
    message: String,
    is_warned: bool,
}

impl Status {
    pub async fn run(self) -> Result<Exit> {
        let client = connect(&self.cluster).await?.client;
        let map = live::get(&client).await?.as_ref().map(live::document);
        let answer = probe(&client, map.is_some()).await.context("cannot send the dry run")?;
        let is_denied =
            answer.message.contains("aws-auth-guard.io\" denied the request") || answer.message.contains("would harm");
        let failed_call = answer.message.contains("failed calling webhook");
        let cause = match answer.code {
            403 if is_denied => None,
            _ if failed_call && (answer.message.contains("x509") || answer.message.contains("certificate")) => {
                Some(Cause::CertificateMismatch)
            }
            _ if failed_call => Some(Cause::Unreachable),
            200..300 if answer.is_warned => Some(Cause::WarnMode),
            200..300 if map.as_ref().is_some_and(|map| map.immutable) => Some(Cause::Immutable),
            200..300 => Some(why_let_through(&client).await?),
            _ => anyhow::bail!("the dry run needs the right to write {NAMESPACE}/{NAME}, and got: {}", answer.message),
        };
        let mut notes: Vec<String> = map.as_ref().and_then(armed_override).into_iter().collect();
        if failed_call {
            notes.push(format!(
                "Ordinary writes are refused meanwhile. The API server said: {}",
                shown(&answer.message)
            ));
        } else if matches!(cause, Some(Cause::Unreachable)) {
            notes.push("The write failed open, which hides the API server's error: a certificate mismatch would look the same.".to_owned());
        }
        let message = match cause {
            None => "Protected: the guard denied a harmful dry run.".to_owned(),
            Some(cause) => format!("NOT protected: {}", cause.advice()),
        };
        let json = json!({"protected": cause.is_none(), "cause": cause, "message": message, "notes": notes});
        self.output.report(&json, || format!("{message}\n{}", section("Notes", &notes)))?;
        Ok(Exit::passed_if(cause.is_none()))
    }
}

/// Setting `immutable` is denied whatever the map holds, and no `allow-removal` lifts it.
async fn probe(client: &Client, map_exists: bool) -> Result<Answer> {
    let requests = kube::core::Request::new(live::api(client).resource_url());
    let field_manager = Some(PROBE_FIELD_MANAGER.to_owned());
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "immutable": true});
    let request: Request<Vec<u8>> = if map_exists {
        requests.patch(
            NAME,
            &PatchParams { dry_run: true, field_manager, ..PatchParams::default() },
            &Patch::Merge(body),
        )?
    } else {
        requests.create(&PostParams { dry_run: true, field_manager }, serde_json::to_vec(&body)?)?
    };
    // Sent by hand, since kube's typed calls drop the warnings.
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let is_warned = head
        .headers
        .get_all(header::WARNING)
        .iter()
        .any(|warning| String::from_utf8_lossy(warning.as_bytes()).contains(WARN_MODE_PREFIX));
    let status: kube::core::Status = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    Ok(Answer { code: head.status.as_u16(), message: status.message, is_warned })
}

async fn why_let_through(client: &Client) -> Result<Cause> {
    let configuration = Api::<ValidatingWebhookConfiguration>::all(client.clone()).get_opt(GUARD_NAME).await;
    let configuration = configuration
        .context("NOT protected: a harmful dry run passed, and the webhook configuration cannot be read")?;
    Ok(match configuration.as_ref().map(webhooks).unwrap_or_default() {
        [] => Cause::NotRegistered,
        webhooks if webhooks.iter().any(|webhook| bundle(webhook).is_empty()) => Cause::CertificateMismatch,
        _ => Cause::Unreachable,
    })
}

fn armed_override(map: &Document) -> Option<String> {
    let access = AuthMap::of(Some(map));
    let is_armed = Approval::on_map(&map.annotations, &access, jiff::Timestamp::now()).is_armed();
    let arns = shown(map.annotations.allow_removal.as_deref().filter(|_| is_armed)?);
    Some(format!("An override is armed for {arns}. To withdraw it: aws-auth-guard allow --clear"))
}
