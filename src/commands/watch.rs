//! `watch` is `doctor` that keeps running, and keeps a history of what it reads in AWS.
//!
//! A pass stores something only if the EKS cluster is proved to be the one that holds the history,
//! and only if it has read everything. A partial reading would look like a loss.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::SignedDuration;
use serde_json::json;
use tokio::time::sleep;

use crate::access::Topic;
use crate::commands::cluster::open_losses::OpenLosses;
use crate::commands::cluster::site::{Fallback, Site};
use crate::commands::doctor::report::Report;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::restore::report::left_alone;
use crate::commands::{Exit, serve};
use crate::duration;
use crate::kube_api::causes;
use crate::log::{self, Log};
use crate::render::output::{OutputFlag, remark};
use crate::rules::{ClusterState, Finding, Severity};
use crate::server::watcher::{Pass, Reading, WatchMetrics};
use crate::server::webhook::Server;
use crate::signals::StopSignals;
use crate::sources::aws::WrongCluster;

const CANNOT_BLOCK: &str = "watch reports and records changes in AWS, and cannot block any";
/// IAM and EKS are eventually consistent, so what seems to have gone is read again after this.
const SETTLING_TIME: Duration = Duration::from_secs(5);
const ATTEMPTS_BESIDE_ANOTHER_WATCHER: usize = 3;
const MOST_IN_A_LOG_LINE: usize = 20;

#[derive(clap::Args)]
pub struct Watch {
    /// Make one pass, and exit as doctor does, or 2 if nothing could be stored
    #[arg(long)]
    once: bool,
    /// The time between two passes; with --once, how often it is run
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = interval)]
    interval: SignedDuration,
    /// The port for /metrics and /healthz
    #[arg(long, value_name = "ADDR", default_value = ":8080")]
    metrics_listen: String,
    /// With --once, fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    aws: AwsFlags,
}

fn interval(text: &str) -> Result<SignedDuration, String> {
    let interval = duration::parse(text)?;
    if interval.as_secs() < 1 {
        return Err("must be at least 1s".to_owned());
    }
    Ok(interval)
}

/// The store of a cluster that is proved to be the right one, as it was before AWS was read.
struct Destination {
    pass: Pass,
    has_webhook: bool,
}

