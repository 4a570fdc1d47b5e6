//! A write takes each field that it changes from its field manager, whose next server-side apply
//! then conflicts or leaves the field behind. So a command that borrows a field hands it back.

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

/// The steps to a field, as `fieldsV1` spells them.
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

/// Of everyone but `borrower`.
pub fn claims(map: &ConfigMap, borrower: &str, paths: &[FieldPath]) -> Vec<Claim> {
    let others = map
        .managed_fields()
        .iter()
        .filter(|entry| entry.manager.as_deref() != Some(borrower));
    let claims = others.flat_map(|entry| {
        let owner = ManagedFieldsEntry {
            fields_v1: None,
            ..entry.clone()
        };
        paths
            .iter()
            .filter(|path| owns(entry, path))
            .map(move |path| Claim {
                owner: owner.clone(),
                path: path.clone(),
            })
    });
    claims.collect()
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
        let patch = json!({"metadata": {"resourceVersion": map.resource_version(), "managedFields": entries}});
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
    entry
        .fields_v1
        .as_ref()
        .and_then(|fields| {
            path.iter()
                .try_fold(&fields.0, |fields, step| fields.get(step))
        })
        .is_some()
}

fn handed_back(
    mut entries: Vec<ManagedFieldsEntry>,
    borrower: &str,
    paths: &[FieldPath],
    claims: &[Claim],
) -> Vec<ManagedFieldsEntry> {
    for path in paths {
        let own = entries
            .iter_mut()
            .find(|entry| entry.manager.as_deref() == Some(borrower) && owns(entry, path));
        let Some(FieldsV1(fields)) = own.and_then(|entry| entry.fields_v1.as_mut()) else {
            continue;
        };
        remove(fields, path);
        for Claim { owner, .. } in claims.iter().filter(|claim| claim.path == *path) {
            let is_owner = |entry: &ManagedFieldsEntry| {
                (&entry.manager, &entry.operation) == (&owner.manager, &owner.operation)
            };
            if !entries.iter().any(is_owner) {
                entries.push(owner.clone());
            }
            for entry in entries.iter_mut().filter(|entry| is_owner(entry)) {
                insert(
                    &mut entry.fields_v1.get_or_insert(FieldsV1(json!({}))).0,
                    path,
                );
            }
        }
    }
    let is_empty = |entry: &ManagedFieldsEntry| entry.fields_v1 == Some(FieldsV1(json!({})));
    if entries.iter().all(is_empty) {
        // With no entry at all, the first server-side apply would conflict on every field. Nobody contests this one.
        entries
            .iter_mut()
            .for_each(|entry| entry.fields_v1 = Some(FieldsV1(json!({"f:data": {}}))));
    }
    entries.retain(|entry| !is_empty(entry));
    entries
}

fn insert(fields: &mut Value, path: &[String]) {
    if let (Some(fields), Some((step, rest))) = (fields.as_object_mut(), path.split_first()) {
        insert(fields.entry(step).or_insert(json!({})), rest);
    }
}

/// With the parents that it leaves empty, since an empty one would read as owned.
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
        let entry = |manager: &str, operation: &str, key: &str| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:data": {key: {}}}});
        let map = |entries: Value| {
            serde_json::from_value::<ConfigMap>(json!({"metadata": {"managedFields": entries}}))
                .unwrap()
        };
        let (users, roles) = (
            entry("eksctl", "Update", "f:mapUsers"),
            entry("Terraform", "Apply", "f:mapRoles"),
        );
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
