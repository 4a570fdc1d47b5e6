//! What a report says beside its findings: who is behind a logical ID, and what was not seen.

use std::collections::BTreeSet;

use super::cluster::GET_RESOURCES;
use super::deployment::Deployment;
use crate::access::{Association, Facts, IamArn, Proposal};
use crate::aws_auth::PrincipalKey;
use crate::text::{listed, shown};

const MAX_PRINCIPALS: usize = 20;

pub fn unseen_stacks(deployment: &Deployment) -> Option<String> {
    let unseen: Vec<&String> = deployment
        .unreadable
        .values()
        .filter(|part| part.is_nested_stack)
        .map(|part| &part.origin)
        .collect();
    if unseen.is_empty() {
        return None;
    }
    Some(format!(
        "The templates of these nested stacks were not found, so nothing in them was checked: {}",
        listed(unseen, 10)
    ))
}

/// Says where each principal that the change touches is declared, since a logical ID or a
/// generated name tells a reviewer little.
pub fn touched_principals(proposals: &[Proposal]) -> Vec<String> {
    let mut notes = BTreeSet::new();
    let mut has_logical_ids = false;
    for proposal in proposals {
        let states = &proposal.states;
        for arn in states.iter().flat_map(Facts::named_principals) {
            let key = arn.key();
            let Some(identity) = states.after.identity(&key) else {
                continue;
            };
            if grants(&states.before, &key) == grants(&states.after, &key) {
                continue;
            }
            has_logical_ids |= arn.is_logical_id();
            if identity.origin != arn.name() && !identity.origin.is_empty() {
                notes.insert(format!("{arn} is {}.", shown(&identity.origin)));
            }
        }
    }
    let mut notes: Vec<String> = notes.into_iter().take(MAX_PRINCIPALS).collect();
    if has_logical_ids {
        notes.push(format!(
            "A principal whose ARN is not known goes by its logical ID. {GET_RESOURCES}"
        ));
    }
    notes
}

/// All that one state says about a principal, in a form that can be compared.
fn grants(facts: &Facts, key: &PrincipalKey) -> impl PartialEq + use<> {
    let mapping = facts.mapped().get(key);
    let mapping = mapping.map(|entry| (entry.username.clone(), entry.groups.clone()));
    let mut entries = Vec::new();
    let mut policies = Vec::new();
    if let Some(eks) = facts.eks.seen() {
        for entry in eks.entries_of(Some(key)) {
            entries.push((entry.username.clone(), entry.groups.clone()));
        }
        let associations = eks.associations_of(Some(key)).iter();
        policies.extend(associations.map(Association::described));
    }
    let life = facts.identity(key).map(|identity| identity.life);
    (mapping, entries, policies, life)
}

/// `--protect` takes ARNs, so it cannot see a principal that has none yet.
pub fn unmatched_by_protect(granted: &[IamArn]) -> Option<String> {
    let names: BTreeSet<&str> = granted
        .iter()
        .filter(|arn| arn.is_logical_id())
        .map(IamArn::as_str)
        .collect();
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "Without --resources, --protect cannot be matched against the ARN of {}.",
        listed(names, 5)
    ))
}
