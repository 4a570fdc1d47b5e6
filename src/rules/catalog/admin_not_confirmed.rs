//! The cluster may have an admin, but nothing that was seen proves it.

use super::Rule;
use crate::access::Principal;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::typed_text::{Text, text};

pub const RULE: Definition = Definition {
    name: "admin_not_confirmed",
    family: Family::State,
    severity: Severity::Warning,
    meaning: "No admin could be confirmed with what was seen.",
    detail: "Each possible admin rests on something that was not checked, such as IAM in another \
        account, or RBAC.",
    remedy: "Log in as one. If nobody gets in, use rescue.",
    checks: &[Check::Cluster(findings)],
};

fn findings(state: Protection) -> Vec<Finding> {
    let (admins, doubtful): (Vec<_>, Vec<_>) =
        state.possible_admins().partition(Principal::is_admin);
    if admins.is_empty() && (!doubtful.is_empty() || state.may_hide_an_admin()) {
        let message = "No admin was seen, and what was not checked may hold one.";
        let command = Text::command("aws-auth-guard rescue");
        let remedy = text!["If nobody gets in, run ", command, "."];
        return vec![Finding::new(Rule::AdminNotConfirmed, message).remedied(remedy)];
    }
    if admins.len() > 1 && admins.iter().all(|admin| admin.gets_in.is_none()) {
        let message =
            "No admin could be confirmed, since each rests on something that was not checked.";
        return vec![Finding::new(Rule::AdminNotConfirmed, message).remedied("Log in as one.")];
    }
    Vec::new()
}
