//! Access entries as a `ClusterConfig` for `eksctl create accessentry`.

use serde_json::{Value, json};

use super::comments::comment;
use super::script::commands;
use crate::access::{ADMIN_POLICY, policy_arn};
use crate::repair::migration::{Row, Wanted};
use crate::sources::aws::Place;
use crate::text::inert_json;

pub fn config(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let mut text = String::new();
    for (_, entry) in entries
        .iter()
        .filter(|(_, entry)| entry.exists && entry.changes_anything())
    {
        text += &comment(
            "",
            "eksctl cannot change an entry that exists, so also run:",
        );
        text.extend(
            commands(entry, place)
                .iter()
                .map(|command| comment("", command)),
        );
    }
    let new: Vec<_> = entries.iter().filter(|(_, entry)| !entry.exists).collect();
    // eksctl rejects an empty list.
    if new.is_empty() {
        return text + &comment("", "There is no entry for eksctl to create.");
    }
    text += &comment("", "eksctl create accessentry -f THIS-FILE");
    text += &comment(
        "",
        "eksctl creates entries in parallel, so every admin in this file may be without rights at once.",
    );
    for (row, entry) in &new {
        text.extend(
            row.notes
                .iter()
                .map(|note| comment("", &format!("Note on {}: {note}.", entry.principal_arn))),
        );
    }
    let items = new.iter().map(|(_, entry)| {
        let policy =
            json!([{"policyARN": policy_arn(place.partition(), ADMIN_POLICY), "accessScope": {"type": "cluster"}}]);
        let fields = [
            ("principalARN", Some(json!(entry.principal_arn))),
            ("type", Some(json!(entry.entry_type))),
            ("kubernetesGroups", (!entry.groups.is_empty()).then(|| json!(entry.groups))),
            ("kubernetesUsername", entry.username.as_ref().map(|name| json!(name))),
            ("accessPolicies", entry.admin_policy.then_some(policy)),
        ];
        Value::from_iter(fields.into_iter().filter_map(|(name, value)| Some((name, value?))))
    });
    let config = json!({
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": place.name, "region": place.region},
        "accessConfig": {"accessEntries": Value::from_iter(items)},
    });
    // JSON is YAML, and its strings read the same under YAML 1.1, where a group named `on` is a boolean.
    text + &inert_json(&format!("{config:#}"))
}
