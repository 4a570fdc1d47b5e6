//! Reading from a cluster: the connection, watches, the live map, the admins and the installation.

pub mod installation;
pub mod live;
pub mod ownership;
pub mod rbac;
mod situation;
pub mod watch;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::{ListParams, ObjectList};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

pub use situation::{CurrentSituation, Situation};

use crate::text::clipped;

/// A cluster has one aws-auth and so one guard. The chart gives its objects this name, which
/// lets every runbook command be pasted as it stands.
pub const GUARD_NAME: &str = "aws-auth-guard";

/// kube sets no read timeout, and by default retries a 503 for minutes out of sight.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>, read_timeout: Duration) -> Result<Client> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = async {
        anyhow::Ok(match kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        })
    };
    let mut config = config.await.context("no usable cluster settings; pass --kubeconfig or set KUBECONFIG")?;
    config.connect_timeout = Some(Duration::from_secs(10));
    config.read_timeout = Some(read_timeout);
    config.default_retry = false;
    Client::try_from(config).context("cannot use the cluster settings")
}

/// The chain of causes, less the repeats and the debug dumps that kube's errors carry.
pub fn causes(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let (cause, is_last) = match cause.downcast_ref() {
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
    text
}

pub fn status_code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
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
