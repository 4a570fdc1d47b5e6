//! Reads what a plan does to the cluster resource itself.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Action, PlannedChange};
use super::resource::{Resource, block, text};
use crate::access::{Circumstance, Deletion};
use crate::text::shown;

pub fn circumstance(cluster: &Resource) -> Option<Circumstance> {
    match cluster.action() {
        action if action.deletes() => Some(Circumstance::ClusterDeleted(deletion(cluster))),
        Action::Update => idle_tags(&cluster.change),
        _ => None,
    }
}

fn deletion(cluster: &Resource) -> Deletion {
    let change = &cluster.change;
    let mut forced_by = Vec::new();
    for path in change.replace_paths.iter().flatten() {
        let name = path.last().and_then(Value::as_str).unwrap_or_default();
        let old_value = block(&change.before, "access_config")
            .and_then(|access| access.get(name))
            .or(change.before.get(name));
        forced_by.push((attribute_path(path), old_value.and_then(Value::as_bool)));
    }
    let reason = cluster.action_reason.as_ref();
    Deletion {
        name: text(&change.before, "/name").unwrap_or_default().to_owned(),
        is_replacement: change.action.replaces(),
        forced_by,
        reason: reason
            .map(|code| format!("Terraform's reason: {}.", shown(&code.replace('_', " ")))),
    }
}

/// Spells a path as Terraform does, such as `access_config[0].authentication_mode`.
fn attribute_path(steps: &[Value]) -> String {
    let mut path = String::new();
    for step in steps {
        match step.as_str() {
            Some(name) if path.is_empty() => path += name,
            Some(name) => path += &format!(".{name}"),
            None => path += &format!("[{step}]"),
        }
    }
    path
}

/// Finds the tags that change in `tags` while `tags_all`, which is what reaches AWS, stays the same.
fn idle_tags(change: &PlannedChange) -> Option<Circumstance> {
    if change.is_unknown("/tags_all")
        || change.before.get("tags_all") != change.after.get("tags_all")
    {
        return None;
    }
    let old = change.before.get("tags").unwrap_or(&Value::Null);
    let new = change.after.get("tags").unwrap_or(&Value::Null);
    let names: BTreeSet<&String> = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|tags| tags.keys())
        .filter(|name| old.get(name) != new.get(name))
        .collect();
    (!names.is_empty()).then(|| Circumstance::IdleTags(names.into_iter().cloned().collect()))
}
