//! The flags that choose a cluster in AWS.

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::cluster::{ClusterFlags, connect};
use crate::access::{ADMIN_POLICY, AuthMode, EntryType, Facts, IamArn, NodeKind};
use crate::aws_auth::Preset;
use crate::commands::cluster::Connection;
use crate::commands::cluster::site::{Options, Site};
use crate::commands::fleet::membership::member_context;
use crate::render::output::{progress, remark};
use crate::sources::aws::commands::EntryFields;
use crate::sources::aws::{Aws, Choice, Place, Voice};
use crate::sources::terraform::ClusterPlace;

#[derive(Args, Clone)]
#[command(next_help_heading = "AWS")]
pub struct AwsFlags {
    /// The EKS cluster [default: the kubeconfig context's]
    #[arg(long = "cluster", id = "eks_cluster", value_name = "NAME")]
    cluster: Option<String>,
    /// Its region [default: the context's, then the SDK's usual settings]
    #[arg(long)]
    region: Option<String>,
    /// The AWS profile [default: $AWS_PROFILE, the context's, then the SDK's usual settings]
    #[arg(long)]
    profile: Option<String>,
    /// Log in to the cluster with the AWS credentials, whatever the kubeconfig says
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    no_kubeconfig: bool,
}

impl AwsFlags {
    pub async fn open(&self, cluster: &ClusterFlags) -> Result<Site> {
        self.open_as(cluster, false, remark).await
    }

    pub async fn open_as(
        &self,
        cluster: &ClusterFlags,
        prefers_service_account: bool,
        remark: fn(&str),
    ) -> Result<Site> {
        let Self {
            cluster: name,
            region,
            profile,
            no_kubeconfig,
        } = self.clone();
        // The environment's credentials suit one account, and a fleet spans several.
        let is_in_fleet = member_context().is_some();
        let options = Options {
            choice: Choice {
                cluster: name,
                region,
                is_profile_forced: is_in_fleet || profile.is_some(),
                profile,
            },
            ignores_kubeconfig: no_kubeconfig,
            prefers_service_account,
            may_choose_profile: is_in_fleet || std::env::var_os("AWS_PROFILE").is_none(),
        };
        Site::open(cluster.target(), options, Voice { remark, progress }).await
    }
}

pub fn without_one_cluster(fleet: ArgGroup) -> ArgGroup {
    fleet.conflicts_with_all(["eks_cluster", "region", "no_kubeconfig"])
}

/// For the commands that can do without AWS.
#[derive(Args)]
#[command(next_help_heading = "AWS")]
#[command(group(ArgGroup::new("in_aws").args(["eks_cluster", "region", "profile", "no_kubeconfig"]).multiple(true).requires("aws")))]
pub struct OptionalAws {
    /// Also read the mode, the access entries, node groups and IAM from AWS
    #[arg(long)]
    aws: bool,
    #[command(flatten)]
    flags: AwsFlags,
}

/// The cluster, and with `--aws` its side in AWS.
pub struct Sources<'a> {
    cluster: &'a ClusterFlags,
    site: Option<Site>,
}

impl OptionalAws {
    pub async fn open<'a>(&self, cluster: &'a ClusterFlags) -> Result<Sources<'a>> {
        Ok(Sources {
            cluster,
            site: if self.aws {
                Some(self.flags.open(cluster).await?)
            } else {
                None
            },
        })
    }
}

impl Sources<'_> {
    pub async fn connect(&self) -> Result<Connection> {
        match &self.site {
            Some(site) => site.connect().await,
            None => connect(self.cluster).await,
        }
    }

    pub async fn inform(
        &self,
        facts: &mut Facts,
        also_named: impl FnOnce() -> Vec<IamArn>,
    ) -> Result<()> {
        if let Some(site) = &self.site {
            *facts = site.aws.inform(facts.clone(), also_named()).await?;
        }
        Ok(())
    }

    pub fn mode(&self) -> Option<AuthMode> {
        self.site.as_ref()?.aws.mode()
    }

    pub fn aws(&self) -> Option<&Aws> {
        self.site.as_ref().map(|site| &site.aws)
    }

    /// The commands that give a principal this standing by an access entry. `cluster` is the ARN that `watch` stored.
    pub async fn entry_commands(
        &self,
        cluster: &str,
        arn: &IamArn,
        standing: Preset,
    ) -> Result<Vec<String>> {
        let part = |index| {
            cluster
                .split([':', '/'])
                .nth(index)
                .unwrap_or_default()
                .to_owned()
        };
        let (mut place, mut arn) = (
            Place {
                name: part(6),
                region: part(3),
                arn: cluster.to_owned(),
                ..Place::default()
            },
            arn.clone(),
        );
        if let Some(aws) = self.aws() {
            let iam = aws.iam_facts([arn.clone()]).await?;
            (place, arn) = (
                aws.place.clone(),
                iam.seen()
                    .and_then(|iam| iam.identities.get(&arn.key()))
                    .map_or(arn, |own| own.arn.clone()),
            );
        }
        let kind = [
            NodeKind::Linux,
            NodeKind::Windows,
            NodeKind::Fargate,
            NodeKind::Hybrid,
        ]
        .into_iter()
        .find(|kind| kind.preset() == Some(standing));
        let entry_type = kind.map_or(EntryType::Standard, NodeKind::entry_type);
        let create = place.create_entry(
            &arn,
            &EntryFields {
                entry_type: Some(entry_type.name()),
                ..EntryFields::default()
            },
        );
        Ok([create]
            .into_iter()
            .chain(
                kind.is_none()
                    .then(|| place.attach_policy(&arn, ADMIN_POLICY, &[])),
            )
            .collect())
    }

    pub fn place(&self) -> Option<ClusterPlace<'_>> {
        self.site.as_ref().map(|Site { aws, .. }| ClusterPlace {
            name: Some(&aws.place.name),
            region: Some(&aws.place.region),
            provider: None,
        })
    }
}
