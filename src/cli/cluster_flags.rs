//! The flags that choose a cluster, and what commands learn from it about the installed guard.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use kube::{Api, Client};
use serde::de::DeserializeOwned;

use super::output::{causes, remark};
use super::rule_flags::RuleFlags;
use crate::audit::{Store, Stored, Version};
use crate::cluster::{self, admins, installation, status_code};
use crate::policy::Policy;

const READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then in-cluster]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long)]
    pub context: Option<String>,
    /// Where the guard itself lives [default: found on its own]
    #[arg(long, short, value_name = "NS")]
    pub namespace: Option<String>,
}

impl ClusterFlags {
    pub async fn connect(&self) -> Result<Client> {
        cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref(), READ_TIMEOUT).await
    }

    /// The policy of the installed guard, with `flags` on top. What cannot be read is said, not fatal.
    pub async fn policy(&self, client: &Client, flags: RuleFlags) -> Policy {
        let installed = async {
            let installation =
                installation::find(client, self.namespace.as_deref()).await?.context("no guard is installed")?;
            RuleFlags::among(&installation.arguments).context("cannot read the installed guard's flags")
        };
        let installed = installed.await.unwrap_or_else(|error| {
            remark(&format!("note: judging by the flags given here alone: {}", causes(&error)));
            RuleFlags::default()
        });
        let bound = admins::read_once(client).await.unwrap_or_else(|error| {
            remark(&format!("note: admins by ClusterRoleBinding are left out: {}", causes(&error.into())));
            Default::default()
        });
        Policy { bound, ..flags.on_top_of(installed).into_policy() }
    }

    /// After an uninstall there is no guard to find, so it looks in every namespace.
    pub async fn store(&self, client: &Client) -> Store {
        let namespace = match &self.namespace {
            Some(namespace) => Some(namespace.clone()),
            None => installation::find(client, None).await.ok().flatten().map(|installation| installation.namespace),
        };
        Store::new(client, namespace.as_deref())
    }

    /// Oldest first.
    pub async fn versions(&self, client: &Client) -> Result<Vec<Version>> {
        let stored = list_stored(&self.store(client).await.versions).await?;
        let namespace = |stored: &Stored<Version>| stored.metadata.namespace.clone();
        anyhow::ensure!(
            stored.iter().all(|version| Some(namespace(version)) == stored.first().map(namespace)),
            "there are saved versions in several namespaces (kubectl get awsauthversions -A); pass --namespace"
        );
        let mut versions: Vec<Version> = stored.into_iter().map(|stored| stored.spec).collect();
        versions.sort_by_key(|version| version.number);
        Ok(versions)
    }
}

pub async fn list_stored<Spec: Clone + DeserializeOwned + std::fmt::Debug>(
    api: &Api<Stored<Spec>>,
) -> Result<Vec<Stored<Spec>>> {
    Store::list(api, "", Some).await.map_err(|error| match status_code(&error) {
        Some(404) => anyhow!("this cluster has no audit: the guard's CustomResourceDefinitions are not installed"),
        _ => anyhow::Error::new(error).context("cannot read the audit"),
    })
}
