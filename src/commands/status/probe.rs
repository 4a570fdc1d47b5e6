//! Asks the API server, not the guard: only a denial proves the whole path.

use anyhow::{Context, Result, bail};
use axum::http::{Request, header};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::json;

use crate::aws_auth::{AuthMap, Document, NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::kube_api::causes;
use crate::rules::{Approval, WARN_MODE_PREFIX};
use crate::sources::kube::admission::{PROBE_FIELD_MANAGER, Rejection};
use crate::sources::kube::installation::GUARD_NAME;
use crate::sources::kube::live;
use crate::sources::kube::trust;
use crate::sources::kube::trust::{Fault, bundle, webhooks};
use crate::text::{listed, shown, without_secret_paths};

#[derive(Serialize)]
pub struct Report {
    pub protected: bool,
    pub cause: Option<StatusCause>,
    pub message: String,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusCause {
    NotRegistered,
    Unreachable,
    CertificateMismatch,
    CertificateExpired,
    WarnMode,
    Immutable,
    Terminating,
    OtherWebhook,
    ApiMode,
    ReadOnly,
}

impl StatusCause {
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::NotRegistered => {
                "the guard is not registered: there is no ValidatingWebhookConfiguration aws-auth-guard. Install or upgrade the chart to put it back."
            }
            Self::Unreachable => {
                "the guard is unreachable from the API server. Check that its pods are ready, and that the nodes' security group admits \
                 the control plane on the webhook's port. On an overlay network such as Calico or Cilium, set hostNetwork=true."
            }
            Self::CertificateMismatch => {
                "certificate mismatch: the webhook's caBundle does not verify the guard's certificate. With tls.source=secret, \
                 set tls.caBundle to the CA that signed it. Otherwise the guard's log says why."
            }
            Self::CertificateExpired => {
                "the guard's certificate has expired, or is not valid yet. Renew it; the runbook says how for each tls.source."
            }
            Self::WarnMode => {
                "the guard is in warn mode, so it reports harmful writes and lets them through. Set mode=enforce."
            }
            Self::Immutable => {
                "the map is immutable, so no repair can be written to it. See the runbook."
            }
            Self::Terminating => {
                "the map is terminating: it has been deleted, and goes unchallenged with its last finalizer. See the runbook."
            }
            Self::ApiMode => {
                "the mode is API, so aws-auth counts for nothing, and no webhook can guard access entries."
            }
            Self::ReadOnly => {
                "the guard is registered and set to enforce. Only a dry run shows that the API server reaches it, and that \
                 needs the right to write kube-system/aws-auth."
            }
            Self::OtherWebhook => {
                "another webhook or admission policy stopped the dry run, which hides the guard's answer."
            }
        }
    }
}

struct Answer {
    code: u16,
    message: String,
    is_warned: bool,
}

#[derive(Debug, PartialEq)]
enum Reading {
    Denied,
    Stopped(StatusCause, Rejection),
    Warned,
    LetThrough,
    /// The caller may not write the map, even as a dry run.
    NotPermitted,
}

