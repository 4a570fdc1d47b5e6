//! Once the caller is in: the open losses first, then any node role that EKS shows to be missing.

use anyhow::Result;

use super::Rescue;
use crate::access::{AUTO_NODE_POLICY, Facts, NodeKind, Principal};
use crate::commands::cluster::Connection;
use crate::commands::restore::entries;
use crate::commands::restore::entries::EntryPlan;
use crate::commands::restore::planning;
use crate::commands::restore::planning::{Plan, Request};
use crate::kube_api::causes;
use crate::rules::Settings;
use crate::sources::aws::Aws;
use crate::sources::aws::commands::EntryFields;

/// Each is planned only once the one before it has been written.
#[derive(Clone, Copy)]
pub enum Repairs {
    OpenLosses { all: bool },
    NodeRoles,
}

impl Rescue<'_> {
    /// With a fresh token.
    pub async fn connect(&self) -> Result<Connection> {
        self.site.connect_as(&self.caller).await
    }

    /// `None`, perhaps with a note, where there is nothing to offer.
    pub async fn plan_repair(
        &mut self,
        repairs: Repairs,
        settings: Settings,
    ) -> Result<Option<Plan>> {
        let connection = self.connect().await?;
        match repairs {
            Repairs::OpenLosses { .. } if !self.facts.map_may_count() => {
                self.report.notes.push(
                    "the mode is API, so aws-auth no longer counts and was not restored".to_owned(),
                );
                Ok(None)
            }
            Repairs::OpenLosses { all } => {
                let plan = planning::plan(
                    &connection,
                    connection.state(settings).await,
                    if all { &Request::All } else { &Request::Latest },
                )
                .await;
                Ok(plan
                    .inspect_err(|error| {
                        self.report
                            .notes
                            .push(format!("nothing was restored: {}", causes(error)))
                    })
                    .ok())
            }
            Repairs::NodeRoles => self.plan_node_roles(&connection, settings).await,
        }
    }

    /// `None`, perhaps with a note, unless `watch` has stored entries that are lost now.
    pub async fn plan_entries(
        &mut self,
        all: bool,
        settings: Settings,
    ) -> Result<Option<EntryPlan>> {
        let (connection, aws) = (self.connect().await?, &self.site.aws);
        if connection.watching().await.ok().flatten().is_none() {
            return Ok(None);
        }
        let planned = async {
            let state = entries::whole_state(&connection, aws, settings).await?;
            entries::plan(
                &connection,
                &aws.place,
                &state,
                if all { &Request::All } else { &Request::Latest },
            )
            .await
        };
        let plan = planned.await.inspect_err(|error| {
            self.report
                .notes
                .push(format!("no access entry was restored: {}", causes(error)))
        });
        let (idle, plan) = match plan.ok() {
            Some(plan) if plan.repairs.is_empty() => (plan.report.notes, None),
            plan => (Vec::new(), plan),
        };
        self.report.notes.extend(idle);
        Ok(plan)
    }

    pub fn aws(&self) -> &Aws {
        &self.site.aws
    }

    async fn plan_node_roles(
        &mut self,
        connection: &Connection,
        settings: Settings,
    ) -> Result<Option<Plan>> {
        let aws = &self.site.aws;
        let eks = aws.eks_facts_of(aws.cluster_now().await?, None).await?;
        let facts = Facts {
            map: connection.map().await?,
            eks,
            ..Facts::default()
        };
        let unmet = self.policy.on(&facts).everyone().filter(|role| {
            role.is_used
                && role
                    .nodes
                    .iter()
                    .any(|(_, gets_in)| *gets_in == Some(false))
        });
        let (with_entry, without): (Vec<_>, Vec<_>) =
            unmet.partition(|role| role.entry().is_some());
        let note = |role: &Principal| {
            format!(
                "the node role {} has an access entry, and needs one of type {}; see aws-auth-guard doctor",
                role.iam_arn(),
                role.node_kind()
            )
        };
        self.report.notes.extend(with_entry.iter().map(note));

        let in_map = |role: &Principal| {
            Some(
                role.node_kind()
                    .preset()
                    .filter(|_| facts.map_may_count())?
                    .entry(role.iam_arn().as_mapped().as_str()),
            )
        };
        let plan = match without.iter().filter_map(in_map).collect::<Vec<_>>() {
            entries if entries.is_empty() => None,
            entries => Some(
                planning::plan(
                    connection,
                    connection.state(settings).await,
                    &Request::Add(entries),
                )
                .await?,
            ),
        };
        let is_written = plan.as_ref().is_some_and(|plan| plan.write.is_some());
        self.report.notes.extend(without.iter().filter(|role| !is_written || in_map(role).is_none()).map(|role| {
let (arn, kind, entry_type) = (role.iam_arn(), role.node_kind(), role.node_kind().entry_type());
let create = aws.place.create_entry(&arn, &EntryFields { entry_type: Some(entry_type.name()), ..EntryFields::default() });
let attach = (kind == NodeKind::AutoMode).then(|| format!(" && {}", aws.place.attach_policy(&arn, AUTO_NODE_POLICY, &[])));
format!("the node role {arn} has no way in, and making its entry takes iam:PassRole. To give it one: {create}{}", attach.unwrap_or_default())
}));
        Ok(plan)
    }
}
