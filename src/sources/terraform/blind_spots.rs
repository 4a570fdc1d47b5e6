//! Finds what a write to aws-auth does that the plan does not show.

use super::kind::ResourceKind;
use super::resource::Resource;
use super::writer::{DEFAULT_FIELD_MANAGER, Writer};
use crate::access::{Circumstance, Facts};
use crate::aws_auth::{AuthMap, Entry, Key};

pub fn find(writers: &[Writer], drift: &[Resource], before: &Facts) -> Vec<(String, Circumstance)> {
    let mut found = Vec::new();
    for writer in writers.iter().filter(|writer| writer.applies()) {
        let blind_spots = [
            unknown_content(writer, drift),
            unseen_entries(writer, before),
            unseen_owner(writer, writers, before),
        ];
        for circumstance in blind_spots.into_iter().flatten() {
            found.push((writer.resource.address.clone(), circumstance));
        }
    }
    found
}

fn unknown_content(writer: &Writer, drift: &[Resource]) -> Option<Circumstance> {
    if writer.unknown_keys.is_empty() {
        return None;
    }
    let drifted = drift
        .iter()
        .find(|resource| resource.address == writer.resource.address)
        .and_then(Writer::of);
    let mut foreign = drifted.as_ref().map(added_by_others).unwrap_or_default();
    foreign.retain(|entry| writer.unknown_keys.contains(entry.key.name()));
    Some(Circumstance::UnknownContent {
        keys: writer.unknown_keys.iter().cloned().collect(),
        foreign,
    })
}

/// Lists the entries that the refresh found and that the last apply did not write.
fn added_by_others(drifted: &Writer) -> Vec<Entry> {
    let applied = AuthMap::of(drifted.before.as_ref());
    let found = AuthMap::of(drifted.stored_after.as_ref().or(drifted.after.as_ref()));
    found
        .principals()
        .filter(|(key, _)| applied.get(key).is_none())
        .map(|(_, entry)| entry.clone())
        .collect()
}

fn unseen_entries(writer: &Writer, before: &Facts) -> Option<Circumstance> {
    let unseen: Vec<Key> = [Key::Roles, Key::Users]
        .into_iter()
        .filter(|&key| writer.declares(key) && !before.knows(key))
        .collect();
    // For an update whose content is unknown, the keys are a guess, and that is reported already.
    let is_guess = writer.before.is_some() && !writer.unknown_keys.is_empty();
    (!is_guess && !unseen.is_empty()).then_some(Circumstance::OverwritesUnseen(unseen))
}

fn unseen_owner(writer: &Writer, all: &[Writer], before: &Facts) -> Option<Circumstance> {
    let writes_only_metadata = matches!(
        writer.resource.kind,
        ResourceKind::Labels | ResourceKind::Annotations
    );
    if !writes_only_metadata || writer.field_manager() != Some(DEFAULT_FIELD_MANAGER) {
        return None;
    }
    let is_data_in_plan = all.iter().any(|other| other.keys().next().is_some());
    let were_managers_seen = match before.document() {
        Some(map) => !map.managers.is_empty(),
        None => before.map.is_whole(),
    };
    (!is_data_in_plan && !were_managers_seen).then(|| Circumstance::UnseenOwner {
        manager: DEFAULT_FIELD_MANAGER.to_owned(),
    })
}