pub async fn status(connection: &Connection) -> Result<Report> {
    let client = &connection.client;
    let stored = live::get(client).await?;
    let map = stored.as_ref().map(live::document);
    let answer = probe(client, map.is_some())
        .await
        .context("cannot send the dry run")?;
    let mut notes = Vec::from_iter(map.as_ref().and_then(armed_override));
    let mut culprit = String::new();
    let mut cause = match read(&answer)? {
        Reading::Denied => None,
        Reading::Warned => Some(StatusCause::WarnMode),
        Reading::Stopped(cause, rejection) => {
            if !rejection.is_the_guards() {
                let what = if rejection.is_unreachable {
                    "cannot be reached"
                } else {
                    "denied it"
                };
                culprit = format!(
                    " \"{}\" {what}; mend that one first.",
                    shown(&rejection.name)
                );
            }
            let consequence = if rejection.is_unreachable {
                "Ordinary writes are refused meanwhile. "
            } else {
                ""
            };
            notes.push(format!(
                "{consequence}The API server said: {}",
                shown(&answer.message)
            ));
            Some(cause)
        }
        Reading::LetThrough | Reading::NotPermitted
            if map.as_ref().is_some_and(|map| map.immutable) =>
        {
            Some(StatusCause::Immutable)
        }
        Reading::NotPermitted => Some(as_declared(connection).await.with_context(|| {
            format!(
                "the dry run needs the right to write {NAMESPACE}/{NAME}, and got: {}",
                answer.message
            )
        })?),
        Reading::LetThrough => Some(why_let_through(connection, &mut notes).await?),
    };
    if let Some(metadata) = stored
        .map(|map| map.metadata)
        .filter(|metadata| metadata.deletion_timestamp.is_some())
    {
        notes.extend(
            cause
                .replace(StatusCause::Terminating)
                .map(|also| format!("Also, {}{}", also.advice(), std::mem::take(&mut culprit))),
        );
        notes.push(format!(
            "Its finalizers: {}",
            listed(metadata.finalizers.unwrap_or_default(), 10)
        ));
    }
    let message = match cause {
        None => "Protected: the guard denied a harmful dry run.".to_owned(),
        Some(cause @ (StatusCause::OtherWebhook | StatusCause::ReadOnly)) => {
            format!("NOT proved: {}{culprit}", cause.advice())
        }
        Some(cause) => format!("NOT protected: {}", cause.advice()),
    };
    Ok(Report {
        protected: cause.is_none(),
        cause,
        message,
        notes,
    })
}

fn read(
    Answer {
        code,
        message,
        is_warned,
    }: &Answer,
) -> Result<Reading> {
    let Some(rejection) = Rejection::in_message(message) else {
        return match code {
            200..300 => Ok(if *is_warned {
                Reading::Warned
            } else {
                Reading::LetThrough
            }),
            403 => Ok(Reading::NotPermitted),
            _ => bail!("the dry run failed: {message}"),
        };
    };
    let cause = match (rejection.is_the_guards(), rejection.is_unreachable) {
        (false, _) => StatusCause::OtherWebhook,
        (true, false) if *code == 403 => return Ok(Reading::Denied),
        (true, false) => bail!("the guard could not judge the dry run: {message}"),
        (true, true) if message.contains("certificate has expired") => {
            StatusCause::CertificateExpired
        }
        (true, true) if message.contains("x509") || message.contains("certificate") => {
            StatusCause::CertificateMismatch
        }
        (true, true) => StatusCause::Unreachable,
    };
    Ok(Reading::Stopped(cause, rejection))
}

/// Setting `immutable` is denied whatever the map holds, and no `allow-removal` lifts it.
async fn probe(client: &Client, map_exists: bool) -> Result<Answer> {
    let requests = kube::core::Request::new(live::api(client).resource_url());
    let field_manager = Some(PROBE_FIELD_MANAGER.to_owned());
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "immutable": true});
    let request: Request<Vec<u8>> = if map_exists {
        requests.patch(
            NAME,
            &PatchParams {
                dry_run: true,
                field_manager,
                ..PatchParams::default()
            },
            &Patch::Merge(body),
        )?
    } else {
        requests.create(
            &PostParams {
                dry_run: true,
                field_manager,
            },
            serde_json::to_vec(&body)?,
        )?
    };
    // Sent by hand, since kube's typed calls drop the warnings.
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let mut warnings = head
        .headers
        .get_all(header::WARNING)
        .iter()
        .map(|warning| String::from_utf8_lossy(warning.as_bytes()));
    let is_warned =
        warnings.any(|warning| warning.contains(&format!("{GUARD_NAME}: {WARN_MODE_PREFIX}")));
    let status: kube::core::Status =
        serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    Ok(Answer {
        code: head.status.as_u16(),
        message: without_secret_paths(&status.message),
        is_warned,
    })
}

