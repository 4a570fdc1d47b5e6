//! EKS checks an entry or a mode only in mid-apply, when the rest of the change may be done already.

use crate::access::{AccessEntry, AuthMode, Freshness};
use crate::aws_auth::node::FARGATE_PROXY;
use crate::rules::Comparison;
use crate::rules::finding::{Finding, Kind, Severity};
use crate::text::shown;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let after = comparison.write.after;
    let Some(eks) = after.eks.seen() else { return Vec::new() };
    let mut findings = Vec::from_iter(refused_mode(comparison));
    let refused = |origin: &str, what: &str, whose: Option<String>, why: String| {
        let whose = whose.map(|arn| format!(" for {arn}")).unwrap_or_default();
        Finding::new(
            Severity::Blocked,
            Kind::AccessEntryRefused,
            [origin],
            format!("EKS will refuse this {what}{whose}: {why}."),
        )
    };
    for entry in eks.entries() {
        let whose = entry.principal.as_ref().map(ToString::to_string);
        findings.extend(match after.entry_refusal(entry) {
            Some(why) => Some(refused(&entry.origin, "access entry", whose, why)),
            None => made_by_eks(comparison, entry),
        });
    }
    for association in eks.associations() {
        let whose = association.principal.as_ref().map(ToString::to_string);
        let why = after.association_refusal(association);
        findings.extend(why.map(|why| refused(&association.origin, "access policy", whose, why)));
    }
    findings.extend(cluster_without_admin(comparison));
    findings
}

fn refused_mode(Comparison { write, .. }: &Comparison) -> Option<Finding> {
    let cluster = write.after.cluster().filter(|cluster| !cluster.is_new)?;
    let (old, new) = (write.before.mode()?, cluster.mode?);
    let why = old.refusal_to_become(new)?;
    let message =
        format!("EKS will refuse to change authentication_mode from {} to {}: {why}.", old.name(), new.name());
    Some(Finding::new(Severity::Blocked, Kind::ModeChangeRefused, [&cluster.origin], message))
}

fn made_by_eks(Comparison { policy, write, before, .. }: &Comparison, entry: &AccessEntry) -> Option<Finding> {
    let arn = entry.principal.as_ref().filter(|_| entry.freshness == Freshness::New)?;
    let key = &arn.key();
    // With entries on, and all of them in sight, one that EKS made would be among them.
    let is_past_making = write.before.mode() > Some(AuthMode::ConfigMap) && !write.before.may_have_unseen_entries();
    let has_compute = write.before.eks.seen().is_some_and(|eks| eks.compute_with(key).is_some());
    if write.before.access_entry(key).is_some() || (is_past_making && (has_compute || policy.is_creator(key))) {
        return None;
    }
    let cluster = write.after.cluster();
    let whose = if let Some(compute) = write.after.eks.seen()?.compute_with(key) {
        format!("the role of {}", shown(&compute.origin))
    } else if before.get(key).is_some_and(|mapped| mapped.is_in(FARGATE_PROXY)) {
        "a Fargate profile's role".to_owned()
    } else if policy.is_creator(key) && cluster.is_none_or(|cluster| cluster.creator_is_admin != Some(false)) {
        "the cluster's creator".to_owned()
    } else {
        return None;
    };
    let message = format!(
        "{arn} is {whose}, so EKS makes its access entry itself, and a second one fails with a 409. Leave this one out, \
         or import EKS's once it exists."
    );
    Some(Finding::new(Severity::Warning, Kind::AccessEntryMadeByEks, [&entry.origin], message))
}

fn cluster_without_admin(Comparison { write, .. }: &Comparison) -> Option<Finding> {
    let after = write.after;
    let cluster = after.cluster().filter(|cluster| cluster.is_new && cluster.creator_is_admin == Some(false))?;
    let eks = after.eks.seen()?;
    let may_be_admin = |entry: &AccessEntry| {
        let key = entry.principal.as_ref().map(|arn| arn.key());
        let has_policy = match &key {
            Some(key) => eks.may_have_admin_policy(Some(key)),
            None => eks.associations().any(|association| {
                eks.may_have_admin_policy(association.principal.as_ref().map(|arn| arn.key()).as_ref())
            }),
        };
        // Only an admin could make the binding that a group needs.
        has_policy && !entry.is_node() && after.entry_refusal(entry).is_none()
    };
    if cluster.mode != Some(AuthMode::ConfigMap) && eks.entries().any(may_be_admin) {
        return None;
    }
    let message = "This plan creates a cluster with no admin: its creator gets no admin permissions, and no access entry \
                   has AmazonEKSClusterAdminPolicy at cluster scope. Add one, or set \
                   bootstrap_cluster_creator_admin_permissions = true.";
    Some(Finding::new(Severity::Warning, Kind::ClusterWithoutAdmin, [&cluster.origin], message))
}
