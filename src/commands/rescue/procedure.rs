//! Plans a rescue, and keeps what its steps share.

use std::time::Duration;

use anyhow::{Result, bail};

use super::Rescue;
use super::probe::{self, Access};
use super::report::{Ending, PlannedStep, Report};
use super::survey::{self, Identified};
use crate::access::{ADMIN_POLICY, AccessEntry, AuthMode, Facts, IamArn, Principal, policy_arn};
use crate::aws_auth::edit::NewEntry;
use crate::commands::cluster::site::Site;
use crate::kube_api::causes;
use crate::repair::rescue::{RescuePlan, RescueStep, Withdrawal};
use crate::rules::{Policy, Settings, restored_though_unlisted};
use crate::sources::aws::AwsCaller;
use crate::text::shell_quoted;
use crate::typed_text::{Text, Tone, text};

pub struct Procedure<'a> {
    pub site: &'a Site,
    pub caller: AwsCaller,
    /// The one who is to be made an admin.
    pub principal: IamArn,
    /// The longest wait for any one step.
    pub patience: Duration,
    /// What bears on the principal, as it was before any step.
    pub facts: Facts,
    pub policy: Policy,
    /// What the steps may cost others. These are shown with the question.
    pub cautions: Vec<String>,
    pub has_created_entry: bool,
    pub is_in_already: bool,
    pub report: Report,
}

impl<'a> Procedure<'a> {
    /// Writes nothing. The report ends as `DryRun` or `Refused`.
    pub async fn plan(site: &'a Site, flags: &Rescue) -> Result<Self> {
        let aws = &site.aws;
        let settings = flags.repair.rules.settings_for_a_repair()?;
        let caller = aws.caller().await?;
        let cluster = aws.cluster_now().await?;
        let named = flags.principal.as_ref().unwrap_or(&caller.arn);
        let Identified {
            principal,
            iam,
            is_path_a_guess,
        } = survey::identify(aws, named.clone(), &cluster).await?;

        // Only the caller's access can be tried.
        let access = if principal.key() == caller.arn.key() {
            Some(probe::access(site, &caller, cluster.mode()).await)
        } else {
            None
        };
        let in_cluster = match access {
            None | Some(Ok(Access::Forbidden { .. })) => {
                survey::read_cluster(site, &caller, settings.clone()).await
            }
            Some(_) => Facts::default(),
        };
        let facts = Facts {
            eks: aws.eks_facts_of(cluster, Some(&principal)).await?,
            iam,
            ..in_cluster
        };

        let mut procedure = Self {
            report: Report {
                result: Ending::DryRun,
                cluster: aws.place.arn.clone(),
                principal: principal.as_str().to_owned(),
                steps: Vec::new(),
                repairs: Vec::new(),
                notes: Vec::new(),
                withdraw: None,
                terraform: Vec::new(),
                message: "Dry run: nothing was changed.".into(),
            },
            site,
            caller,
            principal,
            patience: flags.wait.unsigned_abs(),
            facts,
            policy: settings.into_policy(),
            cautions: Vec::new(),
            has_created_entry: false,
            is_in_already: matches!(access, Some(Ok(Access::Sufficient))),
        };
        if procedure.found_entry_of_a_rescue() {
            procedure.report.withdraw = Some(aws.place.delete_entry(&procedure.principal));
        }
        match access {
            Some(Ok(Access::Sufficient)) => {}
            Some(Ok(Access::Forbidden { as_entry })) if procedure.is_a_node(&as_entry) => {
                procedure.refuse(&format!(
                    "{} is a role of nodes, and an admin's entry would lock those out. Run this as \
                     another role",
                    procedure.principal
                ));
            }
            // An irreversible step is not worth taking where it can neither be proved nor used.
            Some(Err(error)) if !flags.repair.dry_run => bail!(
                "cannot reach the cluster, so nothing was changed: {}. If its endpoint is private, \
                 run this from inside its network. --dry-run prints the aws commands",
                causes(&error)
            ),
            Some(Err(error)) => {
                let why = causes(&error);
                let note = format!("the cluster cannot be reached from here: {why}");
                procedure.report.note(note);
                procedure.plan_steps();
            }
            _ => procedure.plan_steps(),
        }
        if is_path_a_guess && procedure.planned(RescueStep::CreateEntry).is_some() {
            procedure.report.note(
                "IAM did not give the role's path. If it has one, pass the whole ARN as --principal",
            );
        }
        Ok(procedure)
    }

    fn plan_steps(&mut self) {
        match self.policy.on(&self.facts).rescue(&self.principal) {
            Ok(RescuePlan { steps, cautions }) => {
                self.cautions = cautions;
                for step in steps {
                    let planned = PlannedStep::new(step, &self.site.aws.place, &self.principal);
                    self.report.steps.push(planned);
                }
            }
            Err(why) => self.refuse(&why),
        }
    }

    fn refuse(&mut self, why: &str) {
        let refused = Text::label(Tone::Bad, "Refused");
        let message = text![refused, format!(", and nothing was changed: {why}.")];
        self.report.end(Ending::Refused, message);
    }

