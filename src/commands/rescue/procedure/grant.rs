//! Carries out the steps in AWS, each safe to run again, and proves the access.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::Rescue;
use super::probe;
use super::probe::Standing;
use super::waiting::Waiting;
use crate::access::{ADMIN_POLICY, AccessEntry, AuthMode};
use crate::repair::rescue::{RescueStep, username};
use crate::sources::aws::commands::EntryFields;
use crate::sources::aws::{Cause, UpdateState};

/// For IAM to catch up with a new role, or EKS with a new mode.
const CREATE_PATIENCE: Duration = Duration::from_secs(45);
/// For EKS to find an entry that it has just made.
const ATTACH_PATIENCE: Duration = Duration::from_secs(10);
const LOGIN_PATIENCE: Duration = Duration::from_secs(180);
const RUN_AGAIN: &str = "It is safe to run this again";

impl Rescue<'_> {
    pub async fn grant(&mut self) -> Result<()> {
        let is_planned = |rescue: &Self, step| {
            rescue
                .report
                .steps
                .iter()
                .any(|planned| planned.step == step)
        };
        if is_planned(self, RescueStep::TurnOnEntries) {
            self.begin(RescueStep::TurnOnEntries);
            self.turn_on_entries().await?;
            self.finish(RescueStep::TurnOnEntries);
        }
        let mut is_own_entry = self.as_found().entry().is_some_and(AccessEntry::is_rescues);
        if is_planned(self, RescueStep::CreateEntry) {
            self.begin(RescueStep::CreateEntry);
            is_own_entry = self.create_entry().await?;
            self.finish(RescueStep::CreateEntry);
        }
        if is_planned(self, RescueStep::AttachPolicy) {
            self.begin(RescueStep::AttachPolicy);
            let own_withdrawal =
                is_own_entry.then(|| self.site.aws.place.delete_entry(&self.principal));
            if let Err(error) = self.attach_policy().await {
                self.report.withdraw.clone_from(&own_withdrawal);
                return Err(if is_own_entry {
                    self.take_back_entry(error).await
                } else {
                    error
                });
            }
            self.report.withdraw = own_withdrawal.or_else(|| self.withdrawal());
            self.finish(RescueStep::AttachPolicy);
        }
        Ok(())
    }

    fn begin(&self, step: RescueStep) {
        for (index, planned) in self
            .report
            .steps
            .iter()
            .enumerate()
            .filter(|(_, planned)| planned.step == step)
        {
            (self.site.aws.voice.remark)(&format!(
                "Step {} of {}: {}.",
                index + 1,
                self.report.steps.len(),
                planned.description
            ));
        }
    }

    fn finish(&mut self, step: RescueStep) {
        self.report
            .steps
            .iter_mut()
            .filter(|planned| planned.step == step)
            .for_each(|planned| planned.done = true);
    }

    fn waiting(&self, what: &'static str, most: Duration) -> Waiting {
        Waiting::new(what, self.patience.min(most), self.site.aws.voice)
    }

    /// An update that is under way, as after a run that was cut off, is waited for like its own.
    async fn turn_on_entries(&self) -> Result<()> {
        let aws = &self.site.aws;
        let is_on = async || {
            aws.cluster_now()
                .await
                .is_ok_and(|cluster| cluster.mode() > Some(AuthMode::ConfigMap))
        };
        let (mut waiting, mut update) = (
            self.waiting("EKS to turn access entries on", Duration::MAX),
            None::<String>,
        );
        loop {
            match &update {
                None if is_on().await => return Ok(()),
                None => match aws.turn_on_entries().await {
                    Ok(id) => update = Some(id),
                    Err(failure)
                        if failure.cause == Cause::Conflict
                            || failure.said.contains("in progress") => {}
                    Err(_) if is_on().await => return Ok(()),
                    Err(failure) => return Err(failure.into()),
                },
                Some(id) => match aws.update_state(id).await {
                    Ok(UpdateState::Done) => return Ok(()),
                    Ok(UpdateState::Failed(why)) => {
                        bail!("EKS could not turn access entries on: {why}. {RUN_AGAIN}")
                    }
                    Err(failure) if failure.cause == Cause::Credentials => {
                        bail!("{failure}. {RUN_AGAIN}")
                    }
                    Err(_) if is_on().await => return Ok(()),
                    Ok(UpdateState::InProgress) | Err(_) => {}
                },
            }
            ensure!(
                waiting.paused().await,
                "EKS has not turned access entries on yet. {RUN_AGAIN}"
            );
        }
    }

    /// Whether the entry is this command's own. EKS makes some itself as entries are turned on.
    async fn create_entry(&mut self) -> Result<bool> {
        let (aws, key, name) = (
            &self.site.aws,
            self.principal.key(),
            username(&self.principal),
        );
        let mut waiting = self.waiting("EKS to accept the entry", CREATE_PATIENCE);
        loop {
            let fields = EntryFields {
                username: Some(&name),
                ..EntryFields::default()
            };
            let Err(failure) = aws.create_entry(&self.principal, &fields).await else {
                self.is_fresh = true;
                return Ok(true);
            };
            let cluster = aws.cluster_now().await?;
            if failure.cause == Cause::Conflict {
                self.facts.eks = aws.eks_facts_of(cluster, Some(&self.principal)).await?;
                if let Some(entry) = self.as_found().entry() {
                    self.policy
                        .on(&self.facts)
                        .rescue(&self.principal)
                        .map_err(|why| anyhow!(why))?;
                    return Ok(entry.is_rescues());
                }
            }
            let is_about_principal = failure.said.to_lowercase().contains("principal");
            let may_pass = failure.cause == Cause::Conflict
                || (failure.cause == Cause::Invalid
                    && (!is_about_principal || self.facts.iam.has(&key) == Some(true)));
            if !may_pass || !waiting.paused().await {
                let advice = ". If the role has a path, pass its whole ARN as --principal";
                bail!(
                    "{failure}{}",
                    if is_about_principal && failure.cause == Cause::Invalid {
                        advice
                    } else {
                        ""
                    }
                );
            }
        }
    }

    async fn attach_policy(&self) -> Result<()> {
        let (aws, mut waiting) = (
            &self.site.aws,
            self.waiting("EKS to find the entry", ATTACH_PATIENCE),
        );
        loop {
            let Err(failure) = aws.attach_admin_policy(&self.principal).await else {
                return Ok(());
            };
            // It may have been there all along, or only the answer was lost.
            if aws.policies(&self.principal).await.is_ok_and(|policies| {
                policies
                    .iter()
                    .flatten()
                    .any(|policy| policy.gives(ADMIN_POLICY) == Some(true))
            }) {
                return Ok(());
            }
            if failure.cause != Cause::NotFound || !waiting.paused().await {
                let advice = ". That right is on the access entry's ARN, not on the cluster's";
                bail!(
                    "{failure}{}",
                    if failure.cause == Cause::NotPermitted {
                        advice
                    } else {
                        ""
                    }
                );
            }
        }
    }

    /// An empty entry grants nothing, and hides whatever the map would grant.
    async fn take_back_entry(&mut self, error: anyhow::Error) -> anyhow::Error {
        let aws = &self.site.aws;
        let has_groups = self
            .as_found()
            .entry()
            .is_some_and(|entry| entry.groups.iter().flatten().next().is_some());
        if has_groups
            || aws
                .policies(&self.principal)
                .await
                .is_ok_and(|policies| policies.is_some_and(|all| !all.is_empty()))
        {
            return error;
        }
        match aws.delete_entry(&self.principal).await {
            Ok(()) => {
                self.report.withdraw = None;
                anyhow!("{error}. The empty entry was taken back")
            }
            Err(failure) => anyhow!(
                "{error}. The empty entry is still there, and hides that principal's entry in aws-auth, so have it deleted: {failure}"
            ),
        }
    }

    pub async fn prove(&self) -> Result<()> {
        let mut waiting = self.waiting("the cluster to let you in", LOGIN_PATIENCE);
        loop {
            let why = match probe::access(self.site, &self.caller, self.facts.mode()).await {
                Ok(Standing::Suffices) => return Ok(()),
                Ok(Standing::Unauthorized) => {
                    "does not know you. If the role was recreated, delete its access entry"
                        .to_owned()
                }
                Ok(Standing::Forbidden { .. }) => "does not give you an admin's rights".to_owned(),
                Err(error) => format!("cannot be reached: {}", crate::kube_api::causes(&error)),
            };
            ensure!(
                waiting.paused().await,
                "the access entry is in place, but the cluster still {why}. {RUN_AGAIN}"
            );
        }
    }
}
