//! With no admin, nobody can repair the cluster from inside.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::typed_text::{Text, text};

pub const RULE: Definition = Definition {
    name: "no_admin",
    family: Family::State,
    severity: Severity::Error,
    meaning: "Nobody is an admin.",
    detail: "Nobody can repair the cluster from inside. In CONFIG_MAP mode the creator may still \
        be an admin, and nothing shows who that is.",
    remedy: "Name the creator with --creator-arn, or get in with rescue.",
    checks: &[Check::Cluster(findings)],
};

fn findings(state: Protection) -> Vec<Finding> {
    if state.possible_admins().next().is_some() || state.may_hide_an_admin() {
        return Vec::new();
    }
    let message = format!("No admin is left.{}", hint_at_creator(state));
    let command = Text::command("aws-auth-guard rescue");
    let remedy = text!["To get in with your AWS rights, run ", command, "."];
    vec![Finding::new(Rule::NoAdmin, message).remedied(remedy)]
}

/// A sentence to append where the cluster's creator may be an admin that nothing names.
pub(super) fn hint_at_creator(state: Protection) -> &'static str {
    if state.may_have_unnamed_creator() {
        " The cluster's creator may be one: name it with --creator-arn."
    } else {
        ""
    }
}
