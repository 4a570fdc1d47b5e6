//! Rules about the ways in that no webhook sees: access entries, the authentication mode and IAM.
//! One file a rule.

mod bindings;
mod hidden;
mod identities;
mod lost_entries;
mod new_entries;
mod shared_roles;
mod switch;

use super::Comparison;
use super::finding::{Finding, Kind, Severity};
use super::settings::Policy;
use super::write::Write;
use crate::aws_auth::{Entry, PrincipalKey};
use crate::text::fitted;

const MAX_LIST_BYTES: usize = 20_000;
const SUPPLY_THE_MAP: &str = "Pass --live, or the live map with --aws-auth FILE";
const HOW_TO_APPROVE: &str = "If the loss is intended, name the ARN in the file that you pass as --approvals.";

impl Policy {
    /// Everything about a change to one cluster, apart from the writes to its map.
    pub fn judge_cluster(&self, change: &Write) -> Vec<Finding> {
        let comparison = &Comparison::new(self, change);
        let mut findings = new_entries::findings(comparison);
        if !change.destroys_cluster() {
            findings.extend(switch::findings(comparison));
            findings.extend(hidden::findings(comparison));
            findings.extend(lost_entries::findings(comparison));
            findings.extend(identities::findings(comparison));
            findings.extend(shared_roles::findings(comparison));
            findings.extend(bindings::findings(comparison));
        }
        findings
    }
}

impl<'a> Comparison<'a> {
    /// An entry that leaves in the same change counts: destroying the map proves nothing about it.
    fn mapped_at_any_time(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let (before, after) = (self.before, self.after);
        let added = after.principals().filter(move |(key, _)| before.get(key).is_none());
        before.principals().chain(added).map(|(_, entry)| entry)
    }

    /// A finding about one principal's loss, weighed against what approves it. `facts` says what
    /// happens and `advice` how to avoid it.
    fn loss(
        &self,
        key: &PrincipalKey,
        severity: Severity,
        kind: Kind,
        origin: &str,
        facts: &str,
        advice: &str,
    ) -> Finding {
        if let Some(why) = self.write.approval_of(key) {
            return Finding::new(Severity::Note, Kind::LossApproved, [origin], format!("{facts} This is {why}."));
        }
        let severity = if self.is_armed_for(key) { severity.max(Severity::Warning) } else { severity };
        Finding::new(severity, kind, [origin], format!("{facts} {advice}\n{HOW_TO_APPROVE}"))
    }
}

fn list(lines: &[String]) -> String {
    fitted(lines.iter(), MAX_LIST_BYTES).join("\n")
}
