//! Whom a write removed or weakened, and whether that has been put right since.

use std::collections::HashSet;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::saved_entry::SavedEntry;
use crate::access::{Facts, Loss, Lost, Principal};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::{Entry, Key, PrincipalKey};
use crate::rules::{Comparison, Decision, Finding, Policy, Protection, Rule, Write};

/// What someone had before a write.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EarlierGrant {
    Entry(#[serde(serialize_with = "write_entry", deserialize_with = "read_entry")] Entry),
    AccessEntry(SavedEntry),
    Account(String),
    /// The creator, whose admin access rests on having no entry.
    NoEntry(String),
}

fn write_entry<S: Serializer>(entry: &Entry, serializer: S) -> Result<S::Ok, S::Error> {
    (entry.key, NewEntry::from(entry)).serialize(serializer)
}

fn read_entry<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Entry, D::Error> {
    <(Key, NewEntry)>::deserialize(deserializer).map(|(key, entry)| Entry {
        key,
        ..entry.as_entry()
    })
}

impl EarlierGrant {
    /// As a change in access names it.
    pub fn name(&self) -> String {
        match self {
            Self::Entry(entry) => entry.arn.clone(),
            Self::AccessEntry(entry) => entry.principal.clone(),
            Self::Account(account) => format!("account {account}"),
            Self::NoEntry(arn) => arn.clone(),
        }
    }

    pub fn key(&self) -> PrincipalKey {
        match self {
            Self::Entry(entry) => entry.principal.clone(),
            Self::AccessEntry(entry) => entry.arn().key(),
            _ => PrincipalKey::of(&self.name()),
        }
    }

    /// Whether `now` has all the protected access that this gave, bindings apart.
    pub fn is_held_by(&self, now: &Principal, policy: &Policy) -> bool {
        let alone = Facts::default().with_eks(|eks| {
            if let Self::AccessEntry(entry) = self {
                entry.add_to(eks);
            }
        });
        let had = match self {
            Self::Entry(entry) => policy.on(&alone).supposing(entry),
            Self::AccessEntry(_) => policy.on(&alone).resolve(&self.key()),
            Self::NoEntry(_) => return now.is_admin(),
            Self::Account(_) => return false,
        };
        // Nodes that run say more of their kind than an old entry does.
        let is_lost = |loss: &Loss| {
            policy.protects_from(&had, loss)
                && !(loss.of == Lost::Node && now.is_used && now.is_node())
        };
        now.gets_in != Some(false) && !had.losses(now).iter().any(is_lost)
    }

    /// Someone unprotected who was removed, and has been given any entry since, was dealt with by hand.
    pub fn is_mended(&self, was_removed: bool, now: Protection) -> bool {
        let map = now.facts.mapped();
        match self {
            Self::AccessEntry(_) => false,
            Self::Account(account) => map.accounts.contains(account),
            Self::NoEntry(_) => map
                .get(&self.key())
                .is_none_or(|entry| now.supposing(entry).is_admin()),
            Self::Entry(had) => map.get(&had.principal).is_some_and(|entry| {
                let without_bindings = Facts::default();
                let old = now.policy.on(&without_bindings).supposing(had);
                let is_protected = now.policy.protects(&old);
                let is_whole = |entry: &Entry| {
                    let own = now.supposing(entry);
                    now.policy.protected_losses(&old, &own).is_empty()
                        && (is_protected
                            || own.is_admin()
                            || had.groups_missing_from(entry).is_empty())
                };
                (was_removed && !is_protected)
                    || (is_whole(entry) && map.twins(&had.principal).iter().all(is_whole))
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
        let violated: HashSet<PrincipalKey> = decision
            .violations
            .iter()
            .filter_map(Finding::principal_key)
            .collect();
        let entries = before.principals().filter(|(key, old)| {
            violated.contains(key)
                || after
                    .get(key)
                    .is_none_or(|new| !old.groups_missing_from(new).is_empty())
        });
        let creators = decision
            .violations
            .iter()
            .filter(|violation| violation.rule == Rule::CreatorDemoted);
        let all = (entries.map(|(_, entry)| EarlierGrant::Entry(entry.clone())))
            .chain(
                creators.filter_map(|violation| violation.arn.clone().map(EarlierGrant::NoEntry)),
            )
            .chain(
                before
                    .accounts
                    .difference(&after.accounts)
                    .cloned()
                    .map(EarlierGrant::Account),
            );
        all.map(|had| {
            let is_approved = comparison.is_armed_for(&had.key());
            (had, is_approved)
        })
        .collect()
    }
}
