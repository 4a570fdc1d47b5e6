//! Facts from the EKS and IAM APIs, and the few writes that `rescue` and `restore` make. The webhook has none of this.

pub mod commands;
pub mod context;
mod eks;
mod failure;
mod iam;
mod identity;
mod settings;
mod writes;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use aws_config::SdkConfig;
use aws_sdk_eks::config::retry::{RetryPartition, TokenBucket};
use futures_util::{StreamExt, TryStreamExt, stream};

pub use failure::{Cause, Failure};
pub use identity::AwsCaller;
pub use settings::Choice;
pub use writes::UpdateState;

use crate::access::{AuthMode, Eks, Facts, IamArn};
use crate::text::shown;
use failure::unless_forbidden;
use settings::sdk_config;

/// Enough to read 1,000 entries in seconds, and few enough to be throttled only briefly.
const CALLS_AT_ONCE: usize = 16;
/// With no call getting through.
const LONGEST_THROTTLING: Duration = Duration::from_secs(60);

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
    described: Eks,
    last_answer: Cell<Instant>,
}

#[derive(Clone, Default)]
pub struct Place {
    pub name: String,
    pub region: String,
    pub profile: Option<String>,
    pub arn: String,
    pub endpoint: Option<String>,
    /// A token for a local cluster on Outposts names this in place of the name.
    pub local_id: Option<String>,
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
        // The SDK's own quota of retries runs out under steady throttling, and later calls then fail at once.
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
        let described = eks::describe(&eks, &name).await.map_err(|failure| match failure.cause {
            Cause::NotFound => anyhow!(
                "there is no EKS cluster {} in {} for these credentials; check --cluster, --region and --profile",
                shown(&name),
                shown(&region)
            ),
            _ => failure.into(),
        });
        let (described, place) = described?;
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

    /// As it was when this was opened.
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

    /// In order, a bounded number at a time. The first failure ends them all.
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

    /// `None`, with a remark, where the right is missing. Any other failure says nothing of what is there.
    fn if_permitted<T>(&self, what: &str, read: Result<T, Failure>) -> Result<Option<T>, Failure> {
        Ok(unless_forbidden(read)?
            .inspect_err(|failure| self.not_checked(what, failure))
            .ok())
    }

    fn not_checked(&self, what: &str, failure: &Failure) {
        (self.voice.remark)(&format!("note: {what} not checked: {failure}"));
    }
}

fn timestamp(time: &aws_sdk_eks::primitives::DateTime) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(time.secs()).ok()
}
