//! Fills in each cluster's facts before and after a Terraform or OpenTofu plan.

mod aws;
mod blind_spots;
mod cluster;
mod identities;
mod map_writes;
mod owners;
mod places;
mod rbac;
mod reader;
mod resource;
mod scopes;
mod stream;
mod writer;

use anyhow::Result;
use jiff::Timestamp;

pub use places::ClusterPlace;
pub use reader::{Plan, read};

use resource::{Resource, ResourceKind, Side};

use crate::access::{BeforeAfter, Circumstance, Fact, Facts, IamArn, Proposal};
use crate::aws_auth::arn::mentioned_in;
use identities::Identities;
use scopes::Scope;

/// What is known of one cluster from outside the plan.
pub struct Live<'a> {
    pub facts: &'a Facts,
    /// Where `--aws` read it.
    pub place: Option<ClusterPlace<'a>>,
}

impl Plan {
    /// One for each cluster, and at least one.
    pub fn proposals(&self, live: &Live, now: Timestamp) -> Result<Vec<Proposal>> {
        let identities = self.identities();
        let has_live_facts = live.facts.map.seen().is_some()
            || live.facts.rbac.seen().is_some()
            || live.place.is_some();
        let scopes = scopes::scopes(
            &self.resources,
            self.resources
                .iter()
                .filter_map(writer::Writer::of)
                .collect(),
            has_live_facts,
            live.place,
        )?;
        let mut proposals: Vec<Proposal> = scopes
            .into_iter()
            .map(|scope| self.proposal(scope, &identities, live, now))
            .collect();
        if let [only] = proposals.as_mut_slice() {
            only.cluster = None;
        }
        let partial = proposals.last_mut().filter(|_| !self.is_complete);
        partial.into_iter().for_each(|last| {
            last.circumstances
                .push((String::new(), Circumstance::Partial))
        });
        Ok(proposals)
    }

    fn identities(&self) -> Identities {
        Identities::new(&self.identities, &self.roles_with_path, &self.resources)
    }

    fn proposal(
        &self,
        scope: Scope,
        identities: &Identities,
        live: &Live,
        now: Timestamp,
    ) -> Proposal {
        let live = if scope.is_supplied {
            live.facts.clone()
        } else {
            Facts::default()
        };
        let [rbac_before, rbac_after] = rbac::before_and_after(&live.rbac, &scope.rbac);
        let eks = |side| {
            if scope.in_aws.is_empty() {
                Fact::Unknown
            } else {
                aws::eks(&scope.in_aws, identities, side)
            }
        };
        let [eks_before, eks_after] = match (eks(Side::Before).seen(), eks(Side::After).seen()) {
            (Some(before), Some(after)) => {
                let eks = live
                    .eks
                    .around(&BeforeAfter::new(before.clone(), after.clone()));
                [eks.before, eks.after]
            }
            _ => [live.eks.clone(), live.eks.clone()],
        };
        let (sources, writers): (Vec<_>, Vec<_>) = scope
            .writers
            .into_iter()
            .partition(|writer| writer.resource.is_data_source);
        let map = map_writes::map_before(&live.map, &sources, &writers);
        let before = Facts {
            map,
            rbac: rbac_before,
            eks: eks_before,
            ..live
        };
        let mut after = Facts {
            rbac: rbac_after,
            eks: eks_after,
            iam: before.iam.after(&identities.iam),
            ..before.clone()
        };
        let writes = map_writes::play(&writers, &before, &mut after, now);

        let mut circumstances = owners::rivalries(&writers);
        for writer in &writers {
            let own = blind_spots::of(writer, &writers, &self.drift, &before);
            circumstances.extend(own.map(|own| (writer.resource.address.clone(), own)));
        }
        for managed in scope
            .in_aws
            .iter()
            .filter(|resource| resource.kind == ResourceKind::Cluster && !resource.is_data_source)
        {
            let own = cluster::deletion(managed)
                .into_iter()
                .chain(cluster::idle_tags(managed));
            circumstances.extend(own.map(|own| (managed.address.clone(), own)));
        }
        Proposal {
            tool: crate::access::Tool::Terraform,
            states: BeforeAfter { before, after },
            writes,
            circumstances,
            updates_cluster_first: true,
            cluster: scope.name,
        }
    }

    /// Everyone to whom it gives an access entry, or whom it writes into the map.
    pub fn named_principals(&self) -> Vec<IamArn> {
        let in_eks: Vec<&Resource> = self
            .resources
            .iter()
            .filter(|resource| resource.kind.is_eks())
            .collect();
        let facts = Facts {
            eks: aws::eks(&in_eks, &self.identities(), Side::After),
            ..Facts::default()
        };
        let written = self
            .resources
            .iter()
            .filter_map(writer::Writer::of)
            .flat_map(|writer| {
                let values = writer
                    .resource
                    .values(Side::After)
                    .to_string()
                    .replace('\\', " ");
                mentioned_in(&values).map(IamArn::new).collect::<Vec<_>>()
            });
        facts.named_principals().chain(written).collect()
    }
}
