//! The `AwsAuthState` named `admins`: who is an admin by a binding, and who has stopped being one.
//! A loss is found by comparing it with the cluster, so one that no replica saw is found too. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FORMAT;
use super::let_through::{Grounds, LetThrough};
use crate::access::{Fact, Facts, RbacObject};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::{Document, Entry, PrincipalKey};
use crate::rules::{Approval, BindingsMode, ClusterState, Protection};

pub const NAME: &str = "admins";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdminLedger {
    format: u32,
    admins: Vec<Admin>,
    /// The bindings and roles that make them admins, by kind and name.
    objects: BTreeMap<String, Value>,
    /// Oldest first.
    pub losses: Vec<BindingLoss>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Admin {
    entry: NewEntry,
    since: Timestamp,
    objects: Vec<String>,
}

/// The admins that one change to RBAC cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingLoss {
    pub noticed_at: Timestamp,
    admins: Vec<Admin>,
    /// As they were.
    objects: BTreeMap<String, Value>,
    /// The record of the replica that let it through may still arrive.
    pub is_pending: bool,
}

impl Default for AdminLedger {
    fn default() -> Self {
        Self { format: FORMAT, admins: Vec::new(), objects: BTreeMap::new(), losses: Vec::new() }
    }
}

fn read<'a>(manifests: impl IntoIterator<Item = &'a Value>) -> Vec<Arc<RbacObject>> {
    manifests.into_iter().filter_map(|manifest| RbacObject::read(manifest).ok()).map(Arc::new).collect()
}

fn is_admin_now(admin: &Admin, now: Protection) -> bool {
    now.by_map_alone(&admin.entry.key()).admin.is_granted()
}

impl BindingLoss {
    pub fn entries(&self) -> impl Iterator<Item = &NewEntry> {
        self.admins.iter().map(|admin| &admin.entry)
    }

    /// What made this one an admin.
    pub fn objects_of(&self, key: &PrincipalKey) -> Vec<Arc<RbacObject>> {
        let own = self.admins.iter().filter(|admin| admin.entry.key() == *key).flat_map(|admin| &admin.objects);
        read(own.filter_map(|name| self.objects.get(name)))
    }

    /// The cluster with and without what was lost, for those who lost it, and one object that went or changed.
    pub fn states(&self, now: &Facts) -> ([Facts; 2], Option<Arc<RbacObject>>) {
        let text = crate::aws_auth::edit::appended(
            crate::aws_auth::Key::Roles,
            "",
            &self.entries().cloned().collect::<Vec<_>>(),
        );
        let map = Document {
            data: text.map(|text| ("mapRoles".to_owned(), text)).into_iter().collect(),
            ..Document::default()
        };
        let (after, objects) = (now.with_map(Some(map)), read(self.objects.values()));
        let changed = objects
            .iter()
            .find(|old| now.rbac.seen().and_then(|rbac| rbac.get(old)).is_none_or(|new| new != *old))
            .cloned();
        ([Facts { rbac: Fact::of_cluster(objects), ..after.clone() }, after], changed)
    }
}

impl AdminLedger {
    /// Brings it up to date with the cluster. `read_at` is from before the facts were read.
    pub fn observe(&mut self, state: &ClusterState, read_at: Timestamp) {
        let (now, facts) = (state.protection(), &state.facts);
        let Some(rbac) = facts.rbac.seen().filter(|_| facts.rbac.is_whole() && facts.map.is_whole()) else { return };
        if state.policy.bindings_mode == BindingsMode::Off {
            return *self = Self::default();
        }
        let since: BTreeMap<PrincipalKey, Timestamp> =
            self.admins.iter().map(|admin| (admin.entry.key(), admin.since)).collect();
        let old_objects = std::mem::take(&mut self.objects);
        let mut lost = std::mem::take(&mut self.admins);
        // An entry that goes while its binding stays is a matter for the map's history.
        lost.retain(|admin| !now.supposing(&admin.entry.as_entry()).admin.is_granted() && !is_admin_now(admin, now));
        lost.retain(|admin| {
            let objects = read(admin.objects.iter().filter_map(|name| old_objects.get(name)));
            let changed = objects
                .iter()
                .filter(|old| rbac.get(old) != Some(old))
                .flat_map(|old| [Some(old), rbac.get(old)])
                .flatten();
            let overrides =
                changed.map(|object| object.overrides()).chain(facts.document().map(|map| &map.annotations));
            !overrides.into_iter().any(|own| Approval::on_map(own, facts.mapped(), read_at).covers(&admin.entry.key()))
        });
        if !lost.is_empty() {
            let objects = old_objects
                .into_iter()
                .filter(|(name, _)| lost.iter().any(|admin| admin.objects.contains(name)))
                .collect();
            self.losses.push(BindingLoss { noticed_at: read_at, admins: lost, objects, is_pending: true });
        }
        self.retain_losses(|admin| !is_admin_now(admin, now));

        let no_rbac = Facts::default();
        let is_bound = |entry: &Entry| {
            now.supposing(entry).admin.is_granted() && !state.policy.on(&no_rbac).supposing(entry).admin.is_granted()
        };
        for (key, entry) in facts.mapped().principals().filter(|(_, entry)| is_bound(entry)) {
            let objects = now.supposing(entry).binding().map(|binding| rbac.chain_of(binding)).unwrap_or_default();
            let names = objects.iter().map(|object| object.to_string()).collect();
            self.admins.push(Admin {
                entry: entry.into(),
                since: since.get(key).copied().unwrap_or(read_at),
                objects: names,
            });
            for object in objects {
                self.objects.entry(object.to_string()).or_insert_with(|| object.manifest());
            }
        }
    }

