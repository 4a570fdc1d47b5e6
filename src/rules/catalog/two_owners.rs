//! Two resources that own the same key of the map revert each other on every apply.

use super::Rule;
use crate::access::{Circumstance, SharedContent};
use crate::aws_auth::Key;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::{listed, shown};

pub const RULE: Definition = Definition {
    name: "two_owners",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "Two resources own one key of the map, or share a field manager, and undo each other.",
    detail: "It is a warning while they agree, or where ignore_changes, which a plan does not \
        show, may explain it.",
    remedy: "Give one resource every entry, with yamlencode(concat(local.first, local.second)), \
        and drop the other with a removed block that has destroy = false.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        match circumstance {
            Circumstance::SharedKeys {
                rival,
                keys,
                content,
            } => findings.push(shared_keys(keys, content).at(origin).at(rival)),
            Circumstance::SharedFieldManager { rival, manager } => {
                findings.push(shared_field_manager(manager).at(origin).at(rival));
            }
            _ => {}
        }
    }
    findings
}

fn shared_keys(keys: &[Key], content: &SharedContent) -> Finding {
    let when = match content {
        SharedContent::LeftAloneBy(address) => {
            format!(", unless {} has ignore_changes = [data]", shown(address))
        }
        SharedContent::Unknown => {
            ", if the content that is unknown until apply has such a key".to_owned()
        }
        SharedContent::Same => " as soon as they differ".to_owned(),
        SharedContent::Differs => " on every apply".to_owned(),
    };
    let keys = listed(keys.iter().map(|key| key.name()), 3);
    let message = format!("Both own {keys} of aws-auth and will revert each other{when}.");
    Finding::new(Rule::TwoOwners, message)
        .rated(Severity::error_if(matches!(
            content,
            SharedContent::Differs
        )))
        .remedied(Edit::MergeOwners)
}

fn shared_field_manager(manager: &str) -> Finding {
    let message = format!(
        "Both apply to aws-auth as field manager \"{}\", so each wipes what the other wrote.",
        shown(manager)
    );
    Finding::new(Rule::TwoOwners, message).remedied("Give one of them another field_manager.")
}
