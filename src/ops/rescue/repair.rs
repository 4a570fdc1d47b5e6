//! Once the caller is in: the open losses first, then any node role that EKS shows to be missing.

use anyhow::Result;

use super::Rescue;
use crate::access::Facts;
use crate::kube_api::causes;
use crate::ops::connection::Connection;
use crate::ops::restore::{self, Plan, Request};
use crate::rules::Settings;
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
    pub async fn plan_repair(&mut self, repairs: Repairs, settings: Settings) -> Result<Option<Plan>> {
        let connection = self.connect().await?;
        match repairs {
            Repairs::OpenLosses { .. } if !self.facts.map_may_count() => {
                self.report.notes.push("the mode is API, so aws-auth no longer counts and was not restored".to_owned());
                Ok(None)
            }
            Repairs::OpenLosses { all } => {
                let plan =
                    restore::plan(&connection, settings, if all { &Request::All } else { &Request::Latest }).await;
                Ok(plan
                    .inspect_err(|error| self.report.notes.push(format!("nothing was restored: {}", causes(error))))
                    .ok())
            }
            Repairs::NodeRoles => self.plan_node_roles(&connection, settings).await,
        }
    }

    async fn plan_node_roles(&mut self, connection: &Connection, settings: Settings) -> Result<Option<Plan>> {
        let aws = &self.site.aws;
        let eks = aws.eks_facts_of(aws.cluster_now().await?, None).await;
        let facts = Facts { map: connection.map().await?, eks, ..Facts::default() };
        let mut needs = facts.managed_needs();
        needs.retain(|key, need| match facts.access_entry(key).and_then(|entry| entry.entry_type.as_ref()) {
            Some(entry_type) if entry_type.serves_nodes_of(&need.entry_type) => false,
            Some(entry_type) => {
                self.report.notes.push(format!(
                    "the node role {} has an access entry of type {entry_type}; see aws-auth-guard doctor",
                    need.role
                ));
                false
            }
            None => !(facts.map_may_count() && facts.map_serves(key, &need.entry_type)),
        });
        let entries = needs.values().map(|need| need.standing().entry(need.role.as_mapped().as_str()));
        let plan = match entries.collect::<Vec<_>>() {
            entries if entries.is_empty() || !facts.map_may_count() => None,
            entries => Some(restore::plan(connection, settings, &Request::Add(entries)).await?),
        };
        if plan.as_ref().is_none_or(|plan| plan.write.is_none()) {
            self.report.notes.extend(needs.values().map(|need| {
                let fields = EntryFields { entry_type: Some(need.entry_type.name()), ..EntryFields::default() };
                format!(
                    "the node role {} has no way in. To give it one: {}",
                    need.role,
                    aws.place.create_entry(&need.role, &fields)
                )
            }));
        }
        Ok(plan)
    }
}
