//! What a plan does to the cluster resource itself.

use std::collections::BTreeSet;

use serde_json::Value;

use super::aws::block;
use super::resource::{Resource, text};
use crate::access::{Circumstance, Deletion};

pub fn deletion(cluster: &Resource) -> Option<Circumstance> {
    let change = Some(&cluster.change).filter(|change| change.does("delete"))?;
    let step = |step: &Value| {
        step.as_str()
            .map_or_else(|| format!("[{step}]"), |name| format!(".{name}"))
    };
    let forced_by = change.replace_paths.iter().flatten().map(|path| {
        let name = path.last().and_then(Value::as_str).unwrap_or_default();
        let old = block(&change.before, "access_config")
            .and_then(|access| access.get(name))
            .or(change.before.get(name));
        (
            path.iter()
                .map(step)
                .collect::<String>()
                .trim_start_matches('.')
                .to_owned(),
            old.and_then(Value::as_bool),
        )
    });
    Some(Circumstance::ClusterDeleted(Deletion {
        name: text(&change.before, "/name").unwrap_or_default().to_owned(),
        is_replacement: change.writes(),
        forced_by: forced_by.collect(),
        reason: cluster.action_reason.clone(),
    }))
}

pub fn idle_tags(Resource { change, .. }: &Resource) -> Option<Circumstance> {
    if !change.does("update")
        || change.is_unknown("/tags_all")
        || change.before.get("tags_all") != change.after.get("tags_all")
    {
        return None;
    }
    let [before, after] =
        [&change.before, &change.after].map(|values| values.get("tags").and_then(Value::as_object));
    let mut names: BTreeSet<&String> = before
        .into_iter()
        .chain(after)
        .flat_map(|tags| tags.keys())
        .collect();
    names.retain(|&name| {
        before.and_then(|tags| tags.get(name)) != after.and_then(|tags| tags.get(name))
    });
    (!names.is_empty()).then(|| Circumstance::IdleTags(names.into_iter().cloned().collect()))
}
