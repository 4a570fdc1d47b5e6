//! Fills in each cluster's facts before and after a Terraform or OpenTofu plan.
//!
//! `reader` streams the plan and keeps what bears on access. `scopes` sorts that by cluster. For
//! each cluster, `eks`, `rbac`, `identities` and `map_writes` then fill in one kind of fact each.

mod blind_spots;
mod change;
mod cluster;
mod configuration;
mod eks;
mod expressions;
mod helm;
mod identities;
mod instance;
mod kind;
mod map_writes;
mod owners;
mod permission_sets;
mod places;
mod principals;
mod rbac;
mod reader;
mod resource;
mod role_uses;
mod scopes;
mod shape;
mod stream;
#[cfg(test)]
mod tests;
mod unknown_principals;
mod writer;

use anyhow::Result;
use jiff::Timestamp;

pub use places::ClusterPlace;
pub use reader::{Plan, read};

use crate::access::{BeforeAfter, Circumstance, Fact, Facts, IamArn, Proposal, Tool};
use crate::aws_auth::arn::mentioned_in;
use identities::Identities;
use resource::{Resource, Side};
use scopes::Scope;
use writer::Writer;

/// What is known of one cluster from outside the plan.
pub struct Live<'a> {
    pub facts: &'a Facts,
    /// Which cluster that is, where `--aws` or the kubeconfig shows it.
    pub place: Option<ClusterPlace<'a>>,
}

impl Plan {
    /// Gives one proposal for each cluster, and at least one.
    pub fn proposals(&self, live: &Live, now: Timestamp) -> Result<Vec<Proposal>> {
        let identities = Identities::new(&self.principals, &self.resources);
        let has_live_facts = live.facts.map.seen().is_some()
            || live.facts.rbac.seen().is_some()
            || live.place.is_some();
        let mut proposals = Vec::new();
        for scope in scopes::scopes(&self.resources, has_live_facts, live.place)? {
            let known = if scope.is_supplied {
                live.facts.clone()
            } else {
                Facts::default()
            };
            proposals.push(self.proposal(scope, &identities, known, now));
        }
        if let [only] = proposals.as_mut_slice() {
            only.cluster = None;
        }
        self.add_what_names_no_cluster(&mut proposals);
        Ok(proposals)
    }

    /// Lists everyone whom the plan gives an access entry, or writes into the map.
    pub fn named_principals(&self) -> Vec<IamArn> {
        let identities = Identities::new(&self.principals, &self.resources);
        let in_eks: Vec<&Resource> = self
            .resources
            .iter()
            .filter(|resource| resource.kind.is_eks())
            .collect();
        let facts = Facts {
            eks: Fact::partial(eks::share(&in_eks, &identities).eks.after),
            ..Facts::default()
        };
        let mut named: Vec<IamArn> = facts
            .named_principals()
            .filter(|arn| !arn.has_placeholder())
            .collect();
        for writer in self.resources.iter().filter_map(Writer::of) {
            // In JSON, a line of the map ends in an escape, which is no part of an ARN.
            let json = writer.resource.values(Side::After).to_string();
            named.extend(mentioned_in(&json.replace('\\', " ")).map(IamArn::new));
        }
        named
    }

    fn proposal(
        &self,
        scope: Scope,
        identities: &Identities,
        live: Facts,
        now: Timestamp,
    ) -> Proposal {
        let share = eks::share(&scope.in_aws, identities);
        let eks = if scope.in_aws.is_empty() {
            BeforeAfter::new(live.eks.clone(), live.eks.clone())
        } else {
            live.eks.around(&share.eks)
        };
        let rbac = rbac::planned(&live.rbac, &scope.rbac);
        let iam = identities.around(&live.iam);
        let (data_sources, mut writers): (Vec<_>, Vec<_>) = scope
            .writers
            .into_iter()
            .partition(|writer| writer.resource.is_data_source);
        let before = Facts {
            map: map_writes::map_before(&live.map, &data_sources, &writers),
            rbac: rbac.states.before,
            eks: eks.before,
            iam: iam.before,
            ..live
        };
        let mut after = Facts {
            rbac: rbac.states.after,
            eks: eks.after,
            iam: iam.after,
            ..before.clone()
        };
        writers.extend(helm::owner(&self.releases, before.document()));
        let writes = map_writes::play(&writers, &before, &mut after, now);

        let mut circumstances = owners::rivalries(&writers);
        circumstances.extend(blind_spots::find(&writers, &self.drift, &before));
        circumstances.extend(share.circumstances);
        circumstances.extend(rbac.circumstances);
        circumstances.extend(identities.unordered_moves(&before));
        for resource in scope.in_aws {
            if resource.is_managed_cluster()
                && let Some(circumstance) = cluster::circumstance(resource)
            {
                circumstances.push((resource.address.clone(), circumstance));
            }
        }
        Proposal {
            tool: Tool::Terraform,
            states: BeforeAfter { before, after },
            writes,
            circumstances,
            updates_cluster_first: true,
            cluster: scope.name,
            cluster_name: scope.name_in_eks.map(str::to_owned),
        }
    }

    /// Helm releases and node classes do not show which cluster they are in, so they are looked at
    /// once for the whole plan. A node class counts only where there is just one cluster.
    fn add_what_names_no_cluster(&self, proposals: &mut [Proposal]) {
        if let [only] = proposals {
            let has_unknown_content = only
                .circumstances
                .iter()
                .any(|(_, it)| matches!(it, Circumstance::UnknownContent { .. }));
            if !has_unknown_content {
                let new_roles = role_uses::new_node_roles(&self.resources, &only.states.after);
                only.circumstances.extend(new_roles);
            }
        }
        let Some(first) = proposals.first_mut() else {
            return;
        };
        let releases = helm::unseen_owners(&self.releases, &first.states.before);
        first.circumstances.extend(releases);
        if !self.is_complete {
            first
                .circumstances
                .push((String::new(), Circumstance::Partial));
        }
    }
}
