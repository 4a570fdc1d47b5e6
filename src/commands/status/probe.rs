//! Finds out whether the webhook protects the map, and if not, why.
//!
//! It sends a harmful dry run to the API server and not to the guard, because only a denial proves
//! the whole path: the registration, the network, the certificate and the mode.

use anyhow::{Context, Result, bail};
use axum::http::{Request, header};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration,
};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::json;

use crate::aws_auth::{AuthMap, Document, NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::kube_api::causes;
use crate::rules::{Approval, WARN_MODE_PREFIX};
use crate::sources::kube::admission::{PROBE_FIELD_MANAGER, Rejection};
use crate::sources::kube::installation::GUARD_NAME;
use crate::sources::kube::live;
use crate::sources::kube::trust::{self, Fault, bundle};
use crate::text::{listed, shown, without_secret_paths};
use crate::typed_text::{Text, Tone, text};

pub struct WebhookStatus {
    /// Why the map is not shown to be protected. There is no cause if it is.
    pub cause: Option<StatusCause>,
    pub message: Text,
    pub notes: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    fn advice(self) -> &'static str {
        match self {
            Self::NotRegistered => {
                "the guard is not registered: there is no ValidatingWebhookConfiguration \
                 aws-auth-guard. Install or upgrade the chart to put it back."
            }
            Self::Unreachable => {
                "the guard is unreachable from the API server. Check that its pods are ready, and \
                 that the nodes' security group admits the control plane on the webhook's port. On \
                 an overlay network such as Calico or Cilium, set hostNetwork=true."
            }
            Self::CertificateMismatch => {
                "certificate mismatch: the webhook's caBundle does not verify the guard's \
                 certificate. With tls.source=secret, set tls.caBundle to the CA that signed it. \
                 Otherwise the guard's log says why."
            }
            Self::CertificateExpired => {
                "the guard's certificate has expired, or is not valid yet. Renew it; the runbook \
                 says how for each tls.source."
            }
            Self::WarnMode => {
                "the guard is in warn mode, so it reports harmful writes and lets them through. \
                 Set mode=enforce."
            }
            Self::Immutable => {
                "the map is immutable, so no repair can be written to it. See the runbook."
            }
            Self::Terminating => {
                "the map is terminating: it has been deleted, and goes unchallenged with its last \
                 finalizer. See the runbook."
            }
            Self::ApiMode => {
                "the mode is API, so aws-auth counts for nothing, and no webhook can guard access \
                 entries. To hear of a loss, set watch.enabled=true."
            }
            Self::ReadOnly => {
                "the guard is registered and set to enforce. Only a dry run shows that the API \
                 server reaches it, and that needs the right to write kube-system/aws-auth."
            }
            Self::OtherWebhook => {
                "another webhook or admission policy stopped the dry run, which hides the guard's \
                 answer."
            }
        }
    }
}

impl WebhookStatus {
    fn protected() -> Self {
        Self {
            cause: None,
            message: Text::default(),
            notes: Vec::new(),
        }
    }

    pub fn because_of(cause: StatusCause) -> Self {
        let verdict = match cause {
            StatusCause::OtherWebhook | StatusCause::ReadOnly => {
                Text::label(Tone::Warning, "NOT proved")
            }
            StatusCause::ApiMode => Text::label(Tone::Warning, "Not guarded"),
            _ => Text::label(Tone::Bad, "NOT protected"),
        };
        Self {
            cause: Some(cause),
            message: text![verdict, ": ", cause.advice()],
            notes: Vec::new(),
        }
    }

    fn stopped(cause: StatusCause, rejection: &Rejection, answer: &Answer) -> Self {
        let mut status = Self::because_of(cause);
        let (what_happened, consequence) = if rejection.is_unreachable {
            (
                "cannot be reached",
                "Ordinary writes are refused meanwhile. ",
            )
        } else {
            ("denied it", "")
        };
        if !rejection.is_the_guards() {
            let name = shown(&rejection.name);
            status.message += &format!(" \"{name}\" {what_happened}; mend that one first.");
        }
        let said = shown(&answer.message);
        status
            .notes
            .push(format!("{consequence}The API server said: {said}").into());
        status
    }

    /// A deletion that is under way outranks any other cause, which becomes a note.
    fn while_terminating(self, finalizers: &[String]) -> Self {
        let mut notes = self.notes;
        if self.cause.is_some() {
            notes.push(text!["Also: ", self.message]);
        }
        notes.push(format!("Its finalizers: {}", listed(finalizers, 10)).into());
        Self {
            notes,
            ..Self::because_of(StatusCause::Terminating)
        }
    }
}

