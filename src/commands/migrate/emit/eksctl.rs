//! Emits access entries as a `ClusterConfig` for `eksctl create accessentry`.

use serde_json::{Map, Value, json};

use super::comments::comment;
use super::script::updates_as_comments;
use crate::access::{ADMIN_POLICY, policy_arn};
use crate::repair::migration::{Row, Wanted};
use crate::sources::aws::Place;
use crate::text::inert_json;

pub fn config(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let heading = "eksctl cannot change an entry that exists, so also run:";
    let mut text = updates_as_comments(entries, place, heading);
    let new: Vec<_> = entries.iter().filter(|(_, entry)| !entry.exists).collect();
    // eksctl rejects an empty list.
    if new.is_empty() {
        return text + &comment("There is no entry for eksctl to create.");
    }
    text += &comment("eksctl create accessentry -f THIS-FILE");
    text += &comment(
        "eksctl creates entries in parallel, \
         so every admin in this file may be without rights at once.",
    );
    let mut items = Vec::new();
    for (row, entry) in new {
        for note in &row.notes {
            text += &comment(&format!("Note on {}: {note}.", entry.principal_arn));
        }
        items.push(access_entry(entry, place));
    }
    let config = json!({
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": place.name, "region": place.region},
        "accessConfig": {"accessEntries": items},
    });
    // JSON is valid YAML and quotes every string. Unquoted, a group named `on` would be a boolean.
    text + &inert_json(&format!("{config:#}"))
}

fn access_entry(entry: &Wanted, place: &Place) -> Map<String, Value> {
    let mut fields = Map::new();
    let mut set = |name: &str, value| fields.insert(name.to_owned(), value);
    set("principalARN", json!(entry.principal_arn));
    set("type", json!(entry.entry_type));
    if !entry.groups.is_empty() {
        set("kubernetesGroups", json!(entry.groups));
    }
    if let Some(username) = &entry.username {
        set("kubernetesUsername", json!(username));
    }
    if entry.admin_policy {
        let policy = policy_arn(place.partition(), ADMIN_POLICY);
        set(
            "accessPolicies",
            json!([{"policyARN": policy, "accessScope": {"type": "cluster"}}]),
        );
    }
    fields
}
