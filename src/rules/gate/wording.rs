//! What several rules say in the same words.

use crate::access::Principal;
use crate::aws_auth::Entry;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::fitted;

const MAX_LIST_BYTES: usize = 20_000;
pub const SUPPLY_THE_MAP: &str = "Pass --live, or the live map with --aws-auth FILE.";

impl<'a> Comparison<'a> {
    /// An entry that leaves in the same change counts: destroying the map proves nothing about it.
    pub(super) fn mapped_at_any_time(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let (before, after) = (self.before, self.after);
        let added = after
            .principals()
            .filter(move |(key, _)| before.get(key).is_none());
        before.principals().chain(added).map(|(_, entry)| entry)
    }

    /// A finding about one principal's loss, weighed against what approves it. `advice` says how to avoid it.
    pub(super) fn weighed(&self, loser: &Principal, finding: Finding, advice: &str) -> Finding {
        let finding = finding.about(loser.arn());
        if let Some(why) = self.approval_of(&loser.key) {
            return Finding {
                rule: Rule::LossApproved,
                severity: Severity::Note,
                message: format!("{} This is {why}.", finding.message),
                ..finding
            };
        }
        let severity = if self.is_armed_for(&loser.key) {
            finding.severity.max(Severity::Warning)
        } else {
            finding.severity
        };
        finding.rated(severity).remedied(advice).approvable()
    }
}

pub fn lines_of(lines: &[String]) -> String {
    fitted(lines.iter(), MAX_LIST_BYTES).join("\n")
}
