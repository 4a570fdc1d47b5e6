//! Whom a write removed or weakened, and whether that has been put right since.

use std::collections::HashSet;

use crate::aws_auth::{Entry, PrincipalKey};
use crate::rules::{Comparison, Decision, Finding, Policy, Protection, Rule, Write};

/// What someone had before a write.
#[derive(Clone, Debug)]
pub enum EarlierGrant {
    Entry(Entry),
    Account(String),
    /// The creator, whose admin access rests on having no entry.
    NoEntry(String),
}

impl EarlierGrant {
    /// As a change in access names it.
    pub fn name(&self) -> String {
        match self {
            Self::Entry(entry) => entry.arn.clone(),
            Self::Account(account) => format!("account {account}"),
            Self::NoEntry(arn) => arn.clone(),
        }
    }

    pub fn key(&self) -> PrincipalKey {
        PrincipalKey::of(&self.name())
    }

    /// Someone unprotected who was removed, and has been given any entry since, was dealt with by hand.
    pub fn is_mended(&self, was_removed: bool, now: Protection) -> bool {
        let map = now.facts.mapped();
        match self {
            Self::Account(account) => map.accounts.contains(account),
            Self::NoEntry(_) => map.get(&self.key()).is_none_or(|entry| now.supposing(entry).is_admin()),
            Self::Entry(had) => map.get(&had.principal).is_some_and(|entry| {
                let old = now.supposing(had);
                let is_protected = now.policy.protects(&old);
                let is_whole = |entry: &Entry| {
                    // What protected it, such as a binding, may have gone since.
                    now.policy.protected_losses(&old, &now.supposing(entry)).is_empty()
                        && (is_protected || had.groups_missing_from(entry).is_empty())
                };
                (was_removed && !is_protected) || (is_whole(entry) && map.twins(&had.principal).iter().all(is_whole))
            }),
        }
    }
}

impl Policy {
    /// Everyone whom the write removed or weakened, protected or not, each with whether the map's
    /// `allow-removal` approved that.
    pub fn harmed(&self, write: &Write, decision: &Decision) -> Vec<(EarlierGrant, bool)> {
        let comparison = Comparison::new(self, write);
        let Comparison { before, after, .. } = comparison;
        let violated: HashSet<PrincipalKey> = decision.violations.iter().filter_map(Finding::principal_key).collect();
        let entries = before.principals().filter(|(key, old)| {
            violated.contains(key) || after.get(key).is_none_or(|new| !old.groups_missing_from(new).is_empty())
        });
        let creators = decision.violations.iter().filter(|violation| violation.rule == Rule::CreatorDemoted);
        let all = (entries.map(|(_, entry)| EarlierGrant::Entry(entry.clone())))
            .chain(creators.filter_map(|violation| violation.arn.clone().map(EarlierGrant::NoEntry)))
            .chain(before.accounts.difference(&after.accounts).cloned().map(EarlierGrant::Account));
        all.map(|had| {
            let is_approved = comparison.is_armed_for(&had.key());
            (had, is_approved)
        })
        .collect()
    }
}
