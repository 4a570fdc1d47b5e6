//! Plays what CDK's kubectl handler does to one cluster's aws-auth and RBAC objects.
//!
//! A create or an update runs `kubectl apply`, which also prunes what left the manifest. A delete
//! runs `kubectl delete` on the old manifest, in the cleanup phase. So a manifest that gets a new
//! logical ID is applied and then deleted.

use super::deployment::Resource;
use super::lifecycle::Fate;
use super::names::Names;
use super::resource_type::flag;
use crate::access::{
    BeforeAfter, Circumstance, Fact, Facts, Map, MapWrite, Rbac, RbacObject, WriteAction,
};
use crate::aws_auth::{AuthMap, Document, Key};

/// One run of the handler.
struct Run<'a> {
    old: Option<&'a Resource>,
    new: Option<&'a Resource>,
}

impl Run<'_> {
    /// Whether the objects that only the old manifest holds are deleted.
    fn deletes_the_rest(&self) -> bool {
        self.new.is_none_or(|new| new.text("PruneLabel").is_some())
    }
}

/// The handler's runs, in their order. It does not run for a manifest that stays the same.
fn runs<'a>(manifests: &[Fate<'a>]) -> Vec<Run<'a>> {
    let mut runs = Vec::new();
    for fate in manifests {
        let (old, new) = match *fate {
            Fate::Stays(sides) if sides.before.properties == sides.after.properties => continue,
            Fate::Stays(sides) => (Some(sides.before), Some(sides.after)),
            Fate::Created(resource) => (None, Some(resource)),
            Fate::Deleted(departure) => (Some(departure.resource), None),
            Fate::Retained(_) => continue,
        };
        runs.push(Run { old, new });
    }
    runs.sort_by_key(|run| run.new.is_none());
    runs
}

pub fn rbac(live: &Fact<Rbac>, manifests: &[Fate]) -> BeforeAfter<Fact<Rbac>> {
    let stored: Vec<_> = manifests
        .iter()
        .filter_map(|fate| fate.before())
        .flat_map(|manifest| manifest.manifest.rbac.values().cloned())
        .collect();
    let before = if live.is_whole() || stored.is_empty() {
        live.clone()
    } else {
        live.changed([], stored)
    };

    let mut applied = Vec::new();
    let mut deleted: Vec<&RbacObject> = Vec::new();
    for run in runs(manifests) {
        let kept = run.new.map(|new| &new.manifest.rbac);
        applied.extend(
            kept.into_iter()
                .flat_map(|objects| objects.values().cloned()),
        );
        let Some(old) = run.old else {
            continue;
        };
        for (name, object) in &old.manifest.rbac {
            if run.deletes_the_rest() && !kept.is_some_and(|kept| kept.contains_key(name)) {
                deleted.push(object);
            }
        }
    }
    let after = if applied.is_empty() && deleted.is_empty() {
        before.clone()
    } else {
        before.changed([], applied).changed(deleted, [])
    };
    BeforeAfter { before, after }
}

fn read_map(document: Option<Document>, names: &Names) -> Map {
    let vouch = |arn: &str| names.will_be_valid_in_map(arn).then(|| arn.to_owned());
    let grants = document
        .as_ref()
        .map(|document| AuthMap::tolerating(document, vouch));
    Map {
        document,
        grants: grants.unwrap_or_default().into(),
    }
}

/// aws-auth as the deployed templates leave it.
pub fn deployed_map(manifests: &[Fate], names: &Names) -> Fact<Map> {
    let mut map: Option<Document> = None;
    let mut has_unknown_keys = false;
    let mut may_have_other_keys = false;
    for manifest in manifests.iter().filter_map(|fate| fate.before()) {
        let Some(declared) = &manifest.manifest.map else {
            continue;
        };
        map = Some(applied(map.as_ref(), None, manifest, declared));
        has_unknown_keys |= !manifest.manifest.unknown_keys.is_empty();
        // Without Overwrite, the handler created the ConfigMap, so it had no keys before.
        may_have_other_keys |= flag(manifest.property("Overwrite")) == Some(true);
    }
    let Some(map) = map else {
        return Fact::Unknown;
    };
    let has_both_lists = map.text(Key::Roles).is_some() && map.text(Key::Users).is_some();
    let is_whole = has_both_lists || !(has_unknown_keys || may_have_other_keys);
    Fact::new(read_map(Some(map), names), is_whole)
}

/// `kubectl apply` sets each declared key whole, and removes those that it declared last time.
fn applied(
    current: Option<&Document>,
    old: Option<&Document>,
    manifest: &Resource,
    declared: &Document,
) -> Document {
    let mut map = current.cloned().unwrap_or_default();
    for key in old.into_iter().flat_map(|old| old.data.keys()) {
        // What is unknown is reported as not read, and otherwise stands as it was.
        if !manifest.manifest.unknown_keys.contains(key) {
            map.data.remove(key);
        }
    }
    map.data.extend(declared.data.clone());
    map.immutable |= declared.immutable;
    let old_annotations = old.map(|old| old.annotations.clone()).unwrap_or_default();
    if declared.annotations != old_annotations {
        map.annotations = declared.annotations.clone();
    }
    map
}

#[derive(Default)]
pub struct MapChanges {
    pub writes: Vec<MapWrite>,
    pub circumstances: Vec<(String, Circumstance)>,
}

/// Leaves the map in `states.after` as the last run does.
pub fn play_map(manifests: &[Fate], states: &mut BeforeAfter, names: &Names) -> MapChanges {
    let mut changes = MapChanges::default();
    for run in runs(manifests) {
        let old = run.old.and_then(|old| old.manifest.map.as_ref());
        let new = run.new.and_then(|new| new.manifest.map.as_ref());
        let Some(resource) = run.new.or(run.old) else {
            continue;
        };
        let current = states.after.document();
        let (written, action) = match (old, new) {
            (_, Some(declared)) => {
                let action = match old {
                    Some(_) => WriteAction::Update,
                    None => WriteAction::Create,
                };
                (Some(applied(current, old, resource, declared)), action)
            }
            // A manifest that cannot be read any more may still hold the map.
            (Some(_), None) if run.new.is_some_and(|new| !new.manifest.unread.is_empty()) => {
                continue;
            }
            (Some(_), None) if run.deletes_the_rest() => {
                (None, WriteAction::Destroy { held_data: true })
            }
            _ => continue,
        };
        let is_overwritten_unseen = |key: &Key| {
            new.is_some_and(|new| new.text(*key).is_some()) && !states.after.knows(*key)
        };
        let unseen: Vec<Key> = Key::ALL.into_iter().filter(is_overwritten_unseen).collect();
        if !unseen.is_empty() && states.after.map_may_count() {
            let circumstance = Circumstance::OverwritesUnseen(unseen);
            changes
                .circumstances
                .push((resource.origin.clone(), circumstance));
        }
        if written.as_ref() == current {
            continue;
        }

        let before_write = Facts {
            map: states.after.map.clone(),
            ..states.before.clone()
        };
        states.after.map = Fact::new(read_map(written, names), states.after.map.is_whole());
        // The cluster is updated first, so after a switch to API no write costs anyone anything.
        if states.after.map_may_count() {
            changes.writes.push(MapWrite {
                origin: resource.origin.clone(),
                action,
                states: BeforeAfter::new(before_write, states.after.clone()),
                has_unknown_overrides: false,
            });
        }
    }
    changes
}
