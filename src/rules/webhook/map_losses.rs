//! Finds the principals who lose what the map gave them. The rules for nodes, admins and pinned
//! principals share this, since twin entries and the search for a cause are the same for all three.

use std::iter::once;

use super::cause::Causes;
use crate::access::{Lost, Principal};
use crate::aws_auth::Entry;
use crate::rules::catalog::Rule;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::settings::BindingsMode;
use crate::text::shown;

/// Each is compared with every twin, and nobody spells one ARN in more ways than this by accident.
const MAX_TWINS_AS_BASELINE: usize = 3;

/// One kind of access that the map gives and a rule protects.
pub struct Guarded<'a> {
    pub rule: Rule,
    pub lost: Lost,
    pub is_held_by: &'a dyn Fn(&Principal) -> bool,
}

struct EntryLoss<'a> {
    words: String,
    old: &'a Entry,
    new: Option<&'a Entry>,
}

impl Guarded<'_> {
    pub fn findings(&self, comparison: &Comparison) -> Vec<Finding> {
        let mut losses = Vec::new();
        for diff in comparison.diffs() {
            let has_twins = !comparison.before.twins(&diff.before.key).is_empty();
            if let Some(winner) = diff.before.map_entry()
                && (has_twins || (self.is_held_by)(&diff.before))
            {
                losses.extend(self.loss_of(comparison, winner));
            }
        }
        if losses.is_empty() {
            return Vec::new();
        }
        let causes = Causes::new(comparison);
        losses
            .into_iter()
            .filter_map(|loss| self.finding(comparison, loss, &causes))
            .collect()
    }

    /// Says what goes between two entries, if it is this kind of access.
    fn words(&self, comparison: &Comparison, old: &Principal, new: &Principal) -> Option<String> {
        let losses = comparison.policy.protected_losses(old, new);
        let (_, words) = losses.into_iter().find(|(rule, _)| *rule == self.rule)?;
        Some(words)
    }

    /// The authenticator picks among twins at random. So access that was certain is lost to one weak
    /// twin, and access that was a matter of luck is lost with the last strong one.
    fn loss_of<'a>(&self, comparison: &Comparison<'a>, winner: &'a Entry) -> Option<EntryLoss<'a>> {
        let Comparison { was, will_be, .. } = comparison;
        let key = &winner.principal;
        let old_entries = || once(winner).chain(comparison.before.twins(key));
        let olds: Vec<Principal> = old_entries().map(|entry| was.supposing(entry)).collect();
        let mut news = vec![will_be.by_map_alone(key)];
        for twin in comparison.after.twins(key) {
            news.push(will_be.supposing(twin));
        }

        for (entry, old) in old_entries().zip(&olds).take(1 + MAX_TWINS_AS_BASELINE) {
            let weaker = news
                .iter()
                .find_map(|new| Some((new, self.words(comparison, old, new)?)));
            let Some((new, words)) = weaker else {
                continue;
            };
            let lacks_it = |other: &Principal| self.words(comparison, old, other).is_some();
            let was_certain = olds.len() == 1 || !olds.iter().any(lacks_it);
            if was_certain || news.iter().all(lacks_it) {
                return Some(EntryLoss {
                    words,
                    old: entry,
                    new: new.map_entry(),
                });
            }
        }
        None
    }

    fn finding(
        &self,
        comparison: &Comparison,
        loss: EntryLoss,
        causes: &Causes,
    ) -> Option<Finding> {
        let EntryLoss { words, old, new } = loss;
        let finding = Finding::new(self.rule, words).loss(&old.arn, self.lost);

        // RBAC is the cause if the new entry would have kept the access under the old bindings.
        let had = comparison.was.supposing(old);
        if let (Some(binding), Some(new)) = (had.binding(), new)
            && self
                .words(comparison, &had, &comparison.was.supposing(new))
                .is_none()
        {
            if comparison.policy.bindings_mode == BindingsMode::Off {
                return None;
            }
            return Some(finding.by_binding(binding).because(unbound(binding)));
        }

        let mut cause = causes.of(old, new);
        if self.lost == Lost::Node
            && let Some(nodes) = comparison.write.before.nodes.seen()
        {
            cause = format!("{cause}; {}", nodes.describe_use(&old.principal));
        }
        Some(finding.because(cause))
    }
}

/// The cause of an admin's loss that comes from RBAC.
pub fn unbound(binding: &str) -> String {
    format!(
        "ClusterRoleBinding {} no longer makes it one",
        shown(binding)
    )
}