/// What the API server replied to the dry run.
struct Answer {
    code: u16,
    message: String,
    has_warn_mode_warning: bool,
}

/// What became of the dry run.
#[derive(Debug, PartialEq)]
enum Outcome {
    DeniedByTheGuard,
    /// Something other than the guard's verdict stopped it.
    Stopped(StatusCause, Rejection),
    Warned,
    LetThrough,
    /// The caller may not write the map, even as a dry run.
    NotPermitted,
}

pub async fn status(connection: &Connection) -> Result<WebhookStatus> {
    let stored = live::get(&connection.client).await?;
    let map = stored.as_ref().map(live::document);
    let answer = send_harmful_dry_run(&connection.client, map.as_ref())
        .await
        .context("cannot send the dry run")?;
    let is_immutable = map.as_ref().is_some_and(|map| map.immutable);

    let mut status = match answer.outcome()? {
        Outcome::DeniedByTheGuard => WebhookStatus::protected(),
        Outcome::Warned => WebhookStatus::because_of(StatusCause::WarnMode),
        Outcome::Stopped(cause, rejection) => WebhookStatus::stopped(cause, &rejection, &answer),
        Outcome::LetThrough | Outcome::NotPermitted if is_immutable => {
            WebhookStatus::because_of(StatusCause::Immutable)
        }
        Outcome::LetThrough => why_let_through(connection).await?,
        Outcome::NotPermitted => {
            let cause = cause_by_reading(connection).await.with_context(|| {
                format!(
                    "the dry run needs the right to write {NAMESPACE}/{NAME}, and got: {}",
                    answer.message
                )
            })?;
            WebhookStatus::because_of(cause)
        }
    };
    status.notes.extend(map.as_ref().and_then(armed_override));
    if let Some(stored) = &stored
        && stored.metadata.deletion_timestamp.is_some()
    {
        status = status.while_terminating(stored.finalizers());
    }
    Ok(status)
}

impl Answer {
    fn outcome(&self) -> Result<Outcome> {
        let message = &self.message;
        let Some(rejection) = Rejection::in_message(message) else {
            return match self.code {
                200..300 if self.has_warn_mode_warning => Ok(Outcome::Warned),
                200..300 => Ok(Outcome::LetThrough),
                403 => Ok(Outcome::NotPermitted),
                _ => bail!("the dry run failed: {message}"),
            };
        };
        if !rejection.is_the_guards() {
            return Ok(Outcome::Stopped(StatusCause::OtherWebhook, rejection));
        }
        if !rejection.is_unreachable {
            if self.code != 403 {
                bail!("the guard could not judge the dry run: {message}");
            }
            return Ok(Outcome::DeniedByTheGuard);
        }
        let cause = if message.contains("certificate has expired") {
            StatusCause::CertificateExpired
        } else if message.contains("x509") || message.contains("certificate") {
            StatusCause::CertificateMismatch
        } else {
            StatusCause::Unreachable
        };
        Ok(Outcome::Stopped(cause, rejection))
    }
}

/// The dry run sets `immutable`, which the guard denies whatever the map holds or approves.
async fn send_harmful_dry_run(client: &Client, map: Option<&Document>) -> Result<Answer> {
    let requests = kube::core::Request::new(live::api(client).resource_url());
    let field_manager = Some(PROBE_FIELD_MANAGER.to_owned());
    let body = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": NAME},
        "immutable": true,
    });
    let request: Request<Vec<u8>> = if map.is_some() {
        let params = PatchParams {
            dry_run: true,
            field_manager,
            ..PatchParams::default()
        };
        requests.patch(NAME, &params, &Patch::Merge(body))?
    } else {
        let params = PostParams {
            dry_run: true,
            field_manager,
        };
        requests.create(&params, serde_json::to_vec(&body)?)?
    };

    // The request is sent by hand, since kube's typed calls drop the warnings.
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let warn_mode = format!("{GUARD_NAME}: {WARN_MODE_PREFIX}");
    let has_warn_mode_warning = head
        .headers
        .get_all(header::WARNING)
        .iter()
        .any(|warning| String::from_utf8_lossy(warning.as_bytes()).contains(&warn_mode));
    let status: kube::core::Status =
        serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    Ok(Answer {
        code: head.status.as_u16(),
        message: without_secret_paths(&status.message),
        has_warn_mode_warning,
    })
}

