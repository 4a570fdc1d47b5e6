//! Says which access the settings protect: that of nodes, of admins and of pinned principals.

use std::ops::Deref;

use super::catalog::Rule;
use super::settings::Policy;
use crate::access::{Access, Facts, Loss, Lost, Principal};
use crate::pattern::Pattern;
use crate::text::shown;

/// The settings, applied to one state of a cluster.
#[derive(Clone, Copy)]
pub struct Protection<'a> {
    pub policy: &'a Policy,
    access: Access<'a>,
}

impl<'a> Deref for Protection<'a> {
    type Target = Access<'a>;

    fn deref(&self) -> &Access<'a> {
        &self.access
    }
}

impl Protection<'_> {
    /// Whether nodes use the principal, or it is protected by what decides for it or by the entry in
    /// the map that this hides.
    pub(super) fn matters(self, principal: &Principal) -> bool {
        principal.is_used
            || self.policy.protects(principal)
            || principal
                .mapped
                .is_some_and(|mapped| self.policy.protects(&self.supposing(mapped)))
    }
}

impl Policy {
    pub fn on<'a>(&'a self, facts: &'a Facts) -> Protection<'a> {
        Protection {
            policy: self,
            access: Access {
                facts,
                declared: &self.declared,
            },
        }
    }

    /// The `--protect` pattern that matches the principal, with or without its path.
    pub fn pinned_by(&self, principal: &Principal) -> Option<&Pattern> {
        principal.matched_by(&self.protect)
    }

    pub fn protects(&self, principal: &Principal) -> bool {
        principal.node.is_granted()
            || principal.admin.is_granted()
            || self.pinned_by(principal).is_some()
    }

    /// Whether this loss of the principal's is one of protected access.
    pub fn protects_from(&self, had: &Principal, loss: &Loss) -> bool {
        loss.is_certain && self.guards_against(had, loss.of)
    }

    pub(super) fn guards_against(&self, had: &Principal, lost: Lost) -> bool {
        match lost {
            Lost::Node | Lost::Admin => true,
            Lost::Login | Lost::Groups | Lost::Policies => self.pinned_by(had).is_some(),
            Lost::Username => false,
        }
    }

    /// The gravest protected access that the principal would lose if nobody could assume it.
    pub(super) fn at_stake(&self, principal: &Principal) -> Option<Lost> {
        if principal.is_seen_to_fail() {
            return None;
        }
        let serves_nodes = principal
            .nodes
            .iter()
            .any(|(_, gets_in)| *gets_in != Some(false));
        // Nodes that use a role get in somehow, even if what lets them in was not seen.
        let has_unseen_way_in =
            principal.is_used && principal.entry().is_none() && principal.mapped.is_none();
        if principal.is_node() || serves_nodes || has_unseen_way_in {
            Some(Lost::Node)
        } else if principal.is_admin() || (principal.admin.is_granted() && principal.may_be_admin())
        {
            Some(Lost::Admin)
        } else if self.pinned_by(principal).is_some() {
            Some(Lost::Login)
        } else {
            None
        }
    }

    /// Each kind of protected access that goes between two entries of the map, with what goes in words.
    pub fn protected_losses(&self, old: &Principal, new: &Principal) -> Vec<(Rule, String)> {
        let mut protected = Vec::new();
        for Loss { of, words, .. } in old.losses(new) {
            let pin = self.pinned_by(old).map(|pattern| shown(pattern.as_str()));
            protected.push(match (of, pin) {
                (Lost::Node, _) => (Rule::NodeAccessLost, format!("loses node access ({words})")),
                (Lost::Admin, _) => (
                    Rule::AdminAccessLost,
                    format!("loses admin access ({words})"),
                ),
                (Lost::Login, Some(pin)) if new.map_entry().is_none() => (
                    Rule::ProtectedAccessLost,
                    format!("loses access protected by --protect {pin}"),
                ),
                (Lost::Groups, Some(pin)) => (
                    Rule::ProtectedAccessLost,
                    format!("loses {words}, protected by --protect {pin}"),
                ),
                _ => continue,
            });
        }
        protected
    }
}
