//! What a change does that it does not show.

use super::wording::SUPPLY_THE_MAP;
use crate::access::{Circumstance, Proposal};
use crate::aws_auth::Entry;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::text::{listed, shown};

pub fn findings(Comparison { policy, was, .. }: &Comparison, proposal: &Proposal) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &proposal.circumstances {
        let mut add = |rule, message: String, remedy: Option<&str>| {
            findings.push(Finding {
                remedy: remedy.map(str::to_owned),
                ..Finding::new(rule, message).at(origin)
            })
        };
        match circumstance {
            Circumstance::UnknownContent { keys, foreign } => {
                let message = format!(
                    "The new content of aws-auth ({}) is unknown until apply, when the webhook will judge it.",
                    listed(keys, 5)
                );
                add(
                    Rule::KnownAfterApply,
                    message,
                    Some("To judge it first, apply what it depends on, and plan again."),
                );
                // Terraform's code cannot hold an entry that someone else added since the last apply.
                let protected: Vec<&Entry> = foreign
                    .iter()
                    .filter(|entry| policy.protects(&was.supposing(entry)))
                    .collect();
                if !protected.is_empty() {
                    let message = format!(
                        "Something other than Terraform added {} to aws-auth, so the unknown content will probably drop it.",
                        listed(protected.iter().map(|entry| &entry.arn), 20)
                    );
                    add(
                        Rule::DriftOverwritten,
                        message,
                        Some("Add it to the configuration first."),
                    );
                }
            }
            Circumstance::OverwritesUnseen(keys) => {
                let keys = listed(keys.iter().map(|key| key.name()), 2);
                let message = format!(
                    "It overwrites {keys}, and the plan does not show the entries that are there now."
                );
                add(Rule::LiveMapNotKnown, message, Some(SUPPLY_THE_MAP));
            }
            Circumstance::UnseenOwner { manager } => {
                let message = format!(
                    "It applies as field manager \"{}\", which wipes the map's data if another resource uses that name too.",
                    shown(manager)
                );
                add(
                    Rule::LiveMapNotKnown,
                    message,
                    Some(
                        "Give it a field_manager of its own, or pass --live to see who owns the data.",
                    ),
                );
            }
            Circumstance::IdleTags(names) => {
                let message = format!(
                    "tags repeats the provider's default_tags ({}), which makes a perpetual diff.",
                    listed(names, 20)
                );
                add(
                    Rule::DefaultTagsRepeated,
                    message,
                    Some("Set each tag in one of the two places."),
                );
            }
            Circumstance::Partial => {
                let message = "The plan is partial (-target or deferred changes). Only what it holds was judged.";
                add(Rule::PartialPlan, message.to_owned(), None);
            }
            _ => {}
        }
    }
    findings
}
