//! Gives principals back what they had, in the map and in RBAC together.

use std::collections::HashSet;

use super::map::{RepairedMap, repaired};
use super::rbac::{LiveRbac, LostBinding, Rebinding, rebound};
use crate::access::{Bound, Facts};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::{Document, Entry};
use crate::history::EarlierGrant;
use crate::rules::Protection;

#[derive(Clone)]
pub struct Returning {
    pub had: EarlierGrant,
    /// What made it an admin. It may be gone as well, or alone.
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

/// The first of several for one principal counts.
pub fn restoration(
    live: Protection,
    last_good: Option<&Document>,
    returning: &[Returning],
    objects: &LiveRbac,
) -> Result<Restoration, String> {
    let mut seen = HashSet::new();
    let returning: Vec<&Returning> = returning
        .iter()
        .filter(|own| seen.insert(own.had.key()))
        .collect();
    let mut grants: Vec<EarlierGrant> = returning
        .iter()
        .filter_map(|own| own.in_the_map(live))
        .collect();
    let mut map = repaired(live, last_good, &grants)?;
    let with_entries = live.facts.with_map(Some(map.document.clone()));
    let admins: Vec<_> = returning
        .iter()
        .filter_map(|own| Some((own.had.key(), own.binding.as_ref()?)))
        .collect();
    let rbac = rebound(live.policy.on(&with_entries), &admins, objects);
    if !rbac.regrouped.is_empty() {
        grants.splice(..0, rbac.regrouped.iter().cloned().map(EarlierGrant::Entry));
        map = repaired(live, last_good, &grants)?;
    }
    Ok(Restoration { map, rbac })
}

impl Returning {
    /// Where only a binding went, the entry keeps what it has become, and gains the name that was bound.
    fn in_the_map(&self, live: Protection) -> Option<EarlierGrant> {
        let (had, bound, now) = match (
            &self.had,
            &self.binding,
            live.facts.mapped().get(&self.had.key()),
        ) {
            (EarlierGrant::AccessEntry(_), ..) => return None,
            (EarlierGrant::Entry(had), Some(LostBinding { bound, .. }), Some(now))
                if !self.lost_its_entry =>
            {
                (had, bound, now)
            }
            _ => return Some(self.had.clone()),
        };
        let without_bindings = Facts::default();
        let [old, new] = [had, now].map(|entry| live.policy.on(&without_bindings).supposing(entry));
        if now.is_for_instances() != had.is_for_instances()
            || !live.policy.protected_losses(&old, &new).is_empty()
        {
            return Some(self.had.clone());
        }
        let is_bound = new
            .subjects()
            .any(|(name, is_user)| (&name, is_user) == (&bound.name, bound.is_user));
        (!is_bound).then(|| EarlierGrant::Entry(named(now, bound)))
    }
}

fn named(entry: &Entry, Bound { name, is_user, .. }: &Bound) -> Entry {
    let mut new = NewEntry::from(entry);
    if *is_user {
        new.username.clone_from(name)
    } else {
        new.groups.push(name.clone())
    }
    Entry {
        key: entry.key,
        ..new.as_entry()
    }
}
