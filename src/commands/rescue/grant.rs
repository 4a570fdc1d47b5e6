//! Carries out a rescue's steps in AWS, each safe to run again, and proves the access.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::probe::{self, Access};
use super::procedure::Procedure;
use crate::access::{ADMIN_POLICY, Association, AuthMode};
use crate::kube_api::causes;
use crate::repair::rescue::{RescueStep, username};
use crate::sources::aws::commands::EntryFields;
use crate::sources::aws::{Cause, UpdateState, Waiting};

/// IAM needs this long to catch up with a new role, and EKS with a new mode.
const CREATE_PATIENCE: Duration = Duration::from_secs(45);
/// EKS needs this long to find an entry that it has just made.
const ATTACH_PATIENCE: Duration = Duration::from_secs(10);
const LOGIN_PATIENCE: Duration = Duration::from_secs(180);
const RUN_AGAIN: &str = "It is safe to run this again";

impl Procedure<'_> {
    pub async fn grant(&mut self) -> Result<()> {
        let total = self.report.steps.len();
        for index in 0..total {
            let Some(planned) = self.report.steps.get(index) else {
                break;
            };
            let announcement = format!("Step {} of {total}: {}.", index + 1, planned.description);
            (self.site.aws.voice.remark)(&announcement);
            match planned.step {
                RescueStep::TurnOnEntries => self.turn_on_entries().await?,
                RescueStep::CreateEntry => self.create_entry().await?,
                RescueStep::AttachPolicy => self.attach_policy_or_take_entry_back().await?,
            }
            if let Some(planned) = self.report.steps.get_mut(index) {
                planned.done = true;
            }
        }
        Ok(())
    }

    fn waiting(&self, what: &'static str, at_most: Duration) -> Waiting {
        Waiting::new(what, self.patience.min(at_most), self.site.aws.voice)
    }

    /// If an update is under way already, as after a run that was cut off, this waits for that one.
    async fn turn_on_entries(&self) -> Result<()> {
        let aws = &self.site.aws;
        let are_entries_on = async || {
            let cluster = aws.cluster_now().await;
            cluster.is_ok_and(|cluster| cluster.mode() > Some(AuthMode::ConfigMap))
        };
        let mut waiting = self.waiting("EKS to turn access entries on", Duration::MAX);
        let mut update_id: Option<String> = None;
        loop {
            match &update_id {
                None if are_entries_on().await => return Ok(()),
                None => match aws.turn_on_entries().await {
                    Ok(id) => update_id = Some(id),
                    Err(failure) if failure.is_another_update_under_way() => {}
                    Err(_) if are_entries_on().await => return Ok(()),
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
                    Err(_) if are_entries_on().await => return Ok(()),
                    Ok(UpdateState::InProgress) | Err(_) => {}
                },
            }
            ensure!(
                !waiting.is_over(),
                "EKS has not turned access entries on yet. {RUN_AGAIN}"
            );
            waiting.pause().await;
        }
    }

    async fn create_entry(&mut self) -> Result<()> {
        let aws = &self.site.aws;
        let username = username(&self.principal);
        let fields = EntryFields {
            username: Some(&username),
            ..EntryFields::default()
        };
        let is_in_iam = self.facts.iam.has(&self.principal.key()) == Some(true);
        let mut waiting = self.waiting("EKS to accept the entry", CREATE_PATIENCE);
        loop {
            let Err(failure) = aws.create_entry(&self.principal, &fields).await else {
                self.has_created_entry = true;
                return Ok(());
            };
            // EKS makes some entries itself as they are turned on, such as the creator's. The
            // rescue then goes on with that entry, if it would have done so from the start.
            if failure.cause == Cause::Conflict {
                let cluster = aws.cluster_now().await?;
                self.facts.eks = aws.eks_facts_of(cluster, Some(&self.principal)).await?;
                if self.as_found().entry().is_some() {
                    let plan = self.policy.on(&self.facts).rescue(&self.principal);
                    return plan.map(drop).map_err(|why| anyhow!(why));
                }
            }
            let is_about_principal = failure.cause == Cause::Invalid
                && failure.said.to_lowercase().contains("principal");
            if is_about_principal && (!is_in_iam || waiting.is_over()) {
                bail!("{failure}. If the role has a path, pass its whole ARN as --principal");
            }
            if !matches!(failure.cause, Cause::Conflict | Cause::Invalid) || waiting.is_over() {
                bail!(failure);
            }
            waiting.pause().await;
        }
    }

    async fn attach_policy_or_take_entry_back(&mut self) -> Result<()> {
        let attached = self.attach_policy().await;
        if !self.has_created_entry && !self.found_entry_of_a_rescue() {
            attached?;
            self.report.withdraw = self.withdrawal();
            return Ok(());
        }
        self.report.withdraw = Some(self.site.aws.place.delete_entry(&self.principal));
        match attached {
            Ok(()) => Ok(()),
            Err(error) => Err(self.take_entry_back_if_empty(error).await),
        }
    }

    async fn attach_policy(&self) -> Result<()> {
        let mut waiting = self.waiting("EKS to find the entry", ATTACH_PATIENCE);
        loop {
            let Err(failure) = self.site.aws.attach_admin_policy(&self.principal).await else {
                return Ok(());
            };
            // The policy may have been there all along, or only the answer was lost.
            let is_admin_policy = |policy: &Association| policy.gives(ADMIN_POLICY) == Some(true);
            if self.readable_policies().await.iter().any(is_admin_policy) {
                return Ok(());
            }
            match failure.cause {
                Cause::NotFound if !waiting.is_over() => waiting.pause().await,
                Cause::NotPermitted => {
                    bail!(
                        "{failure}. That right is on the access entry's ARN, not on the cluster's"
                    )
                }
                _ => bail!(failure),
            }
        }
    }

    async fn readable_policies(&self) -> Vec<Association> {
        let policies = self.site.aws.policies(&self.principal).await;
        policies.ok().flatten().unwrap_or_default()
    }

    /// An empty entry grants nothing, and hides whatever the map would grant. This adds to `error`
    /// what became of the entry.
    async fn take_entry_back_if_empty(&mut self, error: anyhow::Error) -> anyhow::Error {
        let entry = self.as_found().entry();
        let groups = entry.and_then(|entry| entry.groups.as_deref());
        if !groups.unwrap_or_default().is_empty() || !self.readable_policies().await.is_empty() {
            return error;
        }
        match self.site.aws.delete_entry(&self.principal).await {
            Ok(()) => {
                self.report.withdraw = None;
                anyhow!("{error}. The empty entry was taken back")
            }
            Err(failure) => anyhow!(
                "{error}. The empty entry is still there, and hides that principal's entry in \
                 aws-auth, so have it deleted: {failure}"
            ),
        }
    }

    pub async fn wait_until_let_in(&self) -> Result<()> {
        let mut waiting = self.waiting("the cluster to let you in", LOGIN_PATIENCE);
        loop {
            let why = match probe::access(self.site, &self.caller, self.facts.mode()).await {
                Ok(Access::Sufficient) => return Ok(()),
                Ok(Access::Unauthorized) => {
                    "does not know you. If the role was recreated, delete its access entry"
                        .to_owned()
                }
                Ok(Access::Forbidden { .. }) => "does not give you an admin's rights".to_owned(),
                Err(error) => format!("cannot be reached: {}", causes(&error)),
            };
            ensure!(
                !waiting.is_over(),
                "the access entry is in place, but the cluster still {why}. {RUN_AGAIN}"
            );
            waiting.pause().await;
        }
    }
}
