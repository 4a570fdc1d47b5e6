//! Reads facts from the EKS and IAM APIs, and makes the few writes that `rescue` and `restore` need.
//!
//! The webhook's image is built without this module.

pub mod commands;
pub mod context;
mod eks;
mod failure;
mod iam;
mod identity;
mod settings;
mod waiting;
mod writes;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use aws_config::SdkConfig;
use aws_sdk_eks::config::retry::{RetryPartition, TokenBucket};
use futures_util::{StreamExt, TryStreamExt, stream};

pub use context::WrongCluster;
pub use failure::{Cause, Failure};
pub use identity::AwsCaller;
pub use settings::Choice;
pub use waiting::Waiting;
pub use writes::UpdateState;

use crate::access::{AuthMode, Eks, Facts, IamArn};
use crate::text::shown;
use settings::sdk_config;

/// This is enough to read 1,000 entries in seconds, and few enough to be throttled only briefly.
const CALLS_AT_ONCE: usize = 16;
/// A read gives up once no call has got through for this long.
const LONGEST_THROTTLING: Duration = Duration::from_secs(60);

/// How a long read speaks to the user.
#[derive(Clone, Copy)]
pub struct Voice {
    pub remark: fn(&str),
    /// This replaces the last progress line. Empty text clears it.
    pub progress: fn(&str),
}

/// The clients for one EKS cluster and its account.
pub struct Aws {
    pub place: Place,
    pub voice: Voice,
    eks: aws_sdk_eks::Client,
    iam: aws_sdk_iam::Client,
    config: SdkConfig,
    /// The cluster as it was described at the start, without its entries.
    described: Eks,
    last_answer: Cell<Instant>,
}

/// Where an EKS cluster is, and what tells it from any other.
#[derive(Clone, Default)]
pub struct Place {
    pub name: String,
    pub region: String,
    pub profile: Option<String>,
    pub arn: String,
    pub endpoint: Option<String>,
    /// A token for a local cluster on Outposts names this in place of the name.
    pub local_id: Option<String>,
    /// The cluster's CA, as PEM in base64.
    pub certificate_authority: Option<String>,
    /// The URL that the cluster names as the issuer of its service accounts' tokens.
    pub oidc_issuer: Option<String>,
}

impl Place {
    /// Takes the name and the region from `arn:PARTITION:eks:REGION:ACCOUNT:cluster/NAME`.
    pub fn from_arn(arn: &str) -> Self {
        let (_, name) = arn.split_once(":cluster/").unwrap_or_default();
        Self {
            name: name.to_owned(),
            region: arn.split(':').nth(3).unwrap_or_default().to_owned(),
            arn: arn.to_owned(),
            ..Self::default()
        }
    }

    pub fn has_endpoint(&self, server: &str) -> bool {
        let Some(endpoint) = &self.endpoint else {
            return false;
        };
        without_default_port(endpoint).eq_ignore_ascii_case(without_default_port(server))
    }

    pub fn partition(&self) -> &str {
        self.arn.split(':').nth(1).unwrap_or("aws")
    }

    pub fn account(&self) -> &str {
        self.arn.split(':').nth(4).unwrap_or_default()
    }
}

impl Aws {
    pub async fn open(choice: Choice, voice: Voice) -> Result<Self> {
        let name = choice
            .cluster
            .clone()
            .context("the kubeconfig context names no EKS cluster; pass --cluster NAME")?;
        let config = sdk_config(&choice).await?;
        let region = config
            .region()
            .context("no AWS region is set; pass --region, or set AWS_REGION")?
            .to_string();
        identity::credentials(&config, choice.profile.as_deref()).await?;
        // The SDK's default quota of retries runs out under steady throttling, and later calls then
        // fail at once.
        let retries = || {
            RetryPartition::custom("unlimited")
                .token_bucket(TokenBucket::unlimited())
                .build()
        };
        let eks = aws_sdk_eks::Client::from_conf(
            aws_sdk_eks::config::Builder::from(&config)
                .retry_partition(retries())
                .build(),
        );
        let iam = aws_sdk_iam::Client::from_conf(
            aws_sdk_iam::config::Builder::from(&config)
                .retry_partition(retries())
                .build(),
        );
        let (described, place) = match eks::describe(&eks, &name).await {
            Err(failure) if failure.cause == Cause::NotFound => bail!(WrongCluster(format!(
                "there is no EKS cluster {} in {} for these credentials; check --cluster, --region \
                 and --profile",
                shown(&name),
                shown(&region)
            ))),
            described => described?,
        };
        let place = Place {
            name,
            region,
            profile: choice.profile,
            ..place
        };
        Ok(Self {
            place,
            voice,
            eks,
            iam,
            config,
            described,
            last_answer: Cell::new(Instant::now()),
        })
    }

    /// Gives the authentication mode as it was at the start.
    pub fn mode(&self) -> Option<AuthMode> {
        self.described.mode()
    }

    /// Adds EKS and IAM. What these credentials may not read stays unknown, with a remark.
    pub async fn inform(&self, facts: Facts, also_named: Vec<IamArn>) -> Result<Facts, Failure> {
        let facts = Facts {
            eks: self.eks_facts(self.described.clone()).await?,
            ..facts
        };
        let iam = self
            .iam_facts(facts.named_principals().chain(also_named))
            .await?;
        Ok(Facts { iam, ..facts })
    }

    /// Waits out throttling for as long as some call gets through now and then.
    async fn patiently<T>(&self, call: impl AsyncFn() -> Result<T, Failure>) -> Result<T, Failure> {
        let started = Instant::now();
        loop {
            match call().await {
                Err(failure) if failure.cause == Cause::Throttled => {
                    if self.last_answer.get().max(started).elapsed() > LONGEST_THROTTLING {
                        return Err(failure);
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                answer => {
                    self.last_answer.set(Instant::now());
                    return answer;
                }
            }
        }
    }

    /// Makes one call for each item, a few at a time, and gives the results in the order of the
    /// items. The first failure ends them all.
    async fn each<'a, T, R, Call: Future<Output = Result<R, Failure>>>(
        &self,
        what: &str,
        items: &'a [T],
        call: impl Fn(&'a T) -> Call,
    ) -> Result<Vec<R>, Failure> {
        let calls = items.iter().enumerate().map(|(index, item)| {
            let called = call(item);
            async move { Ok((index, called.await?)) }
        });
        let mut done = 0;
        let results = stream::iter(calls)
            .buffer_unordered(CALLS_AT_ONCE)
            .inspect(|_| {
                done += 1;
                (self.voice.progress)(&format!("Reading {what}: {done} of {}", items.len()));
            });
        let results: Result<Vec<_>, Failure> = results.try_collect().await;
        (self.voice.progress)("");
        let mut results = results?;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Gives `None`, with a remark, where a right is missing. Any other failure stays an error.
    fn if_permitted<T>(&self, what: &str, read: Result<T, Failure>) -> Result<Option<T>, Failure> {
        match read {
            Err(failure) if failure.cause == Cause::NotPermitted => {
                self.not_checked(what, &failure);
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    fn not_checked(&self, what: &str, failure: &Failure) {
        (self.voice.remark)(&format!("note: {what} not checked: {failure}"));
    }
}

fn without_default_port(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(":443")
}

fn timestamp(time: &aws_sdk_eks::primitives::DateTime) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(time.secs()).ok()
}
