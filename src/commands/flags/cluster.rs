//! The flags that choose a cluster.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::commands::cluster::{Connection, Target};
use crate::commands::fleet::membership::member_context;
use crate::render::output::remark;

#[derive(Args, Clone)]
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
    pub fn target(&self) -> Target {
        let Self {
            kubeconfig,
            context,
            namespace,
        } = self.clone();
        Target {
            kubeconfig,
            context: member_context().or(context),
            namespace,
        }
    }
}

pub async fn connect(flags: &ClusterFlags) -> Result<Connection> {
    Connection::open(flags.target(), remark).await
}