impl Watch {
    pub async fn run(self) -> Result<Exit> {
        // A mistake in the file ends the watcher here, where a later error would only fail one pass.
        self.rules.file()?;
        if self.once {
            remark(&format!("note: {CANNOT_BLOCK}"));
            let report = self.pass(remark).await?;
            let summary = report.summary(&self.rules)?;
            return summary.deliver(&self.rules.in_json(&report), &self.output);
        }
        let mut signals = StopSignals::catch()?;
        let _log = Log::start(tracing::Level::INFO)?;
        let port = serve::bind("--metrics-listen", &self.metrics_listen).await?;
        let metrics = WatchMetrics::new(self.interval.as_secs())?;
        let fields = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "metrics": port.local_addr()?,
            "settingsFile": self.rules.file_name(),
            "note": CANNOT_BLOCK,
        });
        log::info("listening", fields);
        let server = Server {
            router: metrics.clone().router(),
            ..Server::default()
        };
        tokio::select! {
            _ = signals.next() => Ok(Exit::Passed),
            () = server.run(port) => bail!("the metrics port has closed"),
            error = self.keep_watching(&metrics) => Err(error),
        }
    }

    /// Outlasts any outage. It returns only if the cluster is the wrong one, which no retry mends.
    async fn keep_watching(&self, metrics: &WatchMetrics) -> anyhow::Error {
        loop {
            match self.pass(|note| log::warn("not checked", note)).await {
                Ok(report) => publish(&report, metrics),
                Err(error) if error.is::<WrongCluster>() => return error,
                Err(error) => {
                    log::warn("the pass failed, and nothing was stored", causes(&error));
                    metrics.show_part(&[], &Topic::ALL.into());
                }
            }
            sleep(self.interval.unsigned_abs()).await;
        }
    }

    async fn pass(&self, remark: fn(&str)) -> Result<Report> {
        for _ in 0..ATTEMPTS_BESIDE_ANOTHER_WATCHER {
            if let Some(report) = self.attempt_pass(remark).await? {
                return Ok(report);
            }
        }
        bail!("another watcher kept storing changes meanwhile")
    }

    /// Gives `None` if another watcher has stored what may be a later reading.
    async fn attempt_pass(&self, remark: fn(&str)) -> Result<Option<Report>> {
        let site = self.open_site(remark).await?;
        // Where the cluster cannot be reached, the findings on AWS's side are still worth having.
        let destination = match Destination::open(&site).await {
            Err(error) if error.is::<WrongCluster>() => return Err(error),
            destination => destination,
        };
        let (mut state, _) = site.survey(self.rules.settings()?).await?;
        if !state.facts.are_fit_to_store() {
            let report = self.unstored_report(&site, &state, "not everything could be read");
            return Ok(Some(report));
        }
        let Destination { pass, has_webhook } = destination?;

        if pass.doubts(&state.facts) {
            let first = state;
            state = self.read_again(remark).await?;
            let is_confirmed = !pass.doubts(&state.facts) || state.facts.agree_on_aws(&first.facts);
            if !is_confirmed || !state.facts.are_fit_to_store() {
                remark("note: AWS gave two different answers, so this pass stores nothing");
                let mut report = self.unstored_report(&site, &state, "AWS gave two answers");
                let not_checked = &mut report.not_checked;
                not_checked.add(
                    Topic::AccessEntries,
                    "which answer about the access entries is current",
                );
                not_checked.add(Topic::Iam, "which answer about IAM is");
                return Ok(Some(report));
            }
        }

        let reading = Reading {
            state: &state,
            cluster: &site.aws.place.arn,
            interval: self.interval,
            has_webhook,
        };
        let Some(ledger) = pass.store(&reading).await? else {
            return Ok(None);
        };
        let open_losses = OpenLosses::Listed(left_alone(&ledger, &HashSet::new()));
        Ok(Some(self.report(&site, &state, open_losses)))
    }

    async fn open_site(&self, remark: fn(&str)) -> Result<Site> {
        let fallback = Fallback::ServiceAccount;
        self.aws.open_with(&self.cluster, fallback, remark).await
    }

    async fn read_again(&self, remark: fn(&str)) -> Result<ClusterState> {
        sleep(SETTLING_TIME).await;
        let site = self.open_site(remark).await?;
        let (mut state, _) = site.survey(self.rules.settings()?).await?;
        site.aws.double_check_iam(&mut state.facts).await?;
        Ok(state)
    }

    fn report(&self, site: &Site, state: &ClusterState, open_losses: OpenLosses) -> Report {
        let findings = state.protection().diagnosis();
        Report::new(&site.aws.place, state, findings, open_losses, self.strict)
    }

    fn unstored_report(&self, site: &Site, state: &ClusterState, why: &str) -> Report {
        let open_losses = OpenLosses::NotRead(format!("nothing was stored, since {why}"));
        self.report(site, state, open_losses).with_nothing_stored()
    }
}

impl Destination {
    async fn open(site: &Site) -> Result<Self> {
        let connection = site.connect_proved().await?;
        let has_webhook = matches!(connection.installation().await, Ok(Some(_)));
        let store = match connection.own_store().await {
            Some(store) => store,
            None => {
                let watching = connection.watching().await.ok().flatten();
                let advice = "pass --namespace, to say where the history is to be kept";
                let (store, _) = watching.context(advice)?;
                store
            }
        };
        Ok(Self {
            pass: Pass::begin(store).await?,
            has_webhook,
        })
    }
}

/// Puts the result of a pass into the metrics and the log.
fn publish(report: &Report, metrics: &WatchMetrics) {
    let unseen = report.not_checked.topics().collect();
    let open_losses = match &report.open_losses {
        OpenLosses::Listed(losses) => {
            let principals = report.principals.iter();
            let admins = principals.filter(|principal| principal.admin).count();
            metrics.show_whole(&report.findings, &unseen, admins, losses.len());
            Some(Vec::from_iter(losses.iter().take(MOST_IN_A_LOG_LINE)))
        }
        OpenLosses::NoHistory | OpenLosses::NotRead(_) => {
            metrics.show_part(&report.findings, &unseen);
            None
        }
    };
    let errors = report.findings_of(Severity::Error).map(Finding::in_words);
    let fields = json!({
        "stored": open_losses.is_some(),
        "errors": Vec::from_iter(errors.take(MOST_IN_A_LOG_LINE)),
        "openLosses": open_losses,
        "notChecked": report.not_checked,
    });
    log::info("pass", fields);
}
