//! One bad character costs every entry in the key, protected or not.

use super::Rule;
use crate::aws_auth::{Key, Unreadable};
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::rules::write::Write;

pub const RULE: Definition = Definition {
    name: "unreadable",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "A key of aws-auth becomes unreadable, so none of its entries count.",
    detail: "mapRoles or mapUsers gets a syntax error, a top level that is not a list, or new \
        text past a limit. allow-removal does not approve this. It is only a warning if the \
        old map grants no node or admin access and the new one grants some.",
    remedy: "Correct the text. Line 1 is the first line of the key's own text.",
    checks: &[Check::Write(findings)],
};

fn findings(comparison: &Comparison) -> Vec<Finding> {
    let mut findings = Vec::new();
    for key in [Key::Roles, Key::Users] {
        let Some(why) = comparison.after.unreadable(key) else {
            continue;
        };
        let was_readable = comparison.before.unreadable(key).is_none();
        // The authenticator may read text that is past the guard's limits, so none may come in
        // unjudged.
        let is_unjudged = matches!(why, Unreadable::PastLimit(_)) && changes(comparison.write, key);
        let is_half_a_recovery =
            !lets_someone_in(comparison.was) && lets_someone_in(comparison.will_be);
        if (was_readable || is_unjudged) && !is_half_a_recovery {
            let finding = Finding::new(Rule::Unreadable, format!("{key} becomes unreadable"));
            findings.push(finding.because(why.to_string()));
        }
    }
    findings
}

fn changes(write: &Write, key: Key) -> bool {
    write.old_map().and_then(|old| old.text(key)) != write.new_map().and_then(|new| new.text(key))
}

fn lets_someone_in(state: Protection) -> bool {
    state.everyone().any(|principal| {
        principal.mapped.is_some() && (principal.node.is_granted() || principal.admin.is_granted())
    })
}
