//! Finds the admins who are not on the list: those of a cluster, and those whom a change makes.
//!
//! `resolve` says who is an admin. The patterns are tried only on those, and in a write only on the
//! new ones, so a long list costs a review next to nothing.

use std::collections::BTreeMap;

use super::comparison::Comparison;
use super::protection::Protection;
use crate::access::{Bound, Facts, Obstacle, Principal};
use crate::aws_auth::PrincipalKey;

impl<'a> Protection<'a> {
    /// The admins whom the list does not allow.
    pub fn unlisted_admins(self) -> Vec<Principal<'a>> {
        if !self.policy.allowed_admins.is_set() {
            return Vec::new();
        }
        let mut admins = BTreeMap::new();
        for Principal { key, .. } in self.everyone().chain(self.admins_by_account()) {
            if let Some(admin) = self.as_admin(&key)
                && !awaits_an_instance(&admin)
                && !self.policy.allowed_admins.allows(&admin)
                && !self.is_listed_by_its_roles(&key)
            {
                admins.insert(key, admin);
            }
        }
        admins.into_values().collect()
    }

    /// A subject that stands for every caller counts as one. With no list there are none.
    pub fn count_admins_not_allowed(self) -> usize {
        if !self.policy.allowed_admins.is_set() {
            return 0;
        }
        self.unlisted_admins().len() + self.everyone_as_admin().len()
    }

    /// The bindings that make an admin of every caller. No list allows those.
    pub fn everyone_as_admin(self) -> Vec<Bound> {
        let rbac = self.facts.rbac.seen();
        rbac.map(|rbac| rbac.admins_that_are_everyone())
            .unwrap_or_default()
    }

    /// Resolves the principal, if a login of its may be an admin's. Where the map spells one ARN in
    /// several ways, the authenticator may pick any of those entries.
    fn as_admin(self, key: &PrincipalKey) -> Option<Principal<'a>> {
        let principal = self.resolve(key);
        let twins = match principal.map_entry() {
            Some(_) => self.facts.mapped().twins(key),
            None => &[],
        };
        std::iter::once(principal)
            .chain(twins.iter().map(|twin| self.supposing(twin)))
            .find(|login| {
                login.admin.is_granted() && (login.obstacle.is_none() || awaits_an_instance(login))
            })
    }
}

/// An entry that only EC2 instances can use fails while none runs with the role. Starting one takes
/// no write that we could refuse, so the grant has to be refused beforehand.
fn awaits_an_instance(principal: &Principal) -> bool {
    principal.obstacle == Some(Obstacle::OnlyForInstances) && principal.key.is_role()
}

/// A principal whom a change makes an admin.
pub struct NewAdmin<'a> {
    pub principal: Principal<'a>,
    /// The change only gives back what was lost, and the list never stops that.
    pub is_restored: bool,
}

pub type NewAdmins<'a> = BTreeMap<PrincipalKey, NewAdmin<'a>>;

impl<'a> Comparison<'a> {
    /// Everyone who is an admin afterwards, and was none before.
    pub fn new_admins(&self) -> NewAdmins<'a> {
        let by_account = self.will_be.admins_by_account();
        let changed = self.diffs().iter().map(|diff| &diff.after);
        let mut admins = NewAdmins::new();
        for Principal { key, .. } in changed.chain(&by_account) {
            if let Some(principal) = self.will_be.as_admin(key)
                && self.is_more_than_before(&principal)
            {
                let admin = NewAdmin {
                    principal,
                    is_restored: self.has_lost_admin_access(key),
                };
                admins.insert(key.clone(), admin);
            }
        }
        admins
    }

    /// Those of the new admins whom the list does not allow.
    pub fn new_unlisted_admins(&self) -> NewAdmins<'a> {
        let list = &self.policy.allowed_admins;
        if !list.is_set() {
            return NewAdmins::new();
        }
        let mut admins = self.new_admins();
        admins.retain(|_, admin| !list.allows(&admin.principal));
        admins
    }

    /// The subjects that stand for every caller, and that the change makes admins.
    pub fn everyone_as_new_admin(&self) -> Vec<Bound> {
        let before = self.was.everyone_as_admin();
        let mut subjects = self.will_be.everyone_as_admin();
        subjects.retain(|subject| before.iter().all(|old| old.name != subject.name));
        subjects
    }

    /// Lifting the limit to instances from an entry also makes an admin.
    fn is_more_than_before(&self, admin: &Principal) -> bool {
        match self.was.as_admin(&admin.key) {
            Some(had) => admin.is_admin() && !had.is_admin(),
            None => true,
        }
    }

    /// If this is false, none of the new admins is a restored one.
    pub fn may_restore_an_admin(&self) -> bool {
        !self.was.facts.lost_admins.is_empty() || self.starts_from_a_damaged_map()
    }

    fn starts_from_a_damaged_map(&self) -> bool {
        self.was.facts.map.seen().is_some_and(|map| !map.is_sound())
    }

    /// Whether the principal's loss is open, or the map is gone or unreadable and last had it as an
    /// admin. Damage that was approved opens no loss, yet the nodes need the map back.
    fn has_lost_admin_access(&self, key: &PrincipalKey) -> bool {
        let before = self.was.facts;
        if before.lost_admins.contains(key) {
            return true;
        }
        if !self.starts_from_a_damaged_map() {
            return false;
        }
        let while_sound = Facts {
            map: before.last_sound_map.clone(),
            ..before.clone()
        };
        self.policy.on(&while_sound).as_admin(key).is_some()
    }
}
