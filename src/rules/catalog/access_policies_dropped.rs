//! Deleting an access entry deletes its policies. An association that stays in Terraform's state is
//! not made again until the next apply.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "access_policies_dropped",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "An access entry is replaced, and its policies go with it while they stay in the \
        state.",
    detail: "Deleting an entry deletes its policies, and Terraform makes them again only in the \
        next apply. Moving an entry to another address does the same.",
    remedy: "Replace both together with replace_triggered_by, or use a moved block.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(eks) = change.write.after.eks.seen() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for policy in &eks.dropped {
        if let Some(arn) = &policy.principal
            && let Some(entry) = change.will_be.resolve(&arn.key()).entry()
        {
            let message = format!(
                "The access entry of {arn} is deleted and made again, and {} goes with it until the next apply.",
                shown(&policy.described().unwrap_or_default())
            );
            findings.push(
                Finding::new(Rule::AccessPoliciesDropped, message)
                    .about(arn.as_str())
                    .at(&entry.origin)
                    .at(&policy.origin)
                    .remedied(Edit::RemakePoliciesWithEntry),
            );
        }
    }
    findings
}
