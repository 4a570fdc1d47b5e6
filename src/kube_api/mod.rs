//! Plumbing for the Kubernetes API: the client, its errors, lists and watches.

mod throttle;
pub mod watch;

use std::fmt::Debug;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::api::{ListParams, ObjectList};
use kube::client::AuthError;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde::de::DeserializeOwned;

use crate::text::{clipped, shown, without_secret_paths};

const IF_LOCKED_OUT: &str =
    "The cluster does not know you: log in again, and if you are locked out, run";
/// The command that the message for a 401 ends with.
pub const RESCUE_COMMAND: &str = "aws-auth-guard rescue";
const NO_SETTINGS: &str = "no usable cluster settings; pass --kubeconfig or set KUBECONFIG";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_PAGE_SIZE: u32 = 100;
const MAX_CAUSE_BYTES: usize = 40_000;

pub fn kubeconfig(path: Option<&Path>) -> Result<Kubeconfig> {
    path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)
        .context(NO_SETTINGS)
}

/// With no path and no context, it falls back from the kubeconfig to the pod's service account.
pub async fn settings(path: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..KubeConfigOptions::default()
    };
    match (path, context) {
        (None, None) => Config::infer().await.context(NO_SETTINGS),
        _ => Config::from_custom_kubeconfig(kubeconfig(path)?, &options)
            .await
            .context(NO_SETTINGS),
    }
}

/// Builds a client that fails promptly. By default kube has no read timeout, and silently retries a
/// 503 for minutes.
pub fn client(mut config: Config, read_timeout: Duration) -> Result<Client> {
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.read_timeout = Some(read_timeout);
    config.default_retry = false;
    let plugin = config
        .auth_info
        .exec
        .as_ref()
        .and_then(|exec| exec.command.clone());
    match (Client::try_from(config), plugin) {
        (Err(kube::Error::Auth(error)), Some(plugin)) => Err(anyhow!(
            "the kubeconfig's credential plugin \"{}\" {}",
            shown(&plugin),
            plugin_failure(&error)
        )),
        (client, _) => client
            .map(throttle::honouring_retry_after)
            .context("cannot use the cluster settings"),
    }
}

/// Says why a credential plugin failed. kube's message would dump the plugin's environment and
/// output, which may hold secrets.
fn plugin_failure(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecStart(error) if error.kind() == ErrorKind::NotFound => {
            "was not found; install it, or put it on PATH".to_owned()
        }
        AuthError::AuthExecStart(error) => format!("could not be started: {error}"),
        AuthError::AuthExecRun { out, .. } => {
            let stderr = shown(String::from_utf8_lossy(&out.stderr).trim());
            let message = format!(
                "failed with {}; run it by hand, and log in again if it asks. {stderr}",
                out.status
            );
            message.trim_end().to_owned()
        }
        _ => "gave no usable credentials; run it by hand to see why".to_owned(),
    }
}

/// Joins an error and its causes, without the repeats and debug dumps that kube's errors carry.
pub fn causes(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            append_cause(&mut text, &status.message);
            if status.code == 401 {
                text += &format!(". {IF_LOCKED_OUT} {RESCUE_COMMAND}");
            }
            break;
        }
        append_cause(&mut text, &cause.to_string());
    }
    without_secret_paths(&text)
}

fn append_cause(text: &mut String, cause: &str) {
    if text.contains(cause) {
        return;
    }
    if !text.is_empty() {
        text.push_str(": ");
    }
    text.push_str(&clipped(cause, MAX_CAUSE_BYTES));
}

pub fn status_code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error {
        Some(status.code)
    } else {
        None
    }
}

/// Whether trying again is useless until someone changes the cluster, as with missing RBAC or a
/// missing CRD.
pub fn is_permanent(error: &kube::Error) -> bool {
    matches!(status_code(error), Some(400 | 403 | 404 | 405 | 413 | 422))
}

/// Turns a conflict into `None`, which means that another writer got there first.
pub fn unless_outrun<T>(written: kube::Result<T>) -> kube::Result<Option<T>> {
    match written {
        Err(error) if status_code(&error) == Some(409) => Ok(None),
        written => written.map(Some),
    }
}

/// Lists a page at a time, so that only what `keep` returns stays in memory.
pub async fn list_objects<K: Clone + DeserializeOwned + Debug, T>(
    api: &Api<K>,
    params: ListParams,
    keep: impl FnMut(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    list_all(params, |page| async move { api.list(&page).await }, keep).await
}

/// Like [`list_objects`], for a caller that fetches each page in its own way.
pub async fn list_all<K: Clone, T, Page: Future<Output = kube::Result<ObjectList<K>>>>(
    mut params: ListParams,
    fetch: impl Fn(ListParams) -> Page,
    mut keep: impl FnMut(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    params.limit.get_or_insert(DEFAULT_PAGE_SIZE);
    let mut kept = Vec::new();
    loop {
        let page = fetch(params.clone()).await?;
        kept.extend(page.items.into_iter().filter_map(&mut keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
}
