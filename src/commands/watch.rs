//! `doctor` that keeps running, and keeps a history of what it reads.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use crate::access::Topic;
use crate::commands::cluster::site::Site;
use crate::commands::doctor::report;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::Summary;
use crate::commands::restore::report::{OpenLoss, left_alone};
use crate::commands::{Exit, serve};
use crate::duration;
use crate::kube_api::causes;
use crate::log;
use crate::log::Log;
use crate::render::output::{OutputFlag, remark, section};
use crate::rules::{ClusterState, Finding, Severity};
use crate::server::watcher::{Pass, Reading, WatchMetrics};
use crate::server::webhook::Server;
use crate::signals::StopSignals;
use crate::store::Store;
use crate::text::shown;

const CANNOT_BLOCK: &str = "watch reports and records changes in AWS, and cannot block any";
/// IAM and EKS are eventually consistent, so what seems to have gone is read again after this.
const SETTLING_TIME: Duration = Duration::from_secs(5);
const ATTEMPTS_BESIDE_ANOTHER_WATCHER: usize = 3;

#[derive(clap::Args)]
pub struct Watch {
    /// Make one pass, and exit as doctor does, or 1 while a loss is open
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    doctor: report::Report,
    /// `None` where the pass stored nothing.
    open_losses: Option<Vec<OpenLoss>>,
}

fn interval(text: &str) -> Result<SignedDuration, String> {
    Some(duration::parse(text)?)
        .filter(|own| own.as_secs() >= 1)
        .ok_or("must be at least 1s".to_owned())
}

impl Watch {
    pub async fn run(self) -> Result<Exit> {
        if self.once {
            return self.run_once().await;
        }
        let (mut signals, _log) = (StopSignals::catch()?, Log::start(tracing::Level::INFO)?);
        let (port, metrics) = (
            serve::bind("--metrics-listen", &self.metrics_listen).await?,
            WatchMetrics::new(self.interval.as_secs())?,
        );
        log::info(
            "listening",
            json!({"version": env!("CARGO_PKG_VERSION"), "metrics": port.local_addr()?, "note": CANNOT_BLOCK}),
        );
        let passes = async {
            loop {
                self.show(
                    &metrics,
                    self.pass(|note| log::warn("not checked", note)).await,
                );
                sleep(self.interval.unsigned_abs()).await;
            }
        };
        tokio::select! {
            _ = signals.next() => Ok(Exit::Passed),
            () = Server { router: metrics.clone().router(), ..Server::default() }.run(port) => bail!("the metrics port has closed"),
            never = passes => never,
        }
    }

    async fn run_once(&self) -> Result<Exit> {
        let mut report = self.pass(remark).await?;
        let own = crate::commands::doctor::summary(&report.doctor)?;
        let open = report
            .open_losses
            .iter()
            .flatten()
            .map(|loss| format!("{}: {}", shown(&loss.arn), loss.command));
        let stored = if report.open_losses.is_some() {
            ""
        } else {
            "\nNothing was stored, since not everything could be read."
        };
        let text = format!(
            "{}\n{}{stored}\nNote: {CANNOT_BLOCK}.",
            own.text,
            section("Failed, since a loss is open", open)
        );
        report.doctor.passed &= report.open_losses.as_ref().is_none_or(Vec::is_empty);
        Summary {
            text,
            is_inconclusive: own.is_inconclusive,
            ..Summary::of(&report, report.doctor.passed)?
        }
        .deliver(&report, &self.output)
    }

    fn show(&self, metrics: &WatchMetrics, pass: Result<Report>) {
        let Report {
            doctor,
            open_losses,
        } = match pass {
            Ok(report) => report,
            Err(error) => {
                log::warn("the pass failed, and nothing was stored", causes(&error));
                return metrics.show_part(&[], &Topic::ALL.into());
            }
        };
        let unseen = doctor.not_checked.topics().collect();
        match &open_losses {
            Some(open) => metrics.show_whole(
                &doctor.findings,
                &unseen,
                doctor.principals.iter().filter(|own| own.admin).count(),
                open.len(),
            ),
            None => metrics.show_part(&doctor.findings, &unseen),
        }
        let errors: Vec<String> = doctor
            .findings
            .iter()
            .filter(|own| own.severity == Severity::Error)
            .map(Finding::in_words)
            .take(20)
            .collect();
        let open = open_losses
            .as_ref()
            .map(|all| all.iter().take(20).collect::<Vec<_>>());
        log::info(
            "pass",
            json!({"stored": open.is_some(), "errors": errors, "openLosses": open, "notChecked": doctor.not_checked}),
        );
    }

    async fn pass(&self, remark: fn(&str)) -> Result<Report> {
        for _ in 0..ATTEMPTS_BESIDE_ANOTHER_WATCHER {
            let site = self.aws.open_as(&self.cluster, true, remark).await?;
            let begun = self.begin(&site).await;
            let (mut state, _) = site.survey(self.rules.settings()).await?;
            let unstored = |state: &ClusterState| Report {
                doctor: report::report(&site, state, None, self.strict),
                open_losses: None,
            };
            if !state.facts.are_fit_to_store() {
                return Ok(unstored(&state));
            }
            let (pass, has_webhook) = begun?;
            if pass.doubts(&state.facts) {
                sleep(SETTLING_TIME).await;
                let (first, again) = (state, self.aws.open_as(&self.cluster, true, remark).await?);
                (state, _) = again.survey(self.rules.settings()).await?;
                let is_steady = state.facts.agree_on_aws(&first.facts);
                again.aws.double_check_iam(&mut state.facts).await?;
                if !state.facts.are_fit_to_store() || (pass.doubts(&state.facts) && !is_steady) {
                    remark("note: AWS gave two different answers, so this pass stores nothing");
                    let mut report = unstored(&state);
                    report.doctor.not_checked.add(
                        Topic::AccessEntries,
                        "which answer about the access entries is current",
                    );
                    report
                        .doctor
                        .not_checked
                        .add(Topic::Iam, "which answer about IAM is");
                    return Ok(report);
                }
            }
            let reading = Reading {
                state: &state,
                cluster: &site.aws.place.arn,
                interval: self.interval,
                has_webhook,
            };
            if let Some(ledger) = pass.store(&reading).await? {
                return Ok(Report {
                    open_losses: Some(left_alone(&ledger, &Default::default())),
                    ..unstored(&state)
                });
            }
        }
        bail!("another watcher kept storing changes meanwhile")
    }

    /// With whether the webhook is installed.
    async fn begin(&self, site: &Site) -> Result<(Pass, bool)> {
        let connection = site.connect().await?;
        let has_webhook = connection
            .installation()
            .await
            .is_ok_and(|found| found.is_some());
        let store: Option<Store> = match connection.own_store().await {
            Some(store) => Some(store),
            None => connection
                .watching()
                .await
                .ok()
                .flatten()
                .map(|(store, _)| store),
        };
        Ok((
            Pass::begin(store.context("pass --namespace, to say where the history is to be kept")?)
                .await?,
            has_webhook,
        ))
    }
}
