//! Changes to the cluster resource itself, which no webhook ever sees.

use std::collections::BTreeSet;

use serde_json::Value;

use super::aws::{BOOTSTRAP_FLAG, block};
use super::resource::{Resource, text};
use crate::rules::{Finding, Kind, Severity};
use crate::text::{listed, shown};

/// These matter only at creation, and changing one replaces the cluster all the same.
const CREATION_FLAGS: [&str; 2] = [BOOTSTRAP_FLAG, "bootstrap_self_managed_addons"];

pub fn deletion(cluster: &Resource, is_allowed: bool) -> Option<Finding> {
    let change = &cluster.change;
    if !change.does("delete") {
        return None;
    }
    let name = shown(text(&change.before, "/name").unwrap_or_default());
    let (kind, verb) =
        if change.writes() { (Kind::ClusterReplaced, "replaced") } else { (Kind::ClusterDestroyed, "destroyed") };
    let mut lines = vec![format!("The cluster \"{name}\" is {verb}, with every workload in it.")];
    let step = |step: &Value| step.as_str().map_or_else(|| format!("[{step}]"), |name| format!(".{name}"));
    let paths = change.replace_paths.iter().flatten().map(|path| path.iter().map(step).collect::<String>());
    let paths: Vec<String> = paths.map(|path| path.trim_start_matches('.').to_owned()).collect();
    if !paths.is_empty() {
        lines.push(format!("It is forced by {}.", listed(&paths, 10)));
    } else if let Some(reason) = &cluster.action_reason {
        lines.push(format!("Terraform's reason: {}.", shown(&reason.replace('_', " "))));
    }
    for path in &paths {
        let Some(flag) = CREATION_FLAGS.into_iter().find(|flag| path.ends_with(flag)) else { continue };
        let old =
            block(&change.before, "access_config").and_then(|access| access.get(flag)).or(change.before.get(flag));
        let old = old.and_then(Value::as_bool).map_or("null".to_owned(), |old| old.to_string());
        let instead =
            if flag == BOOTSTRAP_FLAG { " Grant access with an access entry (aws_eks_access_entry)." } else { "" };
        lines.push(format!(
            "{flag} matters only at creation, so changing it gains nothing. Keep the old value ({old}), or add \
             lifecycle {{ ignore_changes = [{}] }}.{instead}",
            shown(path)
        ));
    }
    if !is_allowed {
        lines.push("If this is intended, pass --allow-cluster-delete.".to_owned());
    }
    Some(Finding::new(
        if is_allowed { Severity::Note } else { Severity::Blocked },
        kind,
        [&cluster.address],
        lines.join("\n"),
    ))
}

pub fn perpetual_tags(cluster: &Resource) -> Option<Finding> {
    let change = &cluster.change;
    if !change.does("update")
        || change.is_unknown("/tags_all")
        || change.before.get("tags_all") != change.after.get("tags_all")
    {
        return None;
    }
    let [before, after] = [&change.before, &change.after].map(|values| values.get("tags").and_then(Value::as_object));
    let mut names: BTreeSet<&String> = before.into_iter().chain(after).flat_map(|tags| tags.keys()).collect();
    names.retain(|&name| before.and_then(|tags| tags.get(name)) != after.and_then(|tags| tags.get(name)));
    (!names.is_empty()).then(|| {
        let message = format!(
            "tags changes and tags_all does not, so nothing changes in AWS: the provider's default_tags are repeated in tags ({}). \
             Set each tag in one of the two places to end the perpetual diff.",
            listed(names, 20)
        );
        Finding::new(Severity::Note, Kind::DefaultTagsRepeated, [&cluster.address], message)
    })
}
