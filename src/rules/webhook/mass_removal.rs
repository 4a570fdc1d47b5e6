//! Nine teams removed at once are an outage, even if none of them is a node or an admin.

use crate::access::Principal;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::settings::Policy;
use crate::rules::write::Write;

/// Removing this many without approval raises an alert, whatever `--max-removals` says.
const ALERTING_REMOVALS: usize = 5;

impl Comparison<'_> {
    fn is_approved(&self, removed: &Principal) -> bool {
        self.is_armed_for(&removed.key) || self.approval_of(&removed.key).is_some()
    }

    fn unapproved_removals(&self) -> usize {
        self.removed()
            .filter(|removed| !self.is_approved(removed))
            .count()
    }
}

/// Only those that nothing approves count against the limit.
pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Some(limit) = comparison.policy.max_removals else {
        return Vec::new();
    };
    let (total, is_past_limit) = (
        comparison.removed().count(),
        comparison.unapproved_removals() > limit,
    );
    let named = comparison
        .removed()
        .filter(|removed| total > limit && (is_past_limit || comparison.is_approved(removed)));
    let cause =
        format!("it is one of {total} that are removed at once, and --max-removals is {limit}");
    named
        .map(|removed| {
            Finding::new(Rule::MassAccessLost, "loses its access")
                .about(removed.arn())
                .because(&cause)
        })
        .collect()
}

impl Policy {
    pub fn is_mass_removal(&self, write: &Write) -> bool {
        self.compare_in_cluster(write, |comparison| {
            comparison.unapproved_removals() >= ALERTING_REMOVALS
        })
    }
}
