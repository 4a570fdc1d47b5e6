use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;

use super::cluster_flags::ClusterFlags;
use super::output::{OutputFlag, section};
use super::rule_flags::RuleFlags;
use super::{Exit, input};
use crate::cluster::live;
use crate::policy::{Caller, Verdict, Write, changes};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Check {
    /// The manifest before the change [default: the live map, with the installed guard's settings]
    old: Option<PathBuf>,
    /// The manifest after the change; - is standard input
    new: PathBuf,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Check {
    pub async fn run(self) -> Result<Exit> {
        ensure!(
            !(input::is_stdin(&self.new) && self.old.as_deref().is_some_and(input::is_stdin)),
            "only one of OLD and NEW can be standard input"
        );
        let old = self.old.as_deref().map(input::manifest).transpose()?;
        let new = input::manifest(&self.new)?;
        let (old, policy, caller) = match old {
            Some(old) => (Some(old), self.rules.into_policy(), Caller::default()),
            None => {
                let client = self.cluster.connect().await?;
                let old = live::get(&client).await?.as_ref().map(live::document);
                (old, self.cluster.policy(&client, self.rules).await, who_am_i(&client).await?)
            }
        };
        let decision =
            policy.judge(&Write { caller: &caller, ..Write::between(old.as_ref(), Some(&new), Timestamp::now()) });
        let changes: Vec<_> = changes(&decision.before, &decision.after).collect();
        let is_allowed = decision.verdict != Verdict::Denied;
        let denial = decision.denial.as_ref();
        let json = json!({
            "allowed": is_allowed,
            "verdict": decision.verdict,
            "findings": decision.violations,
            "warnings": decision.warnings,
            "changes": changes,
            "message": denial.map(|denial| &denial.message),
            "command": denial.and_then(|denial| denial.command.as_ref()),
        });
        self.output.report(&json, || match denial.filter(|_| !is_allowed) {
            Some(denial) => format!("denied: {}", denial.message),
            None => format!(
                "{}\n{}{}",
                decision.verdict.name(),
                section("Access", &changes),
                section("Warnings", &decision.warnings)
            ),
        })?;
        Ok(Exit::passed_if(is_allowed))
    }
}

/// The webhook's verdict depends on the caller: it may be the creator or a node manager.
async fn who_am_i(client: &Client) -> Result<Caller> {
    let review = Api::<SelfSubjectReview>::all(client.clone())
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await;
    let user = review
        .context("cannot ask the cluster who you are")?
        .status
        .and_then(|status| status.user_info)
        .unwrap_or_default();
    Ok(Caller {
        username: user.username.unwrap_or_default(),
        groups: user.groups.unwrap_or_default(),
        arn: user.extra.and_then(|mut extra| extra.remove("canonicalArn")?.into_iter().next()),
    })
}
