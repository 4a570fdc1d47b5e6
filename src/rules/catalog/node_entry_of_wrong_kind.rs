//! EKS refuses a node group whose role has an access entry of another type, or its nodes never
//! join.

use std::collections::HashSet;

use super::Rule;
use crate::access::{Compute, Freshness};
use crate::aws_auth::PrincipalKey;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::rules::write::Write;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "node_entry_of_wrong_kind",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The role of a node group, a Fargate profile or Auto Mode has an access entry of \
        another kind.",
    detail: "EKS refuses the node group, or its nodes never join.",
    remedy: "Give those nodes a role of their own, or replace the entry with one of their kind.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut judged = HashSet::new();
    let mut findings = Vec::new();
    for compute in change.write.after.compute() {
        if let Some(role) = &compute.role
            && judged.insert((role.key(), compute.kind))
        {
            findings.extend(finding(change, compute, &role.key()));
        }
    }
    findings
}

fn finding(change: &ProposedChange, compute: &Compute, key: &PrincipalKey) -> Option<Finding> {
    let Write { before, after, .. } = change.write;
    let kind = compute.kind;
    let now = change.was.resolve(key);
    let afterwards = change.will_be.resolve(key);
    let entry = afterwards.entry()?;
    if afterwards.is_unusable() {
        return None;
    }

    let is_new_compute = !before
        .compute()
        .any(|old| old.runs_as(key) && old.kind == kind);
    // A fault that was there before is not this change's, and nodes that get in now suffer a loss.
    let is_first_entry =
        entry.is_being_made() && now.entry().is_none() && now.lets_in(kind) != Some(true);
    let cannot_join = afterwards.lets_in(kind) == Some(false);
    let consequence = if cannot_join && (is_new_compute || is_first_entry) {
        "by which those nodes cannot join"
    } else if is_new_compute
        && entry.freshness != Freshness::ByEks
        && after.entry_that_refuses(compute).is_some()
    {
        "so EKS will refuse the node group"
    } else {
        return None;
    };

    let message = format!(
        "{} is the role of {}, and its access entry has type {}, {consequence}.",
        shown(afterwards.arn()),
        shown(&compute.origin),
        entry.entry_type.as_ref()?
    );
    let remedy = format!(
        "Give these nodes a role of their own, or replace the entry with one of type {kind}."
    );
    Some(
        Finding::new(Rule::NodeEntryOfWrongKind, message)
            .about(afterwards.arn())
            .at(&compute.origin)
            .at(&entry.origin)
            .remedied(remedy),
    )
}
