//! Gives fields of the map back to their field managers after a command has written them.
//!
//! A write takes each field that it changes from its manager, such as Terraform, whose next
//! server-side apply would then conflict or leave the field behind.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::aws_auth::NAME;
use crate::kube_api::unless_outrun;
use crate::sources::kube::live;

const ATTEMPTS: usize = 5;

/// The path to a field, as `fieldsV1` spells them.
pub type FieldPath = Vec<String>;

pub fn field_path(steps: &[&str]) -> FieldPath {
    steps.iter().map(|step| format!("f:{step}")).collect()
}

/// A field manager's hold on one field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    owner: ManagedFieldsEntry,
    pub path: FieldPath,
}

impl Claim {
    pub fn is_of(&self, manager: &str) -> bool {
        self.owner.manager.as_deref() == Some(manager)
    }
}

/// Lists who holds each of these fields, apart from the manager that is about to borrow them.
pub fn claims(map: &ConfigMap, borrower: &str, paths: &[FieldPath]) -> Vec<Claim> {
    let mut claims = Vec::new();
    for entry in map.managed_fields() {
        if entry.manager.as_deref() == Some(borrower) {
            continue;
        }
        for path in paths.iter().filter(|path| owns(entry, path)) {
            let owner = ManagedFieldsEntry {
                fields_v1: None,
                ..entry.clone()
            };
            let path = path.clone();
            claims.push(Claim { owner, path });
        }
    }
    claims
}

/// Takes `paths` from `borrower`, and gives each to whoever has a claim to it.
pub async fn hand_back(
    client: &Client,
    borrower: &str,
    paths: &[FieldPath],
    claims: &[Claim],
) -> kube::Result<()> {
    let api = live::api(client);
    for _ in 0..ATTEMPTS {
        let Some(map) = api.get_opt(NAME).await? else {
            break;
        };
        let entries = handed_back(map.managed_fields().to_vec(), borrower, paths, claims);
        if entries == map.managed_fields() {
            break;
        }
        let metadata = json!({"resourceVersion": map.resource_version(), "managedFields": entries});
        let patch = json!({"metadata": metadata});
        let params = PatchParams {
            field_manager: Some(borrower.to_owned()),
            ..PatchParams::default()
        };
        if unless_outrun(api.patch(NAME, &params, &Patch::Merge(patch)).await)?.is_some() {
            break;
        }
    }
    Ok(())
}

fn owns(entry: &ManagedFieldsEntry, path: &FieldPath) -> bool {
    let Some(FieldsV1(fields)) = &entry.fields_v1 else {
        return false;
    };
    let field = path
        .iter()
        .try_fold(fields, |fields, step| fields.get(step));
    field.is_some()
}

fn handed_back(
    mut entries: Vec<ManagedFieldsEntry>,
    borrower: &str,
    paths: &[FieldPath],
    claims: &[Claim],
) -> Vec<ManagedFieldsEntry> {
    for path in paths {
        let borrowed = entries
            .iter_mut()
            .find(|entry| entry.manager.as_deref() == Some(borrower) && owns(entry, path));
        let Some(FieldsV1(fields)) = borrowed.and_then(|entry| entry.fields_v1.as_mut()) else {
            continue;
        };
        remove(fields, path);
        for claim in claims.iter().filter(|claim| claim.path == *path) {
            grant(&mut entries, claim);
        }
    }
    let is_empty = |entry: &ManagedFieldsEntry| entry.fields_v1 == Some(FieldsV1(json!({})));
    if entries.iter().all(is_empty) {
        // With no entry at all, the first server-side apply would conflict on every field. Nobody
        // contests `data` itself.
        for entry in &mut entries {
            entry.fields_v1 = Some(FieldsV1(json!({"f:data": {}})));
        }
    }
    entries.retain(|entry| !is_empty(entry));
    entries
}

/// The API server drops a manager's entry with its last field, so the entry may have to be made again.
fn grant(entries: &mut Vec<ManagedFieldsEntry>, Claim { owner, path }: &Claim) {
    let is_owner = |entry: &ManagedFieldsEntry| {
        entry.manager == owner.manager && entry.operation == owner.operation
    };
    if !entries.iter().any(is_owner) {
        entries.push(owner.clone());
    }
    for entry in entries.iter_mut().filter(|entry| is_owner(entry)) {
        let FieldsV1(fields) = entry.fields_v1.get_or_insert(FieldsV1(json!({})));
        insert(fields, path);
    }
}

fn insert(fields: &mut Value, path: &[String]) {
    if let (Some(fields), Some((step, rest))) = (fields.as_object_mut(), path.split_first()) {
        insert(fields.entry(step).or_insert(json!({})), rest);
    }
}

/// Also removes the parents that this leaves empty, since an empty one would read as owned.
fn remove(fields: &mut Value, path: &[String]) {
    let (Some(fields), Some((step, rest))) = (fields.as_object_mut(), path.split_first()) else {
        return;
    };
    if let Some(inner) = fields.get_mut(step) {
        remove(inner, rest);
        if rest.is_empty() || *inner == json!({}) {
            fields.remove(step);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_borrowed_field_goes_back_to_an_owner_whose_entry_has_gone_meanwhile() {
        let entry = |manager: &str, operation: &str, key: &str| {
            let fields = json!({"f:data": {key: {}}});
            json!({"manager": manager, "operation": operation, "fieldsV1": fields})
        };
        let map = |entries: Value| {
            serde_json::from_value::<ConfigMap>(json!({"metadata": {"managedFields": entries}}))
                .unwrap()
        };
        let users = entry("eksctl", "Update", "f:mapUsers");
        let roles = entry("Terraform", "Apply", "f:mapRoles");
        let paths = [
            field_path(&["data", "mapRoles"]),
            field_path(&["data", "mapUsers"]),
        ];
        let before = map(json!([users, roles]));
        let borrowed = map(json!([users, entry("me", "Update", "f:mapRoles")]));
        let entries = handed_back(
            borrowed.managed_fields().to_vec(),
            "me",
            &paths,
            &claims(&before, "me", &paths),
        );
        assert_eq!(entries, before.managed_fields());
    }
}
