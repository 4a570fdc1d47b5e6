//! Gets someone who is locked out back in, with nothing but AWS credentials.

mod grant;
mod probe;
mod repair;
mod survey;
mod waiting;

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

pub use repair::Repairs;

use crate::access::{ADMIN_POLICY, AccessEntry, AuthMode, Facts, IamArn, Principal, policy_arn};
use crate::commands::cluster::site::Site;
use crate::commands::restore::report;
use crate::kube_api::causes;
use crate::repair::rescue::{RescuePlan, RescueStep, Withdrawal, username};
use crate::rules::{Policy, Settings};
use crate::sources::aws::commands::EntryFields;
use crate::sources::aws::{AwsCaller, Place};
use crate::text::shell_quoted;
use probe::Standing;
use survey::{identify, look};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// The caller can write the map, which a real request has shown.
    Rescued,
    /// Another principal has its entry, which the caller cannot try.
    Granted,
    /// The same, but the entry was there before and may be that of an earlier role of this name.
    Unconfirmed,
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
    pub repairs: Vec<report::Report>,
    pub notes: Vec<String>,
    /// The command that takes the access back.
    pub withdraw: Option<String>,
    /// What Terraform now needs, if it manages the cluster.
    pub terraform: Vec<String>,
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
    caller: AwsCaller,
    principal: IamArn,
    /// For EKS to turn access entries on.
    patience: Duration,
    /// As far as they bear on the principal, from before any step.
    facts: Facts,
    policy: Policy,
    /// To go with the question.
    pub cautions: Vec<String>,
    /// This run made the entry.
    is_fresh: bool,
    pub report: Report,
    pub is_in_already: bool,
}

impl<'a> Rescue<'a> {
    /// Writes nothing. The report ends as `DryRun` or `Refused`.
    pub async fn plan(
        site: &'a Site,
        named: Option<IamArn>,
        settings: Settings,
        patience: Duration,
        is_dry_run: bool,
    ) -> Result<Self> {
        let (aws, policy, mut notes) = (&site.aws, settings.clone().into_policy(), Vec::new());
        let (caller, cluster) = (aws.caller().await?, aws.cluster_now().await?);
        let (principal, iam, is_path_a_guess) =
            identify(aws, named.unwrap_or_else(|| caller.arn.clone()), &cluster).await?;
        let (mode, is_caller) = (cluster.mode(), principal.key() == caller.arn.key());
        let access = if is_caller {
            Some(probe::access(site, &caller, mode).await)
        } else {
            None
        };
        let is_in_already = matches!(access, Some(Ok(Standing::Suffices)));
        let may_look =
            !is_in_already && !matches!(access, Some(Err(_) | Ok(Standing::Unauthorized)));
        let in_cluster = if may_look {
            look(site, &caller, settings).await
        } else {
            Facts::default()
        };
        let facts = Facts {
            eks: aws.eks_facts_of(cluster, Some(&principal)).await?,
            iam,
            ..in_cluster
        };

        let plan = match access {
            _ if is_in_already => Ok(RescuePlan::default()),
            Some(Ok(Standing::Forbidden { as_entry }))
                if policy
                    .on(&facts)
                    .supposing(&as_entry.as_entry())
                    .is_for_nodes() =>
            {
                Err(format!(
                    "{principal} is a role of nodes, and an admin's entry would lock those out. Run this as another role"
                ))
            }
            // An irreversible step is not worth taking where it can neither be proved nor used.
            Some(Err(error)) if !is_dry_run => bail!(
                "cannot reach the cluster, so nothing was changed: {}. If its endpoint is private, run this from inside its \
                 network. --dry-run prints the aws commands",
                causes(&error)
            ),
            _ => {
                notes.extend(access.and_then(Result::err).map(|error| {
                    format!(
                        "the cluster cannot be reached from here: {}",
                        causes(&error)
                    )
                }));
                policy.on(&facts).rescue(&principal)
            }
        };
        let (result, message) = match &plan {
            Ok(_) => (Ending::DryRun, "Dry run: nothing was changed.".to_owned()),
            Err(why) => (
                Ending::Refused,
                format!("Refused, and nothing was changed: {why}."),
            ),
        };
        let RescuePlan { steps, cautions } = plan.unwrap_or_default();
        if is_path_a_guess && steps.contains(&RescueStep::CreateEntry) {
            notes.push("IAM did not give the role's path. If it has one, pass the whole ARN as --principal".to_owned());
        }
        let has_own_entry = policy
            .on(&facts)
            .resolve(&principal.key())
            .entry()
            .is_some_and(AccessEntry::is_rescues);
        let report = Report {
            result,
            cluster: aws.place.arn.clone(),
            principal: principal.as_str().to_owned(),
            steps: steps
                .into_iter()
                .map(|step| PlannedStep::new(step, &aws.place, &principal))
                .collect(),
            repairs: Vec::new(),
            notes,
            withdraw: has_own_entry.then(|| aws.place.delete_entry(&principal)),
            terraform: Vec::new(),
            message,
        };
        Ok(Self {
            site,
            caller,
            principal,
            patience,
            facts,
            policy,
            cautions,
            is_fresh: false,
            report,
            is_in_already,
        })
    }

