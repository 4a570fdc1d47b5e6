//! Gives principals back what they had, in the map and in RBAC together.

use std::collections::HashSet;

use super::map::{RepairedMap, repaired};
use super::rbac::{LiveRbac, LostBinding, Rebinding, rebound, with_subject};
use crate::access::Facts;
use crate::aws_auth::{Document, Entry};
use crate::history::EarlierGrant;
use crate::rules::Protection;

/// One principal that is to get its access back.
#[derive(Clone)]
pub struct Returning {
    pub had: EarlierGrant,
    /// The binding that made it an admin. That may have gone with the entry, or alone, or not at all.
    pub binding: Option<LostBinding>,
    pub lost_its_entry: bool,
}

impl From<EarlierGrant> for Returning {
    fn from(had: EarlierGrant) -> Self {
        Self {
            had,
            binding: None,
            lost_its_entry: true,
        }
    }
}

pub struct Restoration {
    pub map: RepairedMap,
    pub rbac: Rebinding,
}

/// If a principal is listed several times, the first counts. An error says why the map cannot be
/// repaired.
pub fn restoration(
    live: Protection,
    last_good: Option<&Document>,
    returning: &[Returning],
    live_rbac: &LiveRbac,
) -> Result<Restoration, String> {
    let mut seen = HashSet::new();
    let mut grants = Vec::new();
    let mut admins = Vec::new();
    for principal in returning {
        let key = principal.had.key();
        if !seen.insert(key.clone()) {
            continue;
        }
        grants.extend(principal.grant_in_the_map(live));
        if let Some(binding) = &principal.binding {
            admins.push((key, binding));
        }
    }

    let mut map = repaired(live, last_good, &grants)?;
    let with_entries = live.facts.with_map(Some(map.document.clone()));
    let rbac = rebound(live.policy.on(&with_entries), &admins, live_rbac);
    if !rbac.regrouped.is_empty() {
        // These entries gain a group. They go first, so that they count in place of the old ones.
        let regrouped = rbac.regrouped.iter().cloned().map(EarlierGrant::Entry);
        map = repaired(live, last_good, &Vec::from_iter(regrouped.chain(grants)))?;
    }
    Ok(Restoration { map, rbac })
}

impl Returning {
    /// Gives what to write to the map, if anything. Where only a binding went, the entry keeps what
    /// it has become, and gains the name that was bound.
    fn grant_in_the_map(&self, live: Protection) -> Option<EarlierGrant> {
        if let EarlierGrant::AccessEntry(_) = self.had {
            return None;
        }
        if !self.lost_its_entry
            && let EarlierGrant::Entry(old) = &self.had
            && let Some(LostBinding { bound, .. }) = &self.binding
            && let Some(current) = live.facts.mapped().get(&self.had.key())
            && is_as_good_without_bindings(live, old, current)
        {
            let no_facts = Facts::default();
            let principal = live.policy.on(&no_facts).supposing(current);
            let is_bound = principal
                .subjects()
                .any(|(name, is_user)| name == bound.name && is_user == bound.is_user);
            if is_bound {
                return None;
            }
            return Some(EarlierGrant::Entry(with_subject(current, bound)));
        }
        Some(self.had.clone())
    }
}

fn is_as_good_without_bindings(live: Protection, old: &Entry, current: &Entry) -> bool {
    let no_facts = Facts::default();
    let alone = live.policy.on(&no_facts);
    let losses = live
        .policy
        .protected_losses(&alone.supposing(old), &alone.supposing(current));
    losses.is_empty() && old.is_for_instances() == current.is_for_instances()
}
