//! Finds two resources that own the same key of aws-auth, and so revert each other on every apply.

use super::kind::ResourceKind;
use super::writer::Writer;
use crate::access::{Circumstance, SharedContent};
use crate::aws_auth::Key;

/// Every pair is compared, and more than this many owners is one problem anyway.
const MAX_COMPARED: usize = 20;

pub fn rivalries(writers: &[Writer]) -> Vec<(String, Circumstance)> {
    let owners: Vec<&Writer> = writers
        .iter()
        .filter(|writer| writer.after.is_some())
        .take(MAX_COMPARED)
        .collect();
    let mut found = Vec::new();
    for (index, first) in owners.iter().enumerate() {
        for second in owners.iter().skip(index + 1) {
            let rivalry =
                shared_keys(first, second).or_else(|| shared_field_manager(first, second));
            if let Some(rivalry) = rivalry {
                found.push((first.resource.address.clone(), rivalry));
            }
        }
    }
    found
}

fn declared_text<'a>(writer: &'a Writer, key: Key) -> Option<&'a str> {
    writer.after.as_ref()?.text(key)
}

/// A `kubernetes_config_map` also removes every key that it does not declare.
fn owns(writer: &Writer, key: Key) -> bool {
    writer.resource.kind == ResourceKind::ConfigMap || writer.declares(key)
}

fn shared_keys(first: &Writer, second: &Writer) -> Option<Circumstance> {
    let keys: Vec<Key> = Key::ALL
        .into_iter()
        .filter(|&key| owns(first, key) && owns(second, key))
        .filter(|&key| first.declares(key) || second.declares(key))
        .collect();
    if keys.is_empty() {
        return None;
    }
    let disputed: Vec<Key> = keys
        .iter()
        .copied()
        .filter(|&key| {
            declared_text(first, key) != declared_text(second, key)
                || first.unknown_keys.contains(key.name())
                || second.unknown_keys.contains(key.name())
        })
        .collect();
    let passive = [first, second]
        .into_iter()
        .find(|writer| may_ignore_changes(writer, &disputed));
    let content = match passive {
        Some(_) if disputed.is_empty() || is_module_pair(first, second) => return None,
        Some(writer) => SharedContent::LeftAloneBy(writer.resource.address.clone()),
        None if first.has_guessed_keys || second.has_guessed_keys => SharedContent::Unknown,
        None if disputed.is_empty() => SharedContent::Same,
        None => SharedContent::Differs,
    };
    Some(Circumstance::SharedKeys {
        rival: second.resource.address.clone(),
        keys,
        content,
    })
}

/// A plan does not show `ignore_changes`. A `kubernetes_config_map` that leaves these keys alone
/// may have it.
fn may_ignore_changes(writer: &Writer, keys: &[Key]) -> bool {
    let leaves_alone = |key: &Key| {
        let before = writer.before.as_ref();
        before.is_none_or(|before| before.text(*key) == declared_text(writer, *key))
    };
    writer.resource.kind == ResourceKind::ConfigMap && keys.iter().all(leaves_alone)
}

/// terraform-aws-eks creates the map with one `aws_auth` resource that ignores its data, and fills
/// it with another.
fn is_module_pair(first: &Writer, second: &Writer) -> bool {
    let module = |writer: &Writer| {
        let address = writer.resource.configured_address();
        let (module, _type) = address.strip_suffix(".aws_auth")?.rsplit_once('.')?;
        Some(module.to_owned())
    };
    module(first).is_some() && module(first) == module(second)
}

fn shared_field_manager(first: &Writer, second: &Writer) -> Option<Circumstance> {
    let manager = first.field_manager()?;
    let holds_data = first.keys().chain(second.keys()).next().is_some();
    (second.field_manager() == Some(manager) && holds_data).then(|| {
        Circumstance::SharedFieldManager {
            rival: second.resource.address.clone(),
            manager: manager.to_owned(),
        }
    })
}