    /// From before any step.
    fn as_found(&self) -> Principal<'_> {
        self.policy.on(&self.facts).resolve(&self.principal.key())
    }

    /// Whether the entry is known to be that of today's principal. Another account's can never be checked.
    pub fn is_entry_confirmed(&self) -> bool {
        let (found, is_elsewhere) = (
            self.as_found(),
            self.principal.key().account() != Some(self.site.aws.place.account()),
        );
        self.is_fresh
            || found.gets_in == Some(true)
            || (is_elsewhere
                && found
                    .entry()
                    .is_some_and(|entry| entry.entry_type.is_some()))
    }

    /// Whether the withdrawal may take a policy that was there before.
    pub fn is_withdrawal_a_guess(&self) -> bool {
        !self.is_fresh && self.as_found().has_policy(ADMIN_POLICY).is_none()
    }

    /// Terraform's next apply would try to turn the mode back, and fail on an entry that it does not know.
    pub fn note_what_terraform_needs(&mut self) {
        let (place, report) = (&self.site.aws.place, &mut self.report);
        let has = |wanted| {
            report.steps.iter().any(|planned| {
                planned.step == wanted && (planned.done || report.result == Ending::DryRun)
            })
        };
        let is_own_entry = report.withdraw == Some(place.delete_entry(&self.principal));
        if has(RescueStep::TurnOnEntries) || (is_own_entry && self.facts.map_may_count()) {
            report.terraform.push(format!(
                "authentication_mode must be \"{}\", since the mode cannot go back.",
                AuthMode::Both.name()
            ));
        }
        let (name, arn) = (&place.name, self.principal.as_str());
        let imports = [
            is_own_entry.then(|| ("aws_eks_access_entry", format!("{name}:{arn}"))),
            Some((
                "aws_eks_access_policy_association",
                format!(
                    "{name}#{arn}#{}",
                    policy_arn(place.partition(), ADMIN_POLICY)
                ),
            )),
        ];
        if report.withdraw.is_some() {
            report
                .terraform
                .push("Withdraw this access, or keep it by declaring and importing it:".to_owned());
            report.terraform.extend(
                imports.into_iter().flatten().map(|(kind, id)| {
                    format!("terraform import {kind}.rescue {}", shell_quoted(&id))
                }),
            );
        }
    }

    pub fn is_for_caller(&self) -> bool {
        self.principal.key() == self.caller.arn.key()
    }

    /// What would take back the access, once the steps are done.
    pub fn withdrawal(&self) -> Option<String> {
        let withdrawal = self
            .policy
            .on(&self.facts)
            .rescue_withdrawal(&self.principal)?;
        Some(withdrawal_command(
            &withdrawal,
            &self.site.aws.place,
            &self.principal,
        ))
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
                place.attach_policy(principal, ADMIN_POLICY, &[]),
            ),
        };
        Self {
            step,
            description,
            command,
            done: false,
        }
    }
}

fn withdrawal_command(withdrawal: &Withdrawal, place: &Place, principal: &IamArn) -> String {
    match withdrawal {
        Withdrawal::DeleteEntry => place.delete_entry(principal),
        Withdrawal::DetachPolicy => place.detach_admin_policy(principal),
        Withdrawal::NarrowPolicy(namespaces) => {
            format!(
                "{} && {}",
                place.detach_admin_policy(principal),
                place.attach_policy(principal, ADMIN_POLICY, namespaces)
            )
        }
    }
}
