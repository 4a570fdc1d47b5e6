//! What is known of the cluster from outside the change: read live, given in a file, or nothing.

use std::path::PathBuf;

use anyhow::Result;

use crate::access::{Caller, Fact, Facts, Map};
use crate::commands::cluster::Connection;
use crate::commands::flags::aws::Sources;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input;
use crate::kube_api;
use crate::rules::{ClusterState, Settings};
use crate::sources::terraform::ClusterPlace;

#[derive(clap::Args)]
pub struct LiveFlags {
    /// Read the map, RBAC, nodes and the installed guard's settings from the cluster
    #[arg(long)]
    live: bool,
    /// The live map, from `kubectl get configmap aws-auth -n kube-system -o yaml`
    #[arg(long, value_name = "FILE", conflicts_with = "live")]
    pub aws_auth: Option<PathBuf>,
}

#[derive(Default)]
pub struct LiveCluster {
    pub state: ClusterState,
    /// The user who would apply a manifest, where that is known.
    pub caller: Caller,
    /// What the kubeconfig calls the cluster and its context, if the cluster was read.
    names: Vec<String>,
    /// The same if it was read, and otherwise the name that `--context` gives.
    pub(super) chosen_names: Vec<String>,
}

impl LiveFlags {
    pub async fn read(
        &self,
        sources: &Sources<'_>,
        cluster: &ClusterFlags,
        settings: Settings,
    ) -> Result<LiveCluster> {
        if self.live {
            return LiveCluster::read(&sources.connect().await?, cluster, settings).await;
        }
        let facts = match &self.aws_auth {
            Some(file) => input::manifest(file, |manifest| manifest.as_stored())?,
            None => Facts::default(),
        };
        Ok(LiveCluster {
            state: ClusterState {
                policy: settings.into_policy().into(),
                facts,
            },
            chosen_names: Vec::from_iter(cluster.context.clone()),
            ..LiveCluster::default()
        })
    }
}

impl LiveCluster {
    #[cfg(test)]
    pub fn of(state: ClusterState) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }

    /// Goes on without the map if the user may not read it.
    pub async fn read(
        connection: &Connection,
        cluster: &ClusterFlags,
        settings: Settings,
    ) -> Result<Self> {
        let map = connection.map_if_permitted().await?;
        Ok(Self::around(map, connection, cluster, settings).await)
    }

    /// For a manifest that this user will apply on top of the live map, which must be readable.
    pub async fn read_as_writer(
        connection: &Connection,
        cluster: &ClusterFlags,
        settings: Settings,
    ) -> Result<Self> {
        let map = connection.map().await?;
        let live = Self::around(map, connection, cluster, settings).await;
        Ok(Self {
            caller: connection.caller().await?,
            ..live
        })
    }

    async fn around(
        map: Fact<Map>,
        connection: &Connection,
        cluster: &ClusterFlags,
        settings: Settings,
    ) -> Self {
        let names = names_in_kubeconfig(cluster);
        Self {
            state: connection.whole_state(settings, map).await,
            caller: Caller::default(),
            chosen_names: names.clone(),
            names,
        }
    }

    /// The EKS cluster that was read, if the kubeconfig shows which one that is.
    pub(super) fn place(&self) -> Option<ClusterPlace<'_>> {
        self.names
            .iter()
            .find_map(|name| ClusterPlace::of_context(name))
    }
}

/// The names that a `cluster` in the settings file may have for this one. That is its name in EKS.
/// Only where nothing shows that do the user's own names in the kubeconfig stand in.
pub fn names_for_a_scope(place: Option<ClusterPlace>, in_kubeconfig: &[String]) -> Vec<String> {
    let mut names = in_kubeconfig.iter();
    let place = place.or_else(|| names.find_map(|name| ClusterPlace::of_context(name)));
    match place.and_then(|place| place.name) {
        Some(name) => vec![name.to_owned()],
        None => in_kubeconfig.to_vec(),
    }
}

/// The cluster's name comes first, since users rename a context more often.
pub fn names_in_kubeconfig(cluster: &ClusterFlags) -> Vec<String> {
    let target = cluster.target();
    let Some(context_name) = target.context_name() else {
        return Vec::new();
    };
    let contexts = kube_api::kubeconfig(target.kubeconfig.as_deref())
        .map(|kubeconfig| kubeconfig.contexts)
        .unwrap_or_default();
    let context = contexts
        .into_iter()
        .find(|named| named.name == context_name)
        .and_then(|named| named.context);
    match context {
        Some(context) => vec![context.cluster, context_name],
        None => vec![context_name],
    }
}
