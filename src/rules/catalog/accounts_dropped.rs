//! Access entries have nothing like `mapAccounts`.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::gate::api_switch::{SWITCH, switching_cluster};
use crate::rules::severity::Severity;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "accounts_dropped",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "The switch to API drops mapAccounts.",
    detail: "Access entries have nothing like it.",
    remedy: "Give each role that gets in by its account an access entry first.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let accounts = &change.before.accounts;
    let Some(cluster) = switching_cluster(change) else {
        return Vec::new();
    };
    if accounts.is_empty() {
        return Vec::new();
    }
    let message = format!(
        "{SWITCH} Whoever gets in only by mapAccounts ({}) is out.",
        listed(accounts, 10)
    );
    vec![
        Finding::new(Rule::AccountsDropped, message)
            .at(&cluster.origin)
            .remedied("Give each such role an access entry first."),
    ]
}
