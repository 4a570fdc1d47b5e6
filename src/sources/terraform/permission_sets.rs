//! Fills in what a plan does to Identity Center's permission sets, which own the `AWSReservedSSO_`
//! roles.

use std::collections::HashMap;

use serde_json::Value;

use super::kind::ResourceKind;
use super::resource::{Resource, Side, text};
use crate::access::{PermissionSetAction, PermissionSetChange};

pub fn changes(resources: &[Resource]) -> Vec<PermissionSetChange> {
    // An assignment gives only its permission set's ARN, and a role shows only that set's name.
    let names_by_arn: HashMap<&str, &str> = resources
        .iter()
        .filter(|resource| resource.kind == ResourceKind::PermissionSet)
        .map(|resource| resource.values(Side::Before))
        .filter_map(|values| Some((set_arn(values)?, text(values, "/name")?)))
        .collect();

    let mut changes = Vec::new();
    for resource in resources {
        if !resource.action().deletes() {
            continue;
        }
        let old = &resource.change.before;
        let (name, action) = match resource.kind {
            ResourceKind::PermissionSet => {
                let name = text(old, "/name");
                if text(&resource.change.after, "/name") == name {
                    (name, PermissionSetAction::Replaced)
                } else {
                    (name, PermissionSetAction::Destroyed)
                }
            }
            ResourceKind::AccountAssignment => {
                let name = set_arn(old).and_then(|arn| names_by_arn.get(arn).copied());
                let account = text(old, "/target_id").map(str::to_owned);
                (name, PermissionSetAction::Unassigned { account })
            }
            _ => continue,
        };
        changes.push(PermissionSetChange {
            origin: resource.address.clone(),
            name: name.map(str::to_owned),
            action,
        });
    }
    changes
}

fn set_arn(values: &Value) -> Option<&str> {
    text(values, "/permission_set_arn").or(text(values, "/arn"))
}