    fn is_a_node(&self, names: &NewEntry) -> bool {
        let state = self.policy.on(&self.facts);
        state.supposing(&names.as_entry()).is_for_nodes()
    }

    pub fn planned(&self, step: RescueStep) -> Option<&PlannedStep> {
        let mut steps = self.report.steps.iter();
        steps.find(|planned| planned.step == step)
    }

    /// The principal's access before any step.
    pub fn as_found(&self) -> Principal<'_> {
        self.policy.on(&self.facts).resolve(&self.principal.key())
    }

    /// Whether an earlier rescue made the principal's entry.
    pub fn found_entry_of_a_rescue(&self) -> bool {
        self.as_found()
            .entry()
            .is_some_and(AccessEntry::is_made_by_rescue)
    }

    pub fn is_for_caller(&self) -> bool {
        self.principal.key() == self.caller.arn.key()
    }

    /// The command that takes the access back once the steps are done.
    pub fn withdrawal(&self) -> Option<String> {
        let place = &self.site.aws.place;
        let principal = &self.principal;
        let state = self.policy.on(&self.facts);
        Some(match state.rescue_withdrawal(principal)? {
            Withdrawal::DeleteEntry => place.delete_entry(principal),
            Withdrawal::DetachPolicy => place.detach_admin_policy(principal),
            // Associating a policy again replaces its scope.
            Withdrawal::NarrowPolicy(namespaces) => {
                place.attach_policy(principal, ADMIN_POLICY, &namespaces)
            }
        })
    }

    /// Whether the withdrawal may take a policy that was there before.
    pub fn is_withdrawal_a_guess(&self) -> bool {
        !self.has_created_entry && self.as_found().has_policy(ADMIN_POLICY).is_none()
    }

    pub fn end_as_dry_run(&mut self) {
        self.report.withdraw = self.withdrawal();
        for caution in self.cautions.drain(..) {
            self.report.note(caution);
        }
        self.report
            .note("what it would restore can be shown only once you are in");
    }

    pub fn end_for_another_principal(&mut self) {
        let next = text![" As it, run: ", Text::command("aws-auth-guard rescue")];
        if self.is_entry_confirmed() {
            let done = "That principal has its admin entry, which only it can try.";
            self.report.end(Ending::Granted, text![done, next]);
        } else {
            let done = "The policy is on that principal's entry, which could not be checked and \
                        may be an earlier role's.";
            self.report.end(Ending::Unconfirmed, text![done, next]);
        }
    }

    /// Whether the entry is known to belong to today's principal, and not to an earlier namesake.
    /// IAM cannot see into another account, so there it is enough that the entry could be read.
    fn is_entry_confirmed(&self) -> bool {
        let found = self.as_found();
        let is_elsewhere = self.principal.key().account() != Some(self.site.aws.place.account());
        let was_read = found
            .entry()
            .is_some_and(|entry| entry.entry_type.is_some());
        self.has_created_entry || found.gets_in == Some(true) || (is_elsewhere && was_read)
    }

    /// The installed guard's list can be read only once the caller is in.
    pub async fn note_if_unlisted(&mut self, settings: Settings) {
        if self.report.withdraw.is_none() {
            return;
        }
        let has_been_granted = matches!(
            self.report.result,
            Ending::Rescued | Ending::Granted | Ending::Unconfirmed
        );
        if has_been_granted && let Ok(connection) = self.site.connect_as(&self.caller).await {
            self.policy = connection.policy(settings).await;
        }
        if !self.policy.allowed_admins.allows(&self.as_found()) {
            let note = restored_though_unlisted(self.principal.as_str());
            self.report.note(note);
        }
    }

    /// Terraform's next apply would try to turn the mode back, and would fail on an entry that it
    /// does not know.
    pub fn note_what_terraform_needs(&mut self) {
        let place = &self.site.aws.place;
        let turns_entries_on = self
            .planned(RescueStep::TurnOnEntries)
            .is_some_and(|step| step.done || self.report.result == Ending::DryRun);
        let is_entry_of_a_rescue =
            self.report.withdraw == Some(place.delete_entry(&self.principal));

        let lines = &mut self.report.terraform;
        if turns_entries_on || (is_entry_of_a_rescue && self.facts.map_may_count()) {
            let mode = AuthMode::Both.name();
            lines.push(text![format!(
                "authentication_mode must be \"{mode}\", since the mode cannot go back."
            )]);
        }
        if self.report.withdraw.is_none() {
            return;
        }
        let import = |kind: &str, id: String| {
            let id = shell_quoted(&id);
            Text::command(format!("terraform import {kind}.rescue {id}"))
        };
        let cluster = &place.name;
        let arn = self.principal.as_str();
        let policy = policy_arn(place.partition(), ADMIN_POLICY);
        lines.push("Withdraw this access, or keep it by declaring and importing it:".into());
        if is_entry_of_a_rescue {
            lines.push(import("aws_eks_access_entry", format!("{cluster}:{arn}")));
        }
        lines.push(import(
            "aws_eks_access_policy_association",
            format!("{cluster}#{arn}#{policy}"),
        ));
    }
}
