use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::cluster_flags::ClusterFlags;
use super::output::{OutputFlag, remark};
use super::{Exit, input};
use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, AuthMap, NAME, NAMESPACE, arn};
use crate::cluster::live;
use crate::policy::Approval;
use crate::text::shown;

#[derive(clap::Args)]
pub struct Allow {
    /// The principals that may lose access, or * patterns. They replace any earlier approval
    #[arg(value_name = "ARN", required_unless_present = "clear")]
    arns: Vec<String>,
    /// How long the approval lasts; at most 24h with a * pattern
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = input::duration)]
    life: SignedDuration,
    /// Remove the approval
    #[arg(long, conflicts_with_all = ["arns", "life"])]
    clear: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Allow {
    pub async fn run(self) -> Result<Exit> {
        let client = self.cluster.connect().await?;
        let Some(map) = live::get(&client).await? else {
            bail!("{NAMESPACE}/{NAME} does not exist, so there is nothing to approve")
        };
        let annotations =
            if self.clear { Annotations::default() } else { self.approval(&AuthMap::of(Some(&live::document(&map))))? };
        let (arns, until) = (&annotations.allow_removal, &annotations.allow_until);
        let patch = Patch::Merge(json!({"metadata": {"annotations": {ALLOW_REMOVAL: arns, ALLOW_UNTIL: until}}}));
        let params = PatchParams { field_manager: Some("aws-auth-guard-allow".to_owned()), ..PatchParams::default() };
        live::api(&client).patch(NAME, &params, &patch).await.context("cannot annotate the map")?;
        self.output.report(&json!({"allowRemoval": arns, "allowUntil": until}), || match arns.as_ref().zip(until.as_ref()) {
            Some((arns, until)) => format!("Until {until}, these may lose access: {arns}\nRepeat your write, then run: aws-auth-guard allow --clear"),
            None => "No removal is approved.".to_owned(),
        })?;
        Ok(Exit::Passed)
    }

    /// Read back as the webhook will read it, so that an approval that would not count is refused here.
    fn approval(&self, access: &AuthMap) -> Result<Annotations> {
        let now = Timestamp::now();
        // IAM and Terraform print a role's ARN with its path, and the map lists it without.
        let as_listed = |arn: &String| match access.get(&arn::canonical_key(arn)) {
            Some(entry) => entry.arn.clone(),
            None => arn.clone(),
        };
        let arns: Vec<String> = self.arns.iter().map(as_listed).collect();
        let until = format!("{:.0}", now.checked_add(self.life)?);
        let annotations =
            Annotations { allow_removal: Some(arns.join(" ")), allow_until: Some(until), break_glass: None };
        let approval = Approval::on_map(&annotations, access, now);
        ensure!(approval.flaws.is_empty(), "this approval would not count: {}", approval.flaws.join("; "));
        ensure!(approval.is_armed(), "give at least one ARN");
        for arn in arns.iter().filter(|arn| !arn.contains(['*', ',', ' ']) && access.get(&arn::key(arn)).is_none()) {
            remark(&format!("note: {} has no entry in the map; is it spelt right?", shown(arn)));
        }
        Ok(annotations)
    }
}
