//! Two resources that own the same key and will revert each other on every apply.

use super::resource::ResourceKind;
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
    let pairs = owners.iter().enumerate().flat_map(|(index, first)| {
        owners
            .iter()
            .skip(index + 1)
            .map(move |second| (*first, *second))
    });
    pairs
        .filter_map(|(first, second)| {
            Some((
                first.resource.address.clone(),
                shared_keys(first, second).or_else(|| shared_field_manager(first, second))?,
            ))
        })
        .collect()
}

fn declared<'a>(writer: &'a Writer, key: Key) -> Option<&'a str> {
    writer.after.as_ref()?.text(key)
}

fn shared_keys(first: &Writer, second: &Writer) -> Option<Circumstance> {
    // kubernetes_config_map also removes every key that it does not declare.
    let owns = |writer: &Writer, key: Key| {
        writer.resource.kind == ResourceKind::ConfigMap
            || writer.keys().any(|own| own == key.name())
    };
    let is_declared = |key: Key| {
        first
            .keys()
            .chain(second.keys())
            .any(|own| own == key.name())
    };
    let keys: Vec<Key> = Key::ALL
        .into_iter()
        .filter(|&key| owns(first, key) && owns(second, key) && is_declared(key))
        .collect();
    let is_unknown = |key: Key| {
        first.unknown_keys.contains(key.name()) || second.unknown_keys.contains(key.name())
    };
    let differ = |key: Key| declared(first, key) != declared(second, key);
    let disputed: Vec<Key> = keys
        .iter()
        .copied()
        .filter(|&key| differ(key) || is_unknown(key))
        .collect();

    // A plan does not show ignore_changes. A kubernetes_config_map that it leaves alone may have it.
    let changes = |writer: &Writer, key: Key| {
        writer
            .before
            .as_ref()
            .is_some_and(|before| before.text(key) != declared(writer, key))
    };
    let is_passive = |writer: &Writer| {
        writer.resource.kind == ResourceKind::ConfigMap
            && !disputed.iter().any(|&key| changes(writer, key))
    };
    let passive = [first, second]
        .into_iter()
        .find(|writer| is_passive(writer));
    let content = match passive {
        _ if keys.is_empty() => return None,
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

/// terraform-aws-eks creates the map with one `aws_auth` resource that ignores its data, and fills it with another.
fn is_module_pair(first: &Writer, second: &Writer) -> bool {
    let module = |writer: &Writer| {
        let address = writer.resource.configured_address();
        Some(
            address
                .strip_suffix(".aws_auth")?
                .rsplit_once('.')?
                .0
                .to_owned(),
        )
    };
    module(first).is_some() && module(first) == module(second)
}

fn shared_field_manager(first: &Writer, second: &Writer) -> Option<Circumstance> {
    let manager = first
        .field_manager()
        .filter(|&manager| second.field_manager() == Some(manager))?;
    first.keys().chain(second.keys()).next()?;
    Some(Circumstance::SharedFieldManager {
        rival: second.resource.address.clone(),
        manager: manager.to_owned(),
    })
}
