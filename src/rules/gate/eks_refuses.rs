//! EKS checks an entry, a policy or a mode only in mid-apply, when the rest of the change may be done already.

use std::collections::BTreeSet;

use crate::access::{AccessEntry, Association, AuthMode, Eks, Facts, Freshness, IamArn};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::write::Write;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Write { before, after, .. } = comparison.write;
    let Some(eks) = after.eks.seen() else {
        return Vec::new();
    };
    let entries = eks.entries().filter_map(|entry| {
        let why = after
            .entry_refusal(entry)
            .or_else(|| renamed_node_entry(before, entry))?;
        Some(refused("access entry", entry.principal.as_ref(), &why).at(&entry.origin))
    });
    let policies = eks.associations().filter_map(|policy| {
        let finding = after
            .association_refusal(policy)
            .map(|why| refused("access policy", policy.principal.as_ref(), &why));
        Some(
            finding
                .or_else(|| policy_without_entry(comparison, eks, policy))?
                .at(&policy.origin),
        )
    });
    refused_mode(before, after)
        .into_iter()
        .chain(entries)
        .chain(policies)
        .collect()
}

/// `why` may end in a sentence that says what to do.
fn refused(what: &str, principal: Option<&IamArn>, why: &str) -> Finding {
    let whose = principal
        .map(|arn| format!(" for {arn}"))
        .unwrap_or_default();
    let (why, remedy) = why
        .split_once(". ")
        .unwrap_or((why, "Correct it, or leave it out"));
    let finding = Finding::new(
        Rule::AccessEntryRefused,
        format!("EKS will refuse this {what}{whose}: {why}."),
    );
    Finding {
        arn: principal.map(|arn| arn.as_str().to_owned()),
        ..finding.remedied(format!("{remedy}."))
    }
}

fn refused_mode(before: &Facts, after: &Facts) -> Option<Finding> {
    let cluster = after.cluster().filter(|cluster| !cluster.is_new)?;
    let (old, new) = (before.mode()?, cluster.mode?);
    let why = old.refusal_to_become(new)?;
    let (why, remedy) = why
        .split_once(". ")
        .unwrap_or((why, "Keep the mode as it is"));
    let message = format!(
        "EKS will refuse to change authentication_mode from {} to {}: {why}.",
        old.name(),
        new.name()
    );
    Some(
        Finding::new(Rule::ModeChangeRefused, message)
            .remedied(format!("{remedy}."))
            .at(&cluster.origin),
    )
}

/// A stored node entry shows the groups and the username that EKS gave it, so only a change to them is refused.
fn renamed_node_entry(before: &Facts, entry: &AccessEntry) -> Option<String> {
    let arn = entry
        .principal
        .as_ref()
        .filter(|_| entry.freshness == Freshness::Updated && entry.has_node_type())?;
    let old = before
        .accepted_entries(Some(&arn.key()))
        .find(|old| old.is_for(Some(arn)))?;
    let groups = |entry: &AccessEntry| entry.groups.clone().map(BTreeSet::from_iter);
    let is_renamed = (entry.groups.is_some() && groups(entry) != groups(old))
        || (entry.username.is_some() && entry.username != old.username);
    is_renamed.then(|| {
        "the groups and the username of a node's entry cannot be updated. Leave them out".to_owned()
    })
}

fn policy_without_entry(
    comparison: &Comparison,
    eks: &Eks,
    policy: &Association,
) -> Option<Finding> {
    let Write { before, after, .. } = comparison.write;
    let arn = policy
        .principal
        .as_ref()
        .filter(|_| policy.freshness == Freshness::New)?;
    let key = arn.key();
    let may_be_its_own =
        |entry: &AccessEntry| entry.is_for(Some(arn)) || after.entry_refusal(entry).is_some();
    // EKS makes the creator's as entries come on, and nothing shows who that is.
    let may_be_creator = after.cluster().is_some_and(|cluster| {
        cluster.creator_is_admin != Some(false)
            && (cluster.is_new || before.mode() == Some(AuthMode::ConfigMap))
    });
    if eks.entries_of(Some(&key)).iter().any(may_be_its_own)
        || !eks.entries_of(None).is_empty()
        || may_be_creator
    {
        return None;
    }
    let is_certain = eks.has_every_entry
        || after.cluster().is_some_and(|cluster| cluster.is_new)
        || comparison.was.resolve(&key).entry().is_some();
    if is_certain {
        return Some(refused(
            "access policy",
            Some(arn),
            "that ARN has no access entry. Add one, and let the policy refer to it",
        ));
    }
    let message = format!(
        "EKS will refuse this access policy unless {arn} has an access entry,  and this change shows none."
    );
    Some(
        Finding::new(Rule::AccessEntryRefused, message)
            .remedied("Pass --aws to look for it.")
            .about(arn.as_str())
            .rated(Severity::Warning),
    )
}