    /// Closes the pending losses that a record approves. Gives those that no record explains in time.
    pub fn settle(&mut self, records: &[LetThrough], is_overdue: impl Fn(Timestamp) -> bool) -> Vec<BindingLoss> {
        let mut unguarded = Vec::new();
        for loss in self.losses.iter_mut().filter(|loss| loss.is_pending) {
            let grounds = |admin: &Admin| {
                records
                    .iter()
                    .filter(|record| record.is_since(admin.since))
                    .filter_map(|record| record.grounds_for(&admin.entry.key()))
                    .max()
            };
            loss.admins.retain(|admin| grounds(admin).is_none_or(|grounds| grounds == Grounds::WarnMode));
            let was_seen = loss.admins.iter().all(|admin| grounds(admin).is_some());
            loss.is_pending = !was_seen && !is_overdue(loss.noticed_at);
            unguarded.extend((!was_seen && !loss.is_pending).then(|| loss.clone()));
        }
        self.retain_losses(|_| true);
        unguarded
    }

    pub fn accept(&mut self, keys: &[PrincipalKey]) {
        self.retain_losses(|admin| !keys.contains(&admin.entry.key()));
    }

    fn retain_losses(&mut self, stays: impl Fn(&Admin) -> bool) {
        self.losses.iter_mut().for_each(|loss| loss.admins.retain(&stays));
        self.losses.retain(|loss| !loss.admins.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::Caller;
    use crate::access::binding;
    use crate::rules::tests::{ROLE, approving, entry, map, now};
    use crate::rules::{Policy, Write};
    use crate::store::Occurrence;

    fn state(map: Document, groups: &[&str]) -> ClusterState {
        let bindings = groups.iter().map(|group| binding(group, "cluster-admin", "Group", group));
        let rbac = Fact::of_cluster(bindings.chain([Arc::new(RbacObject::cluster_admin())]));
        ClusterState { facts: Facts { rbac, ..Facts::default().with_map(Some(map)) }, ..ClusterState::default() }
    }

    fn lost_after(steps: &[ClusterState]) -> AdminLedger {
        let mut state = AdminLedger::default();
        steps.iter().for_each(|step| state.observe(step, now()));
        state
    }

    #[test]
    fn a_loss_is_open_until_the_principal_is_an_admin_again_whatever_becomes_of_its_entry() {
        let sre = || map(&entry("sre", "sre", "sre, oncall"));
        let open = |later: &[ClusterState]| lost_after(&[&[state(sre(), &["sre"])], later].concat()).losses.len();
        assert_eq!(open(&[state(sre(), &[])]), 1);
        assert_eq!(open(&[state(sre(), &[]), state(map(""), &[])]), 1);
        assert_eq!(open(&[state(map(""), &[])]), 1, "both went while no replica ran");
        assert_eq!(open(&[state(sre(), &[]), state(sre(), &["oncall"])]), 0);
        assert_eq!(open(&[state(sre(), &["oncall"])]), 0);
        assert_eq!(open(&[state(map(""), &["sre"]), state(map(""), &[])]), 0);
        assert_eq!(open(&[state(approving(sre(), "@sre", None), &[])]), 0);
    }

    #[test]
    fn a_record_explains_a_loss_and_only_an_approval_closes_it() {
        let sre = map(&entry("sre", "sre", "sre"));
        let record = |map: &Document, time| {
            let (states, policy) =
                ([state(map.clone(), &["sre"]).facts, state(map.clone(), &[]).facts], Policy::default());
            let write = Write {
                caller: &Caller { username: "pat".into(), ..Caller::default() },
                ..Write::between(&states, time)
            };
            LetThrough::of("", &Occurrence::reviewed(&policy, &write, &policy.judge(&write), None).unwrap().record)
                .unwrap()
        };
        let settled = |records: &[LetThrough], is_overdue| {
            let mut state = lost_after(&[state(sre.clone(), &["sre"]), state(sre.clone(), &[])]);
            let unguarded = state.settle(records, |_| is_overdue).len();
            (state.losses.first().map(|loss| loss.is_pending), unguarded)
        };
        let approved = approving(sre.clone(), &format!("{ROLE}sre"), None);
        assert_eq!(settled(&[], false), (Some(true), 0));
        assert_eq!(settled(&[], true), (Some(false), 1));
        assert_eq!(settled(&[record(&sre, now())], false), (Some(false), 0));
        assert_eq!(settled(&[record(&approved, now())], false), (None, 0));
        assert_eq!(
            settled(&[record(&approved, Timestamp::UNIX_EPOCH)], true),
            (Some(false), 1),
            "it is of an earlier loss"
        );
    }
}
