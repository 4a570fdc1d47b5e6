//! Finds the binding that last made an admin of someone. An approved removal leaves no open loss to
//! say so, and `restore --arn` undoes that too.

use super::costs::grant_of;
use super::earlier_grant::EarlierGrant;
use super::facts::AwsFact;
use super::ledger::Ledger;
use super::saved_entry::SavedEntry;
use super::step::Step;
use super::version::Versions;
use crate::access::{Bound, Facts};
use crate::aws_auth::{AuthMap, Entry, PrincipalKey};
use crate::rules::Protection;

pub struct LastBinding {
    pub had: EarlierGrant,
    pub bound: Bound,
    /// The last step after which the binding was still there.
    pub step: u64,
}

impl Ledger {
    /// Gives `None` if the principal is an admin now. It also gives `None` if the principal's entry has
    /// changed since the binding went, because today's entry may match that binding only by chance.
    pub fn last_binding_of(
        &self,
        key: &PrincipalKey,
        versions: &Versions,
        live: Protection,
    ) -> Option<LastBinding> {
        let with_live_map = |facts: Facts| Facts {
            map: live.facts.map.clone(),
            ..facts
        };
        let now = with_live_map(Facts {
            rbac: live.facts.rbac.clone(),
            ..self.latest_aws()
        });
        if live.policy.on(&now).resolve(key).admin.is_granted() {
            return None;
        }
        for removal in self.removals_from_rbac() {
            let step = removal.number.saturating_sub(1);
            let then = with_live_map(self.facts_at(step));
            let cluster = live.policy.on(&then);
            let principal = cluster.resolve(key);
            let Some(bound) = principal.bound() else {
                continue;
            };
            let had = grant_of(&principal, cluster)?;
            let is_unchanged = match &had {
                EarlierGrant::Entry(entry) => is_in_each_version(entry, versions, removal),
                EarlierGrant::AccessEntry(entry) => self.still_has(entry),
                EarlierGrant::Account(_) | EarlierGrant::NoEntry(_) => false,
            };
            return is_unchanged.then_some(LastBinding { had, bound, step });
        }
        None
    }

    /// The steps in this cluster that took something out of RBAC, newest first.
    fn removals_from_rbac(&self) -> impl Iterator<Item = &Step> {
        let oldest = self.own_from.max(self.kept_from);
        let newest_first = self.steps.iter().rev();
        newest_first
            .take_while(move |step| step.number > oldest)
            .filter(|step| self.rbac.ended_at(step.number).next().is_some())
    }

    fn still_has(&self, entry: &SavedEntry) -> bool {
        let mut facts = self.aws.at(u64::MAX);
        facts.any(|fact| matches!(fact, AwsFact::Entry(now) if now == entry))
    }
}

/// Whether the map has held this entry ever since that step.
fn is_in_each_version(entry: &Entry, versions: &Versions, since: &Step) -> bool {
    versions.contains_key(&since.after_version)
        && versions.range(since.after_version..).all(|(_, version)| {
            let map = AuthMap::of(version.document().ok().flatten().as_ref());
            let saved = map.get(&entry.principal);
            saved.is_some_and(|saved| saved.grants_the_same_as(entry))
        })
}
