//! Once the caller is in, offers three repairs: the lost access entries, the losses in the map and
//! in RBAC, and any node role that EKS shows to have no way in.
//!
//! Each is planned only after the one before it has been written, and logs in afresh, since a
//! question may stay unanswered for longer than a token lasts.

use anyhow::Result;

use super::procedure::Procedure;
use crate::access::{AUTO_NODE_POLICY, Facts, NodeKind, Principal};
use crate::aws_auth::edit::NewEntry;
use crate::commands::cluster::Connection;
use crate::commands::restore::RepairFlags;
use crate::commands::restore::entries::{self, EntryPlan};
use crate::commands::restore::planning;
use crate::commands::restore::report::Ending;
use crate::commands::restore::request::Request;
use crate::kube_api::causes;
use crate::sources::aws::Place;
use crate::typed_text::{Text, text};

impl Procedure<'_> {
    pub async fn repair(&mut self, flags: &RepairFlags, request: &Request) -> Result<()> {
        self.restore_entries(flags, request).await?;
        let in_cluster = self.restore_in_cluster(flags, request).await?;
        // After a dry run, the node roles would be judged against a map that is not restored.
        if in_cluster != Some(Ending::DryRun) {
            self.add_node_roles(flags).await?;
        }
        Ok(())
    }

    /// This goes to the endpoint that EKS gives, so it is the same cluster by construction.
    async fn connect(&self) -> Result<Connection> {
        self.site.connect_as(&self.caller).await
    }

    /// What cannot be planned is only a note, so that the map is still restored.
    async fn restore_entries(&mut self, flags: &RepairFlags, request: &Request) -> Result<()> {
        let connection = self.connect().await?;
        if !matches!(connection.watching().await, Ok(Some(_))) {
            return Ok(());
        }
        match self.plan_entries(&connection, flags, request).await {
            Ok(plan) if plan.repairs.is_empty() => self.report.notes.extend(plan.report.notes),
            Ok(plan) => {
                let report = flags.carry_out_in_aws(&self.site.aws, plan).await?;
                self.report.repairs.push(report);
            }
            Err(error) => {
                let why = causes(&error);
                let note = format!("no access entry was restored: {why}");
                self.report.note(note);
            }
        }
        Ok(())
    }

    async fn plan_entries(
        &self,
        connection: &Connection,
        flags: &RepairFlags,
        request: &Request,
    ) -> Result<EntryPlan> {
        let aws = &self.site.aws;
        let state =
            entries::read_state(connection, aws, flags.rules.settings_for_a_repair()?).await?;
        entries::plan(connection, &aws.place, &state, request).await
    }

    /// Gives how that repair ended, if there was one to offer.
    async fn restore_in_cluster(
        &mut self,
        flags: &RepairFlags,
        request: &Request,
    ) -> Result<Option<Ending>> {
        if !self.facts.map_may_count() {
            self.report
                .note("the mode is API, so aws-auth no longer counts and was not restored");
            return Ok(None);
        }
        let connection = self.connect().await?;
        let state = connection.state(flags.rules.settings_for_a_repair()?).await;
        let plan = match planning::plan(&connection, state, request).await {
            Ok(plan) => plan,
            Err(error) => {
                let why = causes(&error);
                self.report.note(format!("nothing was restored: {why}"));
                return Ok(None);
            }
        };
        let report = flags.carry_out(&connection, plan).await?;
        let ending = report.result;
        self.report.repairs.push(report);
        Ok(Some(ending))
    }

    /// This needs no history, since EKS knows the role of each node group and Fargate profile.
    async fn add_node_roles(&mut self, flags: &RepairFlags) -> Result<()> {
        let aws = &self.site.aws;
        let connection = self.connect().await?;
        let facts = Facts {
            eks: aws.eks_facts_of(aws.cluster_now().await?, None).await?,
            map: connection.map().await?,
            ..Facts::default()
        };
        let mut without_entry = Vec::new();
        for role in self.policy.on(&facts).everyone().filter(locks_nodes_out) {
            if role.entry().is_some() {
                self.report.note(wrong_entry_note(&role));
            } else {
                without_entry.push(role);
            }
        }

        let map_entry = |role: &Principal| -> Option<NewEntry> {
            if !facts.map_may_count() {
                return None;
            }
            let preset = role.node_kind().preset()?;
            Some(preset.entry(role.iam_arn().as_mapped().as_str()))
        };
        let additions = Vec::from_iter(without_entry.iter().filter_map(map_entry));
        let mut plan = None;
        if !additions.is_empty() {
            let state = connection.state(flags.rules.settings_for_a_repair()?).await;
            plan = Some(planning::plan(&connection, state, &Request::Add(additions)).await?);
        }
        let can_write_map = plan.as_ref().is_some_and(|plan| plan.write.is_some());
        for role in &without_entry {
            if !can_write_map || map_entry(role).is_none() {
                self.report.note(missing_entry_note(role, &aws.place));
            }
        }
        if let Some(plan) = plan {
            let report = flags.carry_out(&connection, plan).await?;
            self.report.repairs.push(report);
        }
        Ok(())
    }
}

fn locks_nodes_out(role: &Principal) -> bool {
    let mut kinds = role.nodes.iter();
    role.is_used && kinds.any(|(_, gets_in)| *gets_in == Some(false))
}

fn wrong_entry_note(role: &Principal) -> Text {
    let problem = format!(
        "the node role {} has an access entry, and needs one of type {}; see: ",
        role.iam_arn(),
        role.node_kind()
    );
    text![problem, Text::command("aws-auth-guard doctor")]
}

fn missing_entry_note(role: &Principal, place: &Place) -> Text {
    let arn = role.iam_arn();
    let mut command = place.create_entry_of_type(&arn, &role.node_kind().entry_type());
    if role.node_kind() == NodeKind::AutoMode {
        command += " && ";
        command += &place.attach_policy(&arn, AUTO_NODE_POLICY, &[]);
    }
    text![
        format!("the node role {arn} has no way in, and making its entry takes iam:PassRole. "),
        "To give it one: ",
        Text::command(command)
    ]
}
