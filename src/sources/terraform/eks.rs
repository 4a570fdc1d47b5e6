//! Fills in the share of one EKS cluster that a plan manages, before and after the plan.

use super::change::Action;
use super::identities::Identities;
use super::instance::Instance;
use super::kind::ResourceKind;
use super::resource::{Resource, SIDES, Side};
use super::unknown_principals;
use crate::access::{BeforeAfter, Eks};
use crate::sources::eks_calls::{self, CallOrder, Declaration, EksResource, Lifecycle, Outcome};

/// There may always be more in EKS, since entries can be made outside this state.
pub fn share(resources: &[&Resource], identities: &Identities) -> Outcome {
    let mut declared = Vec::new();
    for resource in resources {
        if !resource.is_data_source {
            declared.extend(entries_and_policies(resource, identities));
        }
    }
    let unknown = unknown_principals::name_by_address(&mut declared);
    let mut outcome = eks_calls::apply(declared, CallOrder::Unordered);
    outcome.circumstances.extend(unknown);
    add_cluster_and_compute(&mut outcome.eks.before, resources, identities, Side::Before);
    add_cluster_and_compute(&mut outcome.eks.after, resources, identities, Side::After);
    outcome
}

fn entries_and_policies(resource: &Resource, identities: &Identities) -> Vec<EksResource> {
    let declared = SIDES.map(|side| {
        Instance::of(resource, side, identities)
            .map(|instance| instance.declaration())
            .unwrap_or_default()
    });
    let with = |declared, lifecycle| EksResource {
        declared,
        lifecycle,
    };
    match resource.action() {
        Action::DeleteThenCreate => vec![with(declared, Lifecycle::DeleteThenCreate)],
        Action::CreateThenDelete => vec![with(declared, Lifecycle::CreateThenDelete)],
        // What is forgotten stays in EKS, beside what is created.
        Action::ForgetAndCreate => {
            let BeforeAfter { before, after } = declared;
            let forgotten = BeforeAfter::new(before.clone(), before);
            let created = BeforeAfter::new(Declaration::default(), after);
            vec![
                with(forgotten, Lifecycle::InPlace),
                with(created, Lifecycle::InPlace),
            ]
        }
        _ => vec![with(declared, Lifecycle::InPlace)],
    }
}

fn add_cluster_and_compute(
    eks: &mut Eks,
    resources: &[&Resource],
    identities: &Identities,
    side: Side,
) {
    // A data source shows the cluster as it is now, so it says nothing that the resource does not.
    let is_cluster_managed = resources.iter().any(|it| it.is_managed_cluster());
    for resource in resources {
        let is_cluster = resource.kind == ResourceKind::Cluster;
        if resource.is_data_source && (is_cluster_managed || !is_cluster) {
            continue;
        }
        if let Some(instance) = Instance::of(resource, side, identities) {
            if is_cluster {
                eks.cluster = Some(instance.cluster());
            }
            let compute = instance.compute(eks);
            eks.compute.extend(compute);
        }
    }
}
