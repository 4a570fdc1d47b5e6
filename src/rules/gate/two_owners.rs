//! Two resources that own the same key revert each other on every apply.

use crate::access::{Circumstance, Proposal, SharedContent};
use crate::aws_auth::Key;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::{listed, shown};

pub fn findings(proposal: &Proposal) -> Vec<Finding> {
    let findings = proposal.circumstances.iter().filter_map(|(origin, circumstance)| {
        let (rival, finding) = match circumstance {
            Circumstance::SharedKeys { rival, keys, content } => (rival, shared_keys(keys, content)),
            Circumstance::SharedFieldManager { rival, manager } => {
                let message = format!(
                    "Both apply to aws-auth as field manager \"{}\", so each wipes what the other wrote.",
                    shown(manager)
                );
                (rival, Finding::new(Rule::TwoOwners, message).remedied("Give one of them another field_manager."))
            }
            _ => return None,
        };
        Some(finding.at(origin).at(rival))
    });
    findings.collect()
}

fn shared_keys(keys: &[Key], content: &SharedContent) -> Finding {
    let outlook = match content {
        SharedContent::LeftAloneBy(address) => {
            format!(", unless {} has ignore_changes = [data]", shown(address))
        }
        SharedContent::Unknown => {
            ", if the content that is unknown until apply has such a key".to_owned()
        }
        SharedContent::Same => " as soon as they differ".to_owned(),
        SharedContent::Differs => " on every apply".to_owned(),
    };
    let message = format!(
        "Both own {} of aws-auth and will revert each other{outlook}.",
        listed(keys.iter().map(|key| key.name()), 3)
    );
    let remedy = "Merge them: give one resource every entry, and drop the other with a removed block that has destroy = false.";
    Finding::new(Rule::TwoOwners, message)
        .remedied(remedy)
        .rated(Severity::error_if(matches!(
            content,
            SharedContent::Differs
        )))
}
