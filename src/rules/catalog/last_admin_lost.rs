//! With no admin left, nobody can undo the change from inside. So this is about the cluster and not
//! about a principal, and no approval applies to it.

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
    detail: "Nobody could undo that from inside, so it blocks whatever is approved, unless the \
        change destroys the cluster. It also blocks where an admin may remain in something \
        that was not checked.",
    remedy: "Make another role an admin in an earlier change. --live, --aws, --aws-auth and \
        --creator-arn can show one that exists, and --ignore last_admin_lost accepts the \
        doubt.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let presence = change.will_be.admin_presence();
    if presence == AdminPresence::Seen {
        return Vec::new();
    }
    let lost = change.was.admins_lost_in(*change.will_be);
    if lost.is_empty() {
        return Vec::new();
    }
    let arns = listed(lost.iter().map(Principal::arn), 10);
    if presence == AdminPresence::Absent {
        let message = format!(
            "No admin is left after this change, which takes admin access from {arns}. No approval covers this."
        );
        let remedy = "Make another role an admin in an earlier change.";
        return vec![Finding::new(Rule::LastAdminLost, message).remedied(remedy)];
    }

    let message = format!(
        "This change takes admin access from {arns}, and no other admin was seen. No approval covers this."
    );
    let mut remedy =
        "Make another role an admin first. If you know that one remains, pass --ignore last_admin_lost."
            .to_owned();
    if change.will_be.may_have_unnamed_creator() {
        remedy += " To count the cluster's creator, name it with --creator-arn.";
    }
    let mut not_seen = change.write.after.not_checked();
    not_seen.retain(|topic| matches!(topic, Topic::Map | Topic::Rbac | Topic::AccessEntries));
    vec![
        Finding::new(Rule::LastAdminLost, message)
            .without_seeing(not_seen)
            .remedied(remedy),
    ]
}
