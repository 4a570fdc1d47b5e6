//! What a write to the map does that the plan does not show.

use super::resource::{Resource, ResourceKind};
use super::writer::{DEFAULT_FIELD_MANAGER, Writer};
use crate::access::{Circumstance, Facts};
use crate::aws_auth::{AuthMap, Key};

pub fn of(
    writer: &Writer,
    all: &[Writer],
    drift: &[Resource],
    before: &Facts,
) -> impl Iterator<Item = Circumstance> + use<> {
    let found = writer.applies().then(|| {
        [
            unknown_content(writer, drift),
            unseen_entries(writer, before),
            unseen_owner(writer, all, before),
        ]
    });
    found.into_iter().flatten().flatten()
}

fn unknown_content(writer: &Writer, drift: &[Resource]) -> Option<Circumstance> {
    writer.unknown_keys.first()?;
    let drifted = drift
        .iter()
        .find(|resource| resource.address == writer.resource.address)
        .and_then(Writer::of);
    let foreign = drifted.map(|drifted| {
        let applied = AuthMap::of(drifted.before.as_ref());
        let found = AuthMap::of(drifted.stored_after.as_ref().or(drifted.after.as_ref()));
        let foreign = found.principals().filter(|(key, entry)| {
            applied.get(key).is_none() && writer.unknown_keys.contains(entry.key.name())
        });
        foreign.map(|(_, entry)| entry.clone()).collect()
    });
    Some(Circumstance::UnknownContent {
        keys: writer.unknown_keys.iter().cloned().collect(),
        foreign: foreign.unwrap_or_default(),
    })
}

fn unseen_entries(writer: &Writer, before: &Facts) -> Option<Circumstance> {
    let is_unseen = |key: &Key| writer.keys().any(|own| own == key.name()) && !before.knows(*key);
    let unseen: Vec<Key> = [Key::Roles, Key::Users]
        .into_iter()
        .filter(is_unseen)
        .collect();
    let is_first_write = writer.before.is_none() || writer.unknown_keys.is_empty();
    (is_first_write && !unseen.is_empty()).then_some(Circumstance::OverwritesUnseen(unseen))
}

fn unseen_owner(writer: &Writer, all: &[Writer], before: &Facts) -> Option<Circumstance> {
    let manager = writer
        .field_manager()
        .filter(|&manager| manager == DEFAULT_FIELD_MANAGER)?;
    let is_metadata = matches!(
        writer.resource.kind,
        ResourceKind::Labels | ResourceKind::Annotations
    );
    let knows_owners = all.iter().any(|other| other.keys().next().is_some())
        || before
            .document()
            .map_or(before.map.is_whole(), |map| !map.managers.is_empty());
    (is_metadata && !knows_owners).then(|| Circumstance::UnseenOwner {
        manager: manager.to_owned(),
    })
}
