//! Gets someone who is locked out back in, with nothing but AWS credentials.

mod grant;
mod probe;
mod repair;
mod waiting;

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

pub use repair::Repairs;

use super::restore;
use super::site::Site;
use crate::access::{AuthMode, Facts, IamArn};
use crate::aws_auth::node::NODES;
use crate::kube_api::causes;
use crate::repair::rescue::{RescueStep, Withdrawal, username};
use crate::sources::aws::commands::EntryFields;
use crate::sources::aws::{Caller, Place};
use probe::Access;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// The caller can write the map, which a real request has shown.
    Rescued,
    /// Another principal has its entry, which the caller cannot try.
    Granted,
    DryRun,
    Declined,
    Refused,
    Failed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub result: Ending,
    pub cluster: String,
    pub principal: String,
    pub steps: Vec<PlannedStep>,
    /// Of the open losses, and then of the node roles that still lack a way in.
    pub repairs: Vec<restore::Report>,
    pub notes: Vec<String>,
    /// The command that takes the access back.
    pub withdraw: Option<String>,
    pub message: String,
}

#[derive(Serialize)]
pub struct PlannedStep {
    #[serde(skip)]
    step: RescueStep,
    pub description: String,
    pub command: String,
    pub done: bool,
}

pub struct Rescue<'a> {
    site: &'a Site,
    caller: Caller,
    principal: IamArn,
    /// For EKS to turn access entries on.
    patience: Duration,
    /// EKS's side, as far as it bears on the principal.
    facts: Facts,
    pub report: Report,
    pub is_in_already: bool,
}

impl<'a> Rescue<'a> {
    /// Writes nothing. The report ends as `DryRun` or `Refused`.
    pub async fn plan(site: &'a Site, named: Option<IamArn>, patience: Duration, is_dry_run: bool) -> Result<Self> {
        let (aws, mut notes) = (&site.aws, Vec::new());
        let (caller, cluster) = (aws.caller().await?, aws.cluster_now().await?);
        let named = named.unwrap_or_else(|| caller.arn.clone());
        let iam = aws.iam_facts([named.clone()]).await;
        let mut principal =
            iam.seen().and_then(|iam| iam.identities.get(&named.key())).map(|identity| identity.arn.clone());
        if principal.is_none() {
            let with_entries = aws.principals_with_entries(&cluster).await.unwrap_or_default();
            principal = with_entries.into_iter().find(|arn| arn.key() == named.key());
        }
        let is_path_a_guess = principal.is_none() && named.is_role() && named.path() == "/";
        let principal = principal.unwrap_or(named);
        let facts = Facts { eks: aws.eks_facts_of(cluster, Some(&principal)).await, iam, ..Facts::default() };

        let access = if principal.key() == caller.arn.key() { Some(probe::access(site, &caller).await) } else { None };
        let is_in_already = matches!(access, Some(Ok(Access::Writes)));
        let steps = match access {
            _ if is_in_already => Ok(Vec::new()),
            Some(Ok(Access::Forbidden { groups })) if groups.iter().any(|group| group == NODES) => Err(format!(
                "{principal} is a role of nodes, and an admin's entry would lock those out. Run this as another role"
            )),
            // An irreversible step is not worth taking where it can neither be proved nor used.
            Some(Err(error)) if !is_dry_run => bail!(
                "cannot reach the cluster, so nothing was changed: {}. If its endpoint is private, run this from inside its \
                 network. --dry-run prints the aws commands",
                causes(&error)
            ),
            _ => {
                notes.extend(
                    access
                        .and_then(Result::err)
                        .map(|error| format!("the cluster cannot be reached from here: {}", causes(&error))),
                );
                facts.rescue_steps(&principal)
            }
        };
        if is_path_a_guess && steps.as_ref().is_ok_and(|steps| steps.contains(&RescueStep::CreateEntry)) {
            notes.push("IAM did not give the role's path. If it has one, pass the whole ARN as --principal".to_owned());
        }
        let has_own_entry = facts.access_entry(&principal.key()).is_some_and(|entry| entry.is_rescues());
        let withdrawal = has_own_entry.then_some(Withdrawal::DeleteEntry);
        let (result, message) = match &steps {
            Ok(_) => (Ending::DryRun, "Dry run: nothing was changed.".to_owned()),
            Err(why) => (Ending::Refused, format!("Refused, and nothing was changed: {why}.")),
        };
        let report = Report {
            result,
            cluster: aws.place.arn.clone(),
            principal: principal.as_str().to_owned(),
            steps: steps
                .unwrap_or_default()
                .into_iter()
                .map(|step| PlannedStep::new(step, &aws.place, &principal))
                .collect(),
            repairs: Vec::new(),
            notes,
            withdraw: withdrawal.map(|withdrawal| withdrawal_command(&withdrawal, &aws.place, &principal)),
            message,
        };
        Ok(Self { site, caller, principal, patience, facts, report, is_in_already })
    }

    pub fn is_for_caller(&self) -> bool {
        self.principal.key() == self.caller.arn.key()
    }

    /// What would take back the access, once the steps are done.
    pub fn withdrawal(&self) -> Option<String> {
        let withdrawal = self.facts.rescue_withdrawal(&self.principal)?;
        Some(withdrawal_command(&withdrawal, &self.site.aws.place, &self.principal))
    }

    pub fn end(&mut self, result: Ending, message: impl Into<String>) {
        (self.report.result, self.report.message) = (result, message.into());
    }
}

impl PlannedStep {
    fn new(step: RescueStep, place: &Place, principal: &IamArn) -> Self {
        let (description, command) = match step {
            RescueStep::TurnOnEntries => (
                "Turn access entries on beside aws-auth, which keeps working. This CANNOT BE UNDONE, and takes minutes"
                    .to_owned(),
                place.change_mode_and_wait(AuthMode::Both),
            ),
            RescueStep::CreateEntry => (
                format!(
                    "Create an access entry for {principal}. It hides that principal's entry in aws-auth, if there is one"
                ),
                place.create_entry(
                    principal,
                    &EntryFields { username: Some(&username(principal)), ..EntryFields::default() },
                ),
            ),
            RescueStep::AttachPolicy => (
                "Attach AmazonEKSClusterAdminPolicy to that principal's access entry".to_owned(),
                place.attach_admin_policy(principal, &[]),
            ),
        };
        Self { step, description, command, done: false }
    }
}

fn withdrawal_command(withdrawal: &Withdrawal, place: &Place, principal: &IamArn) -> String {
    match withdrawal {
        Withdrawal::DeleteEntry => place.delete_entry(principal),
        Withdrawal::DetachPolicy => place.detach_admin_policy(principal),
        Withdrawal::NarrowPolicy(namespaces) => place.attach_admin_policy(principal, namespaces),
    }
}
