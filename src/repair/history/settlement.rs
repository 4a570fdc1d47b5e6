//! Decides what became of a stored loss. A replica that let it through leaves a record, so a loss is
//! called unguarded only after that record has had time to arrive. No I/O.

use std::collections::HashSet;

use anyhow::Result;

use super::let_through::{Grounds, LetThrough};
use super::version::{Damage, Outcome, Version};
use crate::aws_auth::PrincipalKey;
use crate::repair::harm::EarlierGrant;
use crate::rules::{ClusterState, Finding, Rule};

const MAX_NAMED_RECORDS: usize = 7;

pub struct Settled {
    pub outcome: Outcome,
    pub damage: Damage,
    /// False for a write that the guard never saw.
    pub was_seen: bool,
}

/// `None` while a record may still explain it.
pub fn settle(
    version: &Version,
    previous: &Version,
    records: &[LetThrough],
    state: &ClusterState,
    is_overdue: bool,
) -> Result<Option<Settled>> {
    let records: Vec<&LetThrough> = records.iter().filter(|record| record.lies_between(previous, version)).collect();
    let reason = version.break_glass_after(previous);
    version.rejudge(previous, state, |write, decision| {
        let grounds = |violation: &Finding| match violation.principal_key() {
            Some(key) => records.iter().filter_map(|record| record.grounds_for(&key)).max(),
            None => records.iter().map(|record| record.overall).max(),
        };
        let approves = |grounds| match grounds {
            Some(Grounds::Approved) => true,
            Some(Grounds::BreakGlass) => reason.is_some_and(|reason| !version.has_seen(reason)),
            Some(Grounds::WarnMode) | None => false,
        };
        let losses = || decision.violations.iter().filter(|violation| violation.rule != Rule::Immutable);
        let was_seen = losses().all(|loss| !loss.stands() || grounds(loss).is_some())
            && (losses().next().is_none() || losses().any(|loss| grounds(loss).is_some()));
        if !was_seen && !is_overdue {
            return None;
        }
        let (open, closed): (Vec<&Finding>, Vec<&Finding>) =
            losses().partition(|loss| loss.stands() && !approves(grounds(loss)));
        let keys = |losses: &[&Finding]| {
            losses.iter().filter_map(|loss| loss.principal_key()).collect::<HashSet<PrincipalKey>>()
        };
        let (open_keys, closed_keys) = (keys(&open), keys(&closed));
        // One bad character costs every entry in the key, protected or not.
        let is_broken = open.iter().any(|loss| loss.rule == Rule::Unreadable);
        let mut damage = Damage { checked_through: version.number, ..Damage::default() };
        for (had, is_approved) in state.policy.harmed(write, &decision) {
            let key = had.key();
            let is_unread =
                matches!(&had, EarlierGrant::Entry(entry) if is_broken && write.after.mapped().unreadable(entry.key).is_some());
            if open_keys.contains(&key) || (is_unread && !is_approved) {
                damage.protected.insert(Damage::id(&key));
            } else if !is_approved && !closed_keys.contains(&key) {
                damage.others.insert(Damage::id(&key));
            }
        }
        let outcome = match open.iter().all(|loss| grounds(loss) == Some(Grounds::WarnMode)) {
            _ if open.is_empty() => Outcome::Approved,
            true => Outcome::Warned,
            false => Outcome::Unguarded,
        };
        damage.records = records.iter().map(|record| record.name.clone()).take(MAX_NAMED_RECORDS).collect();
        damage.tidy();
        Some(Settled { outcome, damage, was_seen })
    })
}