/// What can be read shows some faults, and never that the guard works.
async fn as_declared(connection: &Connection) -> Result<StatusCause> {
    let configuration = Api::<ValidatingWebhookConfiguration>::all(connection.client.clone())
        .get_opt(GUARD_NAME)
        .await?;
    let (webhooks, guard) = (
        configuration.as_ref().map(webhooks).unwrap_or_default(),
        connection.installation().await?,
    );
    Ok(match guard {
        _ if webhooks.is_empty() => StatusCause::NotRegistered,
        Some(guard) if guard.ready_replicas == Some(0) => StatusCause::Unreachable,
        None => StatusCause::Unreachable,
        _ if webhooks.iter().any(|webhook| bundle(webhook).is_empty()) => {
            StatusCause::CertificateMismatch
        }
        Some(guard) if guard.value_of("--mode") == Some("warn") => StatusCause::WarnMode,
        Some(_) => StatusCause::ReadOnly,
    })
}

async fn why_let_through(connection: &Connection, notes: &mut Vec<String>) -> Result<StatusCause> {
    let client = &connection.client;
    let configuration = Api::<ValidatingWebhookConfiguration>::all(client.clone())
        .get_opt(GUARD_NAME)
        .await;
    let configuration = configuration.context(
        "NOT protected: a harmful dry run passed, and the webhook configuration cannot be read",
    )?;
    Ok(
        match configuration.as_ref().map(webhooks).unwrap_or_default() {
            [] => StatusCause::NotRegistered,
            webhooks if webhooks.iter().any(|webhook| bundle(webhook).is_empty()) => {
                StatusCause::CertificateMismatch
            }
            // Failing open hides the API server's error.
            webhooks => {
                let fault = async {
                    trust::fault(
                        client,
                        &connection
                            .installation()
                            .await?
                            .context("no guard is installed")?,
                        webhooks,
                    )
                    .await
                };
                match fault.await {
                    Ok(Some(Fault::Mismatch)) => StatusCause::CertificateMismatch,
                    Ok(Some(Fault::Expired)) => StatusCause::CertificateExpired,
                    Ok(None) => StatusCause::Unreachable,
                    Err(error) => {
                        let why = shown(&causes(&error));
                        notes.push(format!("A bad certificate would look the same, and it could not be checked: {why}"));
                        StatusCause::Unreachable
                    }
                }
            }
        },
    )
}

fn armed_override(map: &Document) -> Option<String> {
    let is_armed = Approval::on_map(
        &map.annotations,
        &AuthMap::of(Some(map)),
        jiff::Timestamp::now(),
    )
    .is_armed();
    let arns = shown(
        map.annotations
            .allow_removal
            .as_deref()
            .filter(|_| is_armed)?,
    );
    Some(format!(
        "An override is armed for {arns}. To withdraw it: aws-auth-guard allow --clear"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_the_guards_by_its_webhooks_name_and_not_by_its_words() {
        let cause = |code, message: &str| match read(&Answer {
            code,
            message: message.to_owned(),
            is_warned: false,
        })
        .unwrap()
        {
            Reading::Stopped(cause, rejection) => Some((cause, rejection.name)),
            reading => {
                assert_eq!(reading, Reading::Denied);
                None
            }
        };
        let (own, failed) = (
            "repairs.aws-auth-guard.io",
            "Internal error occurred: failed calling webhook",
        );
        assert_eq!(
            cause(
                403,
                &format!("admission webhook \"{own}\" denied the request: reworded")
            ),
            None
        );
        for (code, message, expected, name) in [
            (
                403,
                format!(
                    "admission webhook \"eks\" denied the request: would harm; {failed} \"{own}\""
                ),
                StatusCause::OtherWebhook,
                "eks",
            ),
            (
                500,
                format!("{failed} \"eks\": x509: certificate has expired"),
                StatusCause::OtherWebhook,
                "eks",
            ),
            (
                422,
                "is forbidden: ValidatingAdmissionPolicy 'vap' with binding 'b' denied".to_owned(),
                StatusCause::OtherWebhook,
                "vap",
            ),
            (
                500,
                format!("{failed} \"{own}\": x509: certificate has expired or is not yet valid"),
                StatusCause::CertificateExpired,
                own,
            ),
            (
                500,
                format!("{failed} \"{own}\": x509: certificate signed by unknown authority"),
                StatusCause::CertificateMismatch,
                own,
            ),
            (
                500,
                format!("{failed} \"{own}\": connection refused"),
                StatusCause::Unreachable,
                own,
            ),
        ] {
            assert_eq!(cause(code, &message), Some((expected, name.to_owned())));
        }
    }
}
