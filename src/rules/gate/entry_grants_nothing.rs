//! terraform-aws-eks ignores a misspelt `policy_associations`, and the entry that it leaves looks sound.

use crate::access::{EntryType, Freshness, PrincipalDiff};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::text::shown;

pub fn findings(Comparison { write, shifts, .. }: &Comparison, so_far: &[Finding]) -> Vec<Finding> {
    let has_nameless_policy = write
        .after
        .eks
        .seen()
        .is_some_and(|eks| !eks.associations_of(None).is_empty());
    let findings = shifts.iter().filter_map(|PrincipalDiff { before, after }| {
        // One that stands in for an entry of the map is judged by what that grants.
        let entry = after
            .entry()
            .filter(|entry| entry.freshness == Freshness::New && before.mapped.is_none() && before.entry().is_none())?;
        let is_empty = entry.entry_type == Some(EntryType::Standard)
            && entry.groups.as_ref().is_some_and(Vec::is_empty)
            && entry.username.as_ref().is_some_and(String::is_empty)
            && after.policies.is_empty()
            && !after.is_admin();
        let is_told = || so_far.iter().any(|finding| finding.is_about(&after.key));
        (is_empty && !has_nameless_policy && !is_told()).then(|| {
            let message =
                format!("The new access entry of {} has no policy, no group and no username.", shown(after.arn()));
            let remedy = "Associate a policy. In terraform-aws-eks, check the spelling of policy_associations.";
            Finding::new(Rule::AccessEntryGrantsNothing, message).remedied(remedy).about(after.arn()).at(&entry.origin)
        })
    });
    findings.collect()
}
