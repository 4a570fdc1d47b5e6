//! This rule blocks a change that takes an admin's access away and leaves no other admin in sight.
//! With no admin left, nobody could undo the change from inside the cluster.
//!
//! Like every rule, it only reports a finding, and `decide.rs` says what becomes of that. An approval
//! applies only to a finding about one principal's loss. This one is about the whole cluster, so it
//! still blocks after each admin's own loss has been approved.

use super::Rule;
use crate::access::{AdminPresence, Principal, Topic};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "last_admin_lost",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "An admin loses its access, and no other admin is seen.",
    detail: "Nobody could undo that from inside, so approving the admin's loss does not let it \
        pass. It also blocks where an admin may remain in something that was not checked. It \
        does not apply to a change that destroys the cluster.",
    remedy: "Make another role an admin in an earlier change. --live, --aws, --aws-auth and \
        --creator-arn can show one that exists, and --ignore last_admin_lost accepts the doubt.",
    // This kind of check is not run on a change that destroys or replaces the cluster.
    checks: &[Check::ChangeInPlace(findings)],
};

/// `change.was` and `change.will_be` say who gets in before and after the change.
fn findings(change: &ProposedChange) -> Vec<Finding> {
    let report: fn(&ProposedChange, &str) -> Finding = match change.will_be.admin_presence() {
        AdminPresence::Seen => return Vec::new(),
        AdminPresence::Absent => none_is_left,
        AdminPresence::NotSeen => none_was_seen,
    };
    let lost = change.was.admins_lost_in(*change.will_be);
    if lost.is_empty() {
        // The cluster had no admin in sight before either, so this change is not the cause.
        return Vec::new();
    }
    vec![report(change, &listed(lost.iter().map(Principal::arn), 10))]
}

/// Everything that could make an admin was checked, and nothing does.
fn none_is_left(_: &ProposedChange, arns: &str) -> Finding {
    let message = format!(
        "No admin is left after this change, which takes admin access from {arns}. No approval covers this."
    );
    Finding::new(Rule::LastAdminLost, message)
        .remedied("Make another role an admin in an earlier change.")
}

/// An admin may remain in something that was not checked. That blocks just the same. What was not
/// seen only adds the flags that would show it to the advice.
fn none_was_seen(change: &ProposedChange, arns: &str) -> Finding {
    let message = format!(
        "This change takes admin access from {arns}, and no other admin was seen. No approval covers this."
    );
    let mut remedy =
        "Make another role an admin first. If you know that one remains, pass --ignore last_admin_lost."
            .to_owned();
    if change.will_be.may_have_unnamed_creator() {
        remedy += " To count the cluster's creator, name it with --creator-arn.";
    }
    let mut not_seen = change.will_be.facts.not_checked();
    not_seen.retain(|topic| matches!(topic, Topic::Map | Topic::Rbac | Topic::AccessEntries));
    Finding::new(Rule::LastAdminLost, message)
        .without_seeing(not_seen)
        .remedied(remedy)
}
