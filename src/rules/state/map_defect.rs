//! The map's own defects, while it counts.

use crate::access::IamArn;
use crate::aws_auth::{Defect, DefectKind, Key};
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::protection::Protection;

pub fn findings(state: Protection) -> Vec<Finding> {
    let hidden_creators = state.hidden_creators();
    let defects = state
        .facts
        .mapped()
        .defects
        .iter()
        .chain(&hidden_creators)
        .filter(|_| state.facts.map_may_count());
    let finding = |defect: &Defect| Finding {
        arn: defect.arn.as_deref().map(str::to_owned),
        severity: Severity::error_if(
            costs_a_way_in(state, defect) && !state.facts.may_have_unseen_entries(),
        ),
        ..Finding::new(Rule::MapDefect, format!("{defect}."))
            .remedied("Mend it where the map comes from.")
    };
    defects.map(finding).collect()
}

/// Listing a role both with and without its path is a common habit, and harmless.
fn costs_a_way_in(state: Protection, defect: &Defect) -> bool {
    let meant = || state.resolve(&IamArn::new(defect.arn.as_deref().unwrap_or_default()).key());
    match defect.kind {
        DefectKind::Unreadable(_) => defect.key != Key::Accounts,
        DefectKind::BrokenNode(_) => !meant().is_node(),
        DefectKind::NeverMatches(_) => {
            let entries = state
                .facts
                .mapped()
                .never_matching
                .iter()
                .filter(|entry| (entry.key, Some(entry.line)) == (defect.key, defect.line));
            entries.map(|entry| state.supposing(entry)).any(|dead| {
                (dead.node.is_granted() && !meant().is_node())
                    || (dead.admin.is_granted() && !meant().is_admin())
            })
        }
        _ => false,
    }
}
