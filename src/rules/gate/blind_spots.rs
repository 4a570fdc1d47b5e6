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
        let mut add = |rule, message: String| findings.push(Finding::new(rule, message).at(origin));
        match circumstance {
            Circumstance::UnknownContent { keys, foreign } => {
                let message = format!(
                    "The new content of aws-auth ({}) is unknown until apply. Terraform draws that as every entry being \
                     removed, which it does not mean. It cannot be judged here; the webhook will judge it during the apply.",
                    listed(keys, 5)
                );
                add(Rule::KnownAfterApply, message);
                // Terraform's code cannot hold an entry that someone else added since the last apply.
                let protected: Vec<&Entry> =
                    foreign.iter().filter(|entry| policy.protects(&was.supposing(entry))).collect();
                if !protected.is_empty() {
                    let message = format!(
                        "Something other than Terraform added {} to aws-auth, so the unknown content will probably leave \
                         that out, and the webhook will refuse it in mid-apply. Add it to the configuration first.",
                        listed(protected.iter().map(|entry| &entry.arn), 20)
                    );
                    add(Rule::DriftOverwritten, message);
                }
            }
            Circumstance::OverwritesUnseen(keys) => {
                let keys = listed(keys.iter().map(|key| key.name()), 2);
                add(
                    Rule::LiveMapNotKnown,
                    format!(
                        "It overwrites {keys}, and the plan does not show the entries that are there now. {SUPPLY_THE_MAP}."
                    ),
                );
            }
            Circumstance::UnseenOwner { manager } => {
                let message = format!(
                    "It applies as field manager \"{}\", which wipes the map's data if a kubernetes_config_map_v1_data \
                     elsewhere uses that name too. Give it a field_manager of its own, or pass --live to see who owns the data.",
                    shown(manager)
                );
                add(Rule::LiveMapNotKnown, message);
            }
            Circumstance::IdleTags(names) => {
                let message = format!(
                    "tags changes and tags_all does not, so nothing changes in AWS: the provider's default_tags are repeated \
                     in tags ({}). Set each tag in one of the two places to end the perpetual diff.",
                    listed(names, 20)
                );
                add(Rule::DefaultTagsRepeated, message);
            }
            Circumstance::Partial => {
                add(
                    Rule::PartialPlan,
                    "The plan is partial (-target or deferred changes). Only what it holds was judged.".to_owned(),
                );
            }
            _ => {}
        }
    }
    findings
}