async fn registered_webhooks(connection: &Connection) -> kube::Result<Vec<ValidatingWebhook>> {
    let configurations = Api::<ValidatingWebhookConfiguration>::all(connection.client.clone());
    let configuration = configurations.get_opt(GUARD_NAME).await?;
    Ok(configuration
        .and_then(|configuration| configuration.webhooks)
        .unwrap_or_default())
}

fn lacks_a_ca_bundle(webhooks: &[ValidatingWebhook]) -> bool {
    webhooks.iter().any(|webhook| bundle(webhook).is_empty())
}

/// Reading the guard's objects shows some faults, and never shows that the guard works.
async fn cause_by_reading(connection: &Connection) -> Result<StatusCause> {
    let webhooks = registered_webhooks(connection).await?;
    if webhooks.is_empty() {
        return Ok(StatusCause::NotRegistered);
    }
    let Some(guard) = connection.installation().await? else {
        return Ok(StatusCause::Unreachable);
    };
    Ok(if guard.ready_replicas == Some(0) {
        StatusCause::Unreachable
    } else if lacks_a_ca_bundle(&webhooks) {
        StatusCause::CertificateMismatch
    } else if guard.value_of("--mode") == Some("warn") {
        StatusCause::WarnMode
    } else {
        StatusCause::ReadOnly
    })
}

/// A webhook that fails open hides the API server's error, so the cause has to be worked out.
async fn why_let_through(connection: &Connection) -> Result<WebhookStatus> {
    let webhooks = registered_webhooks(connection).await.context(
        "NOT protected: a harmful dry run passed, and the webhook configuration cannot be read",
    )?;
    if webhooks.is_empty() {
        return Ok(WebhookStatus::because_of(StatusCause::NotRegistered));
    }
    if lacks_a_ca_bundle(&webhooks) {
        return Ok(WebhookStatus::because_of(StatusCause::CertificateMismatch));
    }
    Ok(match certificate_fault(connection, &webhooks).await {
        Ok(Some(Fault::Mismatch)) => WebhookStatus::because_of(StatusCause::CertificateMismatch),
        Ok(Some(Fault::Expired)) => WebhookStatus::because_of(StatusCause::CertificateExpired),
        Ok(None) => WebhookStatus::because_of(StatusCause::Unreachable),
        Err(error) => WebhookStatus {
            notes: vec![
                format!(
                    "A bad certificate would look the same, and it could not be checked: {}",
                    shown(&causes(&error))
                )
                .into(),
            ],
            ..WebhookStatus::because_of(StatusCause::Unreachable)
        },
    })
}

async fn certificate_fault(
    connection: &Connection,
    webhooks: &[ValidatingWebhook],
) -> Result<Option<Fault>> {
    let guard = connection.installation().await?;
    let guard = guard.context("no guard is installed")?;
    trust::fault(&connection.client, &guard, webhooks).await
}

fn armed_override(map: &Document) -> Option<Text> {
    let now = jiff::Timestamp::now();
    if !Approval::on_map(&map.annotations, &AuthMap::of(Some(map)), now).is_armed() {
        return None;
    }
    let arns = shown(map.annotations.allow_removal.as_deref()?);
    Some(text![
        format!("An override is armed for {arns}. To withdraw it: "),
        Text::command("aws-auth-guard allow --clear")
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_the_guards_by_its_webhooks_name_and_not_by_its_words() {
        let cause = |code, message: &str| {
            let answer = Answer {
                code,
                message: message.to_owned(),
                has_warn_mode_warning: false,
            };
            match answer.outcome().unwrap() {
                Outcome::Stopped(cause, rejection) => Some((cause, rejection.name)),
                outcome => {
                    assert_eq!(outcome, Outcome::DeniedByTheGuard);
                    None
                }
            }
        };
        let guard = "repairs.aws-auth-guard.io";
        let failed = "Internal error occurred: failed calling webhook";
        assert_eq!(
            cause(
                403,
                &format!("admission webhook \"{guard}\" denied the request: reworded")
            ),
            None
        );
        for (code, message, expected, name) in [
            (
                403,
                format!(
                    "admission webhook \"eks\" denied the request: would harm; {failed} \"{guard}\""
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
                format!("{failed} \"{guard}\": x509: certificate has expired or is not yet valid"),
                StatusCause::CertificateExpired,
                guard,
            ),
            (
                500,
                format!("{failed} \"{guard}\": x509: certificate signed by unknown authority"),
                StatusCause::CertificateMismatch,
                guard,
            ),
            (
                500,
                format!("{failed} \"{guard}\": connection refused"),
                StatusCause::Unreachable,
                guard,
            ),
        ] {
            assert_eq!(cause(code, &message), Some((expected, name.to_owned())));
        }
    }
}
