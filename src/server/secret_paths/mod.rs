//! Tells the API server's reviews from anyone else's.
//!
//! EKS's API server presents no client certificate, so the proof is the path that it calls. The
//! guard gives each of its webhooks a random path ([`assignment`]), and believes a review only if
//! it came to a path that the stored webhook configuration names ([`BelievedPaths`]).

pub mod assignment;
mod believed;
mod rollout;

use axum::http::Uri;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;

pub use believed::BelievedPaths;

/// What `--standalone` serves. Releases without secret paths serve nothing else.
const FIXED_PATH: &str = "/validate";

/// The path at which the API server calls this webhook, without a trailing slash.
fn path_of(webhook: &ValidatingWebhook) -> Option<String> {
    let client = &webhook.client_config;
    let path = match &client.service {
        Some(service) => service.path.clone().unwrap_or_default(),
        None => client.url.as_ref()?.parse::<Uri>().ok()?.path().to_owned(),
    };
    Some(path.trim_end_matches('/').to_owned())
}

/// Any other path is taken for a secret, whether the guard or a person chose it.
fn is_guessable(path: &str) -> bool {
    path.is_empty() || path == FIXED_PATH
}

pub fn has_secret_path(webhook: &ValidatingWebhook) -> bool {
    path_of(webhook).is_some_and(|path| !is_guessable(&path))
}

/// Whether this webhook is as the chart renders it, with the path left for the guard to fill in.
fn lacks_path(webhook: &ValidatingWebhook) -> bool {
    webhook.client_config.service.is_some() && path_of(webhook).is_some_and(|path| path.is_empty())
}
