//! Nine teams removed at once are an outage, even if none of them is a node or an admin.

use super::Comparison;
use super::settings::Policy;
use super::violation::{Reason, Violation};
use super::write::Write;
use crate::aws_auth::Entry;

/// Removing this many without approval raises an alert, whatever `--max-removals` says.
const ALERTING_REMOVALS: usize = 5;

impl<'a> Comparison<'a> {
    fn removed(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let after = self.after;
        self.before.principals().filter(move |(key, _)| after.get(key).is_none()).map(|(_, entry)| entry)
    }

    fn is_approved(&self, entry: &Entry) -> bool {
        self.is_armed_for(&entry.principal) || self.write.approval_of(&entry.principal).is_some()
    }
}

/// Only those that nothing approves count against the limit.
pub fn violations(comparison: &Comparison) -> Vec<Violation> {
    let Some(limit) = comparison.policy.max_removals else { return Vec::new() };
    let total = comparison.removed().count();
    let is_past_limit = comparison.removed().filter(|entry| !comparison.is_approved(entry)).count() > limit;
    let named = comparison.removed().filter(|entry| total > limit && (is_past_limit || comparison.is_approved(entry)));
    let cause = format!("it is one of {total} that are removed at once, and --max-removals is {limit}");
    named
        .map(|entry| {
            Violation::new(Reason::MassAccessLost, Some(&entry.arn), "loses its access".to_owned(), cause.clone())
        })
        .collect()
}

impl Policy {
    pub fn is_mass_removal(&self, write: &Write) -> bool {
        let comparison = Comparison::new(self, write);
        comparison.removed().filter(|entry| !comparison.is_approved(entry)).count() >= ALERTING_REMOVALS
    }
}
