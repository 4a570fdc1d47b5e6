//! Finds the entries of the map that an access entry hides. While both are on, a principal's access
//! entry decides alone from the moment that it exists.

use super::proposed::ProposedChange;
use crate::access::{AccessEntry, Freshness, IN_EKS, Loss, Lost, Principal};
use crate::aws_auth::Entry;
use crate::rules::catalog::Rule;
use crate::rules::finding::Finding;
use crate::text::shown;

/// An entry of the map that grants more than the access entry that hides it.
pub struct Hidden<'a> {
    by_map: Principal<'a>,
    entry: &'a AccessEntry,
    /// The gravest thing that the access entry lacks.
    loss: Loss,
    /// Whether that is access which the settings protect.
    pub is_protected: bool,
    /// Whether the access entry lacked it before the change too.
    pub was_lost_already: bool,
}

pub fn hidden<'a>(change: &ProposedChange<'a>) -> Vec<Hidden<'a>> {
    let after = change.write.after;
    if !after.map_may_count() || after.cluster().is_some_and(|cluster| cluster.is_new) {
        return Vec::new();
    }
    change
        .mapped_at_any_time()
        .filter_map(|mapped| hidden_entry(change, mapped))
        .collect()
}

fn hidden_entry<'a>(change: &ProposedChange<'a>, mapped: &'a Entry) -> Option<Hidden<'a>> {
    let afterwards = change.will_be.resolve(&mapped.principal);
    let entry = afterwards.entry()?;
    if afterwards.is_unusable() {
        return None;
    }
    let is_stored = entry.freshness == Freshness::Stored;
    // Where the entry stays as it is, a binding that goes costs the map's entry just as much.
    let by_map = if is_stored {
        change.will_be.supposing(mapped)
    } else {
        change.was.supposing(mapped)
    };
    let loss = by_map
        .real_losses(&afterwards)
        .into_iter()
        .min_by_key(|loss| (!loss.is_vital(), !loss.is_certain))?;

    let now = change.was.resolve(&mapped.principal);
    let earlier_losses = match now.entry() {
        Some(_) => by_map.real_losses(&now),
        None => Vec::new(),
    };
    let was_lost_already = earlier_losses
        .iter()
        .any(|earlier| earlier.of == loss.of && earlier.is_certain);
    let is_worth_telling = if entry.origin == IN_EKS && was_lost_already {
        // An entry that this change does not touch is for `doctor` to report.
        false
    } else if !loss.is_certain {
        !(is_stored && now.has_the_same_as(&afterwards))
    } else {
        loss.is_vital() || !(is_stored || earlier_losses.contains(&loss))
    };
    if !is_worth_telling {
        return None;
    }

    let is_pinned_group = loss.of == Lost::Groups && change.policy.pinned_by(&afterwards).is_some();
    Some(Hidden {
        is_protected: loss.is_vital() || is_pinned_group,
        // Each group is a loss of its own, so an earlier one does not excuse the next.
        was_lost_already: was_lost_already && loss.is_vital(),
        by_map,
        entry,
        loss,
    })
}

impl Hidden<'_> {
    pub fn finding(&self, rule: Rule, change: &ProposedChange) -> Finding {
        let standing = if self.by_map.node.is_granted() {
            ", which makes it a node,"
        } else if self.by_map.admin.is_granted() {
            ", which makes it an admin,"
        } else {
            ","
        };
        let why = if self.loss.is_certain {
            &self.loss.words
        } else if self.loss.is_vital() {
            "it is not known to grant as much"
        } else {
            "its groups or its username are unknown until apply"
        };
        let arn = self.by_map.arn();
        let hides = format!(
            "hides the aws-auth entry of {}{standing} and {why}.",
            shown(arn)
        );
        let finding = match change.write.after.cluster() {
            Some(cluster) if self.entry.freshness == Freshness::ByEks => {
                Finding::new(rule, format!("The access entry that EKS makes {hides}"))
                    .at(&cluster.origin)
                    .remedied("Give whoever needs the rest a role of their own first.")
            }
            _ => Finding::new(rule, format!("An access entry {hides}"))
                .at(&self.entry.origin)
                .remedied("Give the access entry the same rights."),
        };
        finding.loss(arn, self.loss.of)
    }
}
