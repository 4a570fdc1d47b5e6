//! The flags that choose a cluster in AWS.

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::cluster::{ClusterFlags, connect};
use crate::access::{AuthMode, Facts, IamArn};
use crate::aws_auth::Preset;
use crate::commands::cluster::Connection;
use crate::commands::cluster::open_losses::OpenLosses;
use crate::commands::cluster::site::{Fallback, Options, Site};
use crate::commands::fleet::membership::member_context;
use crate::render::output::{progress, remark};
use crate::rules::Settings;
use crate::sources::aws::{Choice, Place, Voice};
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
        self.open_with(cluster, Fallback::AwsCaller, remark).await
    }

    pub async fn open_with(
        &self,
        cluster: &ClusterFlags,
        fallback: Fallback,
        remark: fn(&str),
    ) -> Result<Site> {
        // The environment's credentials suit one account, and a fleet spans several.
        let is_in_fleet = member_context().is_some();
        let options = Options {
            choice: Choice {
                cluster: self.cluster.clone(),
                region: self.region.clone(),
                profile: self.profile.clone(),
                is_profile_forced: is_in_fleet || self.profile.is_some(),
            },
            ignores_kubeconfig: self.no_kubeconfig,
            fallback,
            may_choose_profile: is_in_fleet || std::env::var_os("AWS_PROFILE").is_none(),
        };
        Site::open(cluster.target(), options, Voice { remark, progress }).await
    }
}

/// Makes the flags that name one cluster conflict with those that select a fleet.
pub fn without_one_cluster(fleet: ArgGroup) -> ArgGroup {
    fleet.conflicts_with_all(["eks_cluster", "region", "no_kubeconfig"])
}

/// The flags of a command that can do without AWS.
#[derive(Args)]
#[command(next_help_heading = "AWS")]
#[command(group(
    ArgGroup::new("in_aws")
        .args(["eks_cluster", "region", "profile", "no_kubeconfig"])
        .multiple(true)
        .requires("aws")
))]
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
        let site = if self.aws {
            Some(self.flags.open(cluster).await?)
        } else {
            None
        };
        Ok(Sources { cluster, site })
    }
}

impl Sources<'_> {
    pub async fn connect(&self) -> Result<Connection> {
        match &self.site {
            Some(site) => site.connect().await,
            None => connect(self.cluster).await,
        }
    }

    /// With `--aws`, adds EKS and IAM to the facts.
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

    /// With `--aws`, these include what was lost in AWS since the watcher's last pass.
    pub async fn open_losses(&self, connection: &Connection) -> Result<OpenLosses> {
        let Some(site) = &self.site else {
            return Ok(OpenLosses::read_without_aws(connection).await);
        };
        let (state, _) = site.survey(Settings::default()).await?;
        Ok(OpenLosses::read_with_aws(connection, &state, &site.aws.place).await)
    }

    pub fn mode(&self) -> Option<AuthMode> {
        self.site.as_ref()?.aws.mode()
    }

    pub fn site(&self) -> Option<&Site> {
        self.site.as_ref()
    }

    /// The commands that make the access entry which does what this entry in the map would do.
    /// Without `--aws`, the cluster is the one that the watcher stored.
    pub async fn entry_commands(
        &self,
        watched_cluster_arn: &str,
        arn: &IamArn,
        preset: Preset,
    ) -> Result<Vec<String>> {
        let Some(Site { aws, .. }) = &self.site else {
            return Ok(Place::from_arn(watched_cluster_arn).create_entry_like(arn, preset));
        };
        // An access entry needs the role's path, which IAM knows.
        let iam = aws.iam_facts([arn.clone()]).await?;
        let identity = iam.seen().and_then(|iam| iam.identities.get(&arn.key()));
        let arn = identity.map_or(arn, |identity| &identity.arn);
        Ok(aws.place.create_entry_like(arn, preset))
    }

    pub fn place(&self) -> Option<ClusterPlace<'_>> {
        let place = &self.site.as_ref()?.aws.place;
        Some(ClusterPlace {
            name: Some(&place.name),
            region: Some(&place.region),
            provider: None,
        })
    }
}
