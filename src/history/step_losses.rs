//! Whom one change to RBAC, or in AWS, cost protected access.

use std::collections::HashSet;

use super::facts::RbacFact;
use super::harm::EarlierGrant;
use super::incident::{Loss, Source};
use super::ledger::{Ledger, Step};
use super::saved_entry::SavedEntry;
use crate::access::{Bound, Lost, Principal, PrincipalDiff};
use crate::aws_auth::PrincipalKey;
use crate::rules::{Approval, BindingsMode, Finding, Protection, Rule};
use crate::text::shown;

fn grant_of(own: &Principal, state: Protection) -> Option<EarlierGrant> {
    match own.entry().zip(state.facts.eks.seen()) {
        Some((entry, eks)) => SavedEntry::of(entry, eks).map(EarlierGrant::AccessEntry),
        None => own.map_entry().cloned().map(EarlierGrant::Entry),
    }
}

impl Step {
    /// Each with the words for its record.
    pub(super) fn losses(&self, states @ [was, is]: [Protection; 2]) -> Vec<(Loss, Finding)> {
        let lost = |before: &Principal, rule, words: String| {
            let finding = Finding::new(rule, words).about(before.arn());
            Some((Loss::new(grant_of(before, was)?, true, states), finding))
        };
        match self.source {
            _ if self.is_first => Vec::new(),
            Source::Aws => {
                let shifts = was.difference(*is);
                let found = shifts
                    .iter()
                    .filter_map(|shift @ PrincipalDiff { before, .. }| {
                        let loss = shift
                            .losses()
                            .into_iter()
                            .find(|loss| was.policy.protects_from(before, loss))?;
                        let (rule, kind) = match loss.of {
                            Lost::Node => (Rule::NodeAccessLost, "node"),
                            Lost::Admin => (Rule::AdminAccessLost, "admin"),
                            _ => (Rule::ProtectedAccessLost, "pinned"),
                        };
                        let (own, finding) = lost(
                            before,
                            rule,
                            format!("loses {kind} access ({})", loss.words),
                        )?;
                        Some((own, finding.because(shift.cause_in_aws())))
                    });
                found.collect()
            }
            _ if was.policy.bindings_mode == BindingsMode::Off => Vec::new(),
            _ => {
                // As in the webhook, an entry of the map counts even where an access entry hides it.
                let mapped = was
                    .facts
                    .mapped()
                    .principals()
                    .filter(|_| was.facts.map_may_count());
                let by_map = mapped.map(|(_, entry)| (was.supposing(entry), is.supposing(entry)));
                let by_entry = was
                    .everyone()
                    .filter(|own| own.entry().is_some() && own.is_admin())
                    .map(|own| {
                        let after = is.resolve(&own.key);
                        (own, after)
                    });
                let found = by_map.chain(by_entry).filter(|(before, after)| {
                    before.admin.is_granted() && !after.admin.is_granted()
                });
                let found = found.filter_map(|(before, _)| {
                    let (binding, words) = (
                        before.binding()?,
                        format!("loses admin access ({})", before.admin_grounds()),
                    );
                    let (own, finding) = lost(&before, Rule::AdminAccessLost, words)?;
                    let cause = format!(
                        "ClusterRoleBinding {} no longer makes it one",
                        shown(binding)
                    );
                    Some((
                        own,
                        Finding {
                            binding: Some(binding.clone()),
                            ..finding.because(cause)
                        },
                    ))
                });
                found.collect()
            }
        }
    }

    /// Gives a test of whether the loss of a principal in this step was meant.
    pub(super) fn approval(&self, was: Protection) -> impl Fn(&PrincipalKey) -> bool {
        let armed: Vec<_> = self
            .approvals
            .iter()
            .map(|own| Approval::on_map(own, was.facts.mapped(), self.at))
            .collect();
        move |key| {
            self.approved.contains(key.as_str())
                || armed.iter().any(|approval| approval.covers(key))
        }
    }
}

impl Ledger {
    pub(super) fn unbound_in(&self, step: &Step) -> impl Iterator<Item = &Bound> {
        self.rbac.ended_at(step.number).filter_map(|fact| {
            if let RbacFact::Subject(bound) = fact {
                Some(bound)
            } else {
                None
            }
        })
    }

    pub(super) fn strangers(&self, step: &Step, losses: &[Loss], was: Protection) -> Vec<Bound> {
        let mut bindings: HashSet<&str> = losses
            .iter()
            .filter_map(|loss| Some(loss.bound.as_ref()?.binding.as_str()))
            .collect();
        bindings.retain(|binding| self.has_ended(binding, step.number));
        let known = was.known_subjects();
        let is_stranger = |own: &&Bound| {
            bindings.contains(own.binding.as_str())
                && !known.contains(&(own.name.clone(), own.is_user))
        };
        self.unbound_in(step).filter(is_stranger).cloned().collect()
    }
}
