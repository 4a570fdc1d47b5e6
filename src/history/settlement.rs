//! Decides what became of the access that a version lost. A replica that let it through leaves a
//! record, so a loss is called unguarded only after that record has had time to arrive.

use std::collections::HashSet;

use anyhow::Result;

use super::harm::EarlierGrant;
use super::incident::Loss;
use super::let_through::{AdmittedWrite, Grounds};
use super::version::{Damage, Outcome, Version, loses_access};
use crate::access::BeforeAfter;
use crate::aws_auth::PrincipalKey;
use crate::rules::{ClusterState, Finding, Rule};

pub struct Settled {
    pub outcome: Outcome,
    pub losses: Vec<Loss>,
    /// Those whom it removed or weakened on purpose, which also ends an earlier loss of theirs.
    pub approved: HashSet<PrincipalKey>,
    /// False for a write that the guard never saw.
    pub was_seen: bool,
}

/// `records` are those that may explain it.
pub fn settle(
    version: &Version,
    previous: &Version,
    records: &[&AdmittedWrite],
    state: &ClusterState,
) -> Result<Settled> {
    let reason = version.break_glass_after(previous);
    version.rejudge(previous, state, |write, decision| {
        let grounds = |violation: &Finding| match violation.principal_key() {
            Some(key) => records.iter().filter_map(|record| record.grounds_for(&key)).max(),
            None => records.iter().filter(|record| record.object.is_none()).map(|record| record.overall).max(),
        };
        let approves = |grounds| match grounds {
            Some(Grounds::Approved) => true,
            Some(Grounds::BreakGlass) => reason.is_some_and(|reason| !version.has_seen(reason)),
            Some(Grounds::WarnMode | Grounds::Grant) | None => false,
        };
        let is_harmful = loses_access(write, &decision);
        let found = || decision.violations.iter().filter(|violation| is_harmful && violation.rule != Rule::Immutable);
        let was_seen = found().all(|loss| !loss.stands() || grounds(loss).is_some())
            && (!is_harmful || found().any(|loss| grounds(loss).is_some()));
        let (open, closed): (Vec<&Finding>, Vec<&Finding>) = found().partition(|loss| loss.stands() && !approves(grounds(loss)));
        let outcome = match open.iter().all(|loss| grounds(loss) == Some(Grounds::WarnMode)) {
            _ if !is_harmful => Outcome::Harmless,
            _ if open.is_empty() => Outcome::Approved,
            true => Outcome::Warned,
            false => Outcome::Unguarded,
        };
        let [open_keys, closed_keys] = [&open, &closed].map(|all| all.iter().filter_map(|loss| loss.principal_key()).collect::<HashSet<_>>());
        // One bad character costs every entry in the key, protected or not.
        let is_broken = open.iter().any(|loss| loss.rule == Rule::Unreadable);
        let (mut settled, states) = (Settled { outcome, losses: Vec::new(), approved: HashSet::new(), was_seen }, [write.before, write.after].map(|facts| state.policy.on(facts)));
        for (had, is_armed) in state.policy.harmed(write, &decision) {
            let key = had.key();
            let is_unread = matches!(&had, EarlierGrant::Entry(entry) if is_broken && write.after.mapped().unreadable(entry.key).is_some());
            let is_protected = open_keys.contains(&key) || (is_unread && !is_armed);
            if !is_protected && (is_armed || closed_keys.contains(&key) || outcome == Outcome::Approved) {
                settled.approved.insert(key);
            } else if !open.is_empty() {
                settled.losses.push(Loss::new(had, is_protected, states));
            }
        }
        settled
    })
}

/// What an earlier release settled, and listed as still missing.
pub fn recall(
    version: &Version,
    previous: &Version,
    damage: &Damage,
    state: &ClusterState,
) -> Result<Vec<Loss>> {
    let states = state
        .facts
        .around_write(previous.document()?, version.document()?);
    let BeforeAfter { before, after } = states.as_ref().map(|facts| facts.mapped());
    let added = after
        .principals()
        .filter(|(key, _)| before.get(key).is_none());
    let everyone = (before
        .principals()
        .map(|(_, entry)| EarlierGrant::Entry(entry.clone())))
    .chain(before.accounts.iter().cloned().map(EarlierGrant::Account))
    .chain(added.map(|(_, entry)| EarlierGrant::NoEntry(entry.arn.clone())));
    let losses = everyone.filter_map(|had| {
        let id = Damage::id(&had.key());
        let is_protected = damage.protected.contains(&id);
        (is_protected || damage.others.contains(&id)).then(|| {
            Loss::new(
                had,
                is_protected,
                [&states.before, &states.after].map(|facts| state.policy.on(facts)),
            )
        })
    });
    Ok(losses.collect())
}
