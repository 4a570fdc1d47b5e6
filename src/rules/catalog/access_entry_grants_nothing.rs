//! terraform-aws-eks ignores a misspelt `policy_associations`, and the access entry that it leaves
//! looks sound.

use super::Rule;
use crate::access::{EntryType, Freshness, PrincipalDiff};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::{Effect, Finding};
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "access_entry_grants_nothing",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "A new access entry has no policy, no group and no username.",
    detail: "Its principal can log in and do nothing. terraform-aws-eks ignores a misspelt \
        policy_associations.",
    remedy: "Associate a policy, or give it a group.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    // A policy whose principal is unknown until apply may be for any entry.
    let eks = change.write.after.eks.seen();
    if eks.is_some_and(|eks| !eks.associations_of(None).is_empty()) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for PrincipalDiff { before, after } in change.diffs() {
        let Some(entry) = after.entry() else {
            continue;
        };
        let is_newcomer = before.mapped.is_none() && before.entry().is_none();
        let is_empty = entry.entry_type == Some(EntryType::Standard)
            && entry.groups.as_ref().is_some_and(Vec::is_empty)
            && entry.username.as_ref().is_some_and(String::is_empty)
            && after.policies.is_empty()
            && !after.is_admin();
        if entry.freshness == Freshness::New && is_newcomer && is_empty {
            let message = format!(
                "The new access entry of {} has no policy, no group and no username.",
                shown(after.arn())
            );
            findings.push(
                Finding::new(Rule::AccessEntryGrantsNothing, message)
                    .about(after.arn())
                    .with_effect(Effect::Symptom)
                    .at(&entry.origin)
                    .remedied(Edit::AssociatePolicy),
            );
        }
    }
    findings
}
