//! Plumbing for the Kubernetes API: the client, its errors, lists and watches.

mod throttle;
pub mod watch;

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::api::{ListParams, ObjectList};
use kube::client::AuthError;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::text::{clipped, shown, without_secret_paths};

const IF_LOCKED_OUT: &str = "The cluster does not know you: log in again, and if you are locked out, run aws-auth-guard rescue";
const NO_SETTINGS: &str = "no usable cluster settings; pass --kubeconfig or set KUBECONFIG";

pub fn kubeconfig(path: Option<&Path>) -> Result<Kubeconfig> {
    path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)
        .context(NO_SETTINGS)
}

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

/// kube sets no read timeout, and by default retries a 503 for minutes out of sight.
pub fn client(mut config: Config, read_timeout: Duration) -> Result<Client> {
    config.connect_timeout = Some(Duration::from_secs(10));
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
            .map(throttle::polite)
            .context("cannot use the cluster settings"),
    }
}

/// kube's own text dumps the plugin's environment and output, which may hold secrets.
fn plugin_failure(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecStart(error) if error.kind() == ErrorKind::NotFound => {
            "was not found; install it, or put it on PATH".to_owned()
        }
        AuthError::AuthExecStart(error) => format!("could not be started: {error}"),
        AuthError::AuthExecRun { out, .. } => {
            let said = shown(String::from_utf8_lossy(&out.stderr).trim());
            format!(
                "failed with {}; run it by hand, and log in again if it asks. {said}",
                out.status
            )
            .trim_end()
            .to_owned()
        }
        _ => "gave no usable credentials; run it by hand to see why".to_owned(),
    }
}

/// The chain of causes, less the repeats and the debug dumps that kube's errors carry.
pub fn causes(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let (cause, is_last) = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) if status.code == 401 => {
                (format!("{}. {IF_LOCKED_OUT}", status.message), true)
            }
            Some(kube::Error::Api(status)) => (status.message.clone(), true),
            _ => (cause.to_string(), false),
        };
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &clipped(&cause, 40_000);
        }
        if is_last {
            break;
        }
    }
    without_secret_paths(&text)
}

pub fn status_code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error {
        Some(status.code)
    } else {
        None
    }
}

/// Trying again cannot help until someone changes the cluster: missing RBAC or a missing CRD.
pub fn is_permanent(error: &kube::Error) -> bool {
    matches!(status_code(error), Some(400 | 403 | 404 | 405 | 413 | 422))
}

/// `None` where another writer got there first.
pub fn unless_outrun<T>(written: kube::Result<T>) -> kube::Result<Option<T>> {
    match written {
        Err(error) if status_code(&error) == Some(409) => Ok(None),
        written => written.map(Some),
    }
}

/// Lists a page at a time, so that only what `keep` returns stays in memory.
pub async fn list_all<K: Clone, T, Page: Future<Output = kube::Result<ObjectList<K>>>>(
    mut params: ListParams,
    fetch: impl Fn(ListParams) -> Page,
    mut keep: impl FnMut(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    params.limit.get_or_insert(100);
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
