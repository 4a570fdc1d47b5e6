//! The access that a principal had before a loss, and whether it has that again.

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
    /// The cluster's creator, whose admin access rests on having no entry.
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
    /// The name that reports give the principal.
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

    /// A cluster that holds nothing but this, if it is an access entry.
    fn as_facts(&self) -> Facts {
        Facts::default().with_eks(|eks| {
            if let Self::AccessEntry(entry) = self {
                entry.add_to(eks);
            }
        })
    }

    /// Whether this made an admin, bindings apart.
    pub(super) fn makes_an_admin(&self, policy: &Policy) -> bool {
        let only_this_grant = self.as_facts();
        let cluster = policy.on(&only_this_grant);
        match self {
            Self::Entry(entry) => cluster.supposing(entry).admin.is_granted(),
            Self::AccessEntry(_) => cluster.resolve(&self.key()).admin.is_granted(),
            Self::NoEntry(_) => true,
            Self::Account(_) => false,
        }
    }

    /// Whether `now` has all the protected access that this gave, bindings apart.
    pub fn is_held_by(&self, now: &Principal, policy: &Policy) -> bool {
        let only_this_grant = self.as_facts();
        let had = match self {
            Self::Entry(entry) => policy.on(&only_this_grant).supposing(entry),
            Self::AccessEntry(_) => policy.on(&only_this_grant).resolve(&self.key()),
            Self::NoEntry(_) => return now.is_admin(),
            Self::Account(_) => return false,
        };
        // The nodes that run now show what kind of entry the role needs, better than its old one does.
        let is_lost = |loss: &Loss| {
            policy.protects_from(&had, loss)
                && !(loss.of == Lost::Node && now.is_used && now.is_node())
        };
        !now.is_seen_to_fail() && !had.losses(now).iter().any(is_lost)
    }

    /// Whether the map gives this again. Bindings are not looked at.
    pub fn is_mended(&self, was_removed: bool, now: Protection) -> bool {
        let map = now.facts.mapped();
        match self {
            Self::AccessEntry(_) => false,
            Self::Account(account) => map.accounts.contains(account),
            Self::NoEntry(_) => map
                .get(&self.key())
                .is_none_or(|entry| now.supposing(entry).is_admin()),
            Self::Entry(had) => is_entry_mended(had, was_removed, now),
        }
    }
}

fn is_entry_mended(had: &Entry, was_removed: bool, now: Protection) -> bool {
    let map = now.facts.mapped();
    let Some(entry) = map.get(&had.principal) else {
        return false;
    };
    let without_bindings = Facts::default();
    let old = now.policy.on(&without_bindings).supposing(had);
    let is_protected = now.policy.protects(&old);
    // Someone unprotected who was removed, and has been given any entry since, was dealt with by hand.
    if was_removed && !is_protected {
        return true;
    }
    let gives_it_back = |entry: &Entry| {
        let new = now.supposing(entry);
        let has_its_groups =
            is_protected || new.is_admin() || had.groups_missing_from(entry).is_empty();
        has_its_groups && now.policy.protected_losses(&old, &new).is_empty()
    };
    // The authenticator picks at random among entries that spell one ARN differently.
    gives_it_back(entry) && map.twins(&had.principal).iter().all(gives_it_back)
}

/// A principal whom a write removed or weakened, protected or not.
pub struct Harm {
    pub had: EarlierGrant,
    /// The map's `allow-removal` named it.
    pub is_approved: bool,
}

impl Policy {
    pub fn harmed(&self, write: &Write, decision: &Decision) -> Vec<Harm> {
        let comparison = Comparison::new(self, write);
        let before = write.before.mapped();
        let after = write.after.mapped();
        let protected: HashSet<PrincipalKey> = decision
            .violations
            .iter()
            .filter_map(Finding::principal_key)
            .collect();

        let mut grants = Vec::new();
        for (key, old) in before.principals() {
            let is_weakened = after
                .get(key)
                .is_none_or(|new| !old.groups_missing_from(new).is_empty());
            if is_weakened || protected.contains(key) {
                grants.push(EarlierGrant::Entry(old.clone()));
            }
        }
        for violation in &decision.violations {
            if let (Rule::CreatorDemoted, Some(arn)) = (violation.rule, &violation.arn) {
                grants.push(EarlierGrant::NoEntry(arn.clone()));
            }
        }
        grants.extend(
            before
                .accounts
                .difference(&after.accounts)
                .cloned()
                .map(EarlierGrant::Account),
        );

        let harm = |had: EarlierGrant| Harm {
            is_approved: comparison.is_armed_for(&had.key()),
            had,
        };
        grants.into_iter().map(harm).collect()
    }
}
