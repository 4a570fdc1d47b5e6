//! Which access the settings protect.

use std::ops::Deref;

use super::list::Rule;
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

    /// A pattern may hold a path, which only IAM and EKS show.
    pub fn pinned_by(&self, principal: &Principal) -> Option<&Pattern> {
        let with_path =
            |pattern: &Pattern| pattern.matches(&principal.iam_arn().as_str().to_lowercase());
        self.protect
            .iter()
            .find(|pattern| pattern.matches(principal.key.as_str()) || with_path(pattern))
    }

    pub fn protects(&self, principal: &Principal) -> bool {
        principal.node.is_granted()
            || principal.admin.is_granted()
            || self.pinned_by(principal).is_some()
    }

    /// Whether this loss of a principal's is one of protected access.
    pub fn protects_from(&self, had: &Principal, loss: &Loss) -> bool {
        loss.is_certain
            && (loss.is_vital() || (loss.of != Lost::Username && self.pinned_by(had).is_some()))
    }

    /// Each kind of protected access that goes between two entries of the map, with what goes in words.
    pub fn protected_losses(&self, old: &Principal, new: &Principal) -> Vec<(Rule, String)> {
        let pin = || {
            self.pinned_by(old)
                .map(|pattern| format!("protected by --protect {}", shown(pattern.as_str())))
        };
        let protected = old
            .losses(new)
            .into_iter()
            .filter_map(|Loss { of, words, .. }| match of {
                Lost::Node => Some((Rule::NodeAccessLost, format!("loses node access ({words})"))),
                Lost::Admin => Some((
                    Rule::AdminAccessLost,
                    format!("loses admin access ({words})"),
                )),
                Lost::Login if new.map_entry().is_none() => Some((
                    Rule::ProtectedAccessLost,
                    format!("loses access {}", pin()?),
                )),
                Lost::Groups => Some((
                    Rule::ProtectedAccessLost,
                    format!("loses {words}, {}", pin()?),
                )),
                Lost::Login | Lost::Policies | Lost::Username => None,
            });
        protected.collect()
    }
}
