//! The switch to API mode locks out every protected principal who has no access entry by then.

use super::Rule;
use crate::access::Topic;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::gate::api_switch::{SWITCH, gaps, switching_cluster};
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "access_entry_missing",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The mode goes to API before a protected principal's equivalent entry exists.",
    detail: "The switch cannot be undone. Terraform updates the cluster first, so an entry in the \
        same plan is too late. An entry whose rights are unknown until apply does not count.",
    remedy: "Apply the entries first, and switch in a later apply.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(cluster) = switching_cluster(change) else {
        return Vec::new();
    };
    let mut not_seen = None;
    if change.write.before.may_have_unseen_entries() {
        not_seen = Some(Topic::AccessEntries);
    }
    let mut findings = Vec::new();
    for gap in gaps(change) {
        if gap.is_protected_loss {
            let line = format!("{}: {}", shown(&gap.mapped.arn), gap.why);
            findings.push(
                Finding::new(Rule::AccessEntryMissing, line)
                    .loss(&gap.mapped.arn, gap.lost)
                    .at(&cluster.origin)
                    .under(format!("{SWITCH} These would lose their access:"))
                    .without_seeing(not_seen)
                    .remedied(Edit::SwitchAfterEntries),
            );
        }
    }
    findings
}
