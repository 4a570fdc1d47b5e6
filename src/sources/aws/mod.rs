//! Facts from the EKS and IAM APIs, and the few writes that `rescue` makes. The webhook has none of this.

pub mod commands;
pub mod context;
mod eks;
mod failure;
mod iam;
mod identity;
mod writes;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use futures_util::{StreamExt, stream};

pub use failure::{Cause, Failure};
pub use identity::Caller;
pub use writes::UpdateState;

use crate::access::{Cluster, Facts, IamArn};
use crate::text::shown;

/// Enough to read 1,000 entries in seconds, and few enough to be throttled only briefly.
const CALLS_AT_ONCE: usize = 16;
const ATTEMPTS: u32 = 8;

/// Which cluster, and with whose credentials. `None` leaves it to the SDK's usual settings.
#[derive(Clone, Default)]
pub struct Choice {
    pub cluster: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    /// As with the AWS CLI, `--profile` beats keys in the environment, and `AWS_PROFILE` does not.
    pub is_profile_forced: bool,
}

/// How a long read speaks to the user.
#[derive(Clone, Copy)]
pub struct Voice {
    pub remark: fn(&str),
    /// Replaces its last line, and with no text clears it.
    pub progress: fn(&str),
}

/// One EKS cluster.
pub struct Aws {
    pub place: Place,
    pub voice: Voice,
    eks: aws_sdk_eks::Client,
    iam: aws_sdk_iam::Client,
    config: SdkConfig,
    /// As it was when this was opened.
    cluster: Cluster,
}

#[derive(Clone, Default)]
pub struct Place {
    pub name: String,
    pub region: String,
    pub profile: Option<String>,
    pub arn: String,
    pub endpoint: Option<String>,
    /// PEM, in base64.
    pub certificate_authority: Option<String>,
}

impl Place {
    pub fn partition(&self) -> &str {
        self.arn.split(':').nth(1).unwrap_or("aws")
    }

    pub fn account(&self) -> &str {
        self.arn.split(':').nth(4).unwrap_or_default()
    }
}

impl Aws {
    pub async fn open(choice: Choice, voice: Voice) -> Result<Self> {
        let name =
            choice.cluster.clone().context("the kubeconfig context names no EKS cluster; pass --cluster NAME")?;
        let config = sdk_config(&choice).await;
        let region = config.region().context("no AWS region is set; pass --region, or set AWS_REGION")?.to_string();
        identity::credentials(&config, choice.profile.as_deref()).await?;
        let eks = aws_sdk_eks::Client::new(&config);
        let described = eks::describe(&eks, &name).await.map_err(|failure| match failure.cause {
            Cause::NotFound => anyhow!(
                "there is no EKS cluster {} in {} for these credentials; check --cluster, --region and --profile",
                shown(&name),
                shown(&region)
            ),
            _ => failure.into(),
        });
        let (cluster, place) = described?;
        let place = Place { name, region, profile: choice.profile, ..place };
        Ok(Self { place, voice, eks, iam: aws_sdk_iam::Client::new(&config), config, cluster })
    }

    /// Adds EKS and IAM. What may not be read stays unknown, with a remark.
    pub async fn inform(&self, facts: Facts, also_named: Vec<IamArn>) -> Facts {
        let facts = Facts { eks: self.eks_facts(self.cluster.clone()).await, ..facts };
        let iam = self.iam_facts(facts.named_principals().chain(also_named)).await;
        Facts { iam, ..facts }
    }

    /// In order, a bounded number at a time.
    async fn each<'a, T, R, Call: Future<Output = R>>(
        &self,
        what: &str,
        items: &'a [T],
        call: impl Fn(&'a T) -> Call,
    ) -> Vec<R> {
        let calls = items.iter().enumerate().map(|(index, item)| {
            let called = call(item);
            async move { (index, called.await) }
        });
        let mut done = 0;
        let results = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE).inspect(|_| {
            done += 1;
            (self.voice.progress)(&format!("Reading {what}: {done} of {}", items.len()));
        });
        let mut results: Vec<_> = results.collect().await;
        (self.voice.progress)("");
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn not_checked(&self, what: &str, failure: &Failure) {
        (self.voice.remark)(&format!("note: {what} not checked: {failure}"));
    }
}

async fn sdk_config(choice: &Choice) -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .operation_attempt_timeout(Duration::from_secs(20));
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts.operation_timeout(Duration::from_secs(60)).build());
    // The SDK's three attempts do not outlast the throttling of a long read.
    if std::env::var_os("AWS_MAX_ATTEMPTS").is_none() {
        let retries =
            RetryConfig::standard().with_max_attempts(ATTEMPTS).with_initial_backoff(Duration::from_millis(200));
        loader = loader.retry_config(retries.with_max_backoff(Duration::from_secs(4)));
    }
    if let Some(region) = &choice.region {
        loader = loader.region(Region::new(region.clone()));
    }
    let Some(profile) = &choice.profile else { return loader.load().await };
    let config = loader.profile_name(profile).load().await;
    if !choice.is_profile_forced {
        return config;
    }
    let in_region = ProviderConfig::default().with_region(config.region().cloned());
    let provider = ProfileFileCredentialsProvider::builder().configure(&in_region).profile_name(profile).build();
    config
        .into_builder()
        .credentials_provider(aws_credential_types::provider::SharedCredentialsProvider::new(provider))
        .build()
}

fn timestamp(time: &aws_sdk_eks::primitives::DateTime) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(time.secs()).ok()
}
