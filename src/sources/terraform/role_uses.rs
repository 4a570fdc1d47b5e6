//! Finds what starts nodes with a role, other than managed node groups and Fargate profiles:
//! instance profiles, Auto Mode, hybrid nodes' activations and Karpenter's node classes.

use std::collections::HashSet;

use serde_json::Value;

use super::kind::ResourceKind;
use super::resource::{Resource, Side, block, items, text};
use crate::access::{AccessEntry, Circumstance, EntryType, Facts, Iam, RoleUse};
use crate::sources::manifest;

/// Lists the uses that are there once the plan is applied. For a role that the plan destroys, the
/// uses that go with it count too, since their nodes may still be running.
pub fn all(resources: &[Resource], iam: &Iam) -> Vec<RoleUse> {
    let gone: HashSet<&str> = iam
        .identities
        .keys()
        .filter(|key| iam.is_gone(key))
        .map(|key| key.name())
        .collect();
    let mut uses = Vec::new();
    for resource in resources {
        let mut names = role_names(resource, Side::After);
        for name in role_names(resource, Side::Before) {
            if gone.contains(name.to_lowercase().as_str()) && !names.contains(&name) {
                names.push(name);
            }
        }
        uses.extend(names.into_iter().map(|name| RoleUse {
            origin: resource.address.clone(),
            role_name: name.to_owned(),
        }));
    }
    uses
}

fn role_names(resource: &Resource, side: Side) -> Vec<&str> {
    let values = resource.values(side);
    let mut roles = Vec::new();
    match resource.kind {
        ResourceKind::InstanceProfile if resource.change.is_unknown("/role") => {
            roles.extend(text(&resource.change.before, "/role"));
        }
        ResourceKind::InstanceProfile => {
            roles.extend(text(values, "/role").or(text(values, "/role_name")));
            roles.extend(items(values.get("roles")).iter().filter_map(Value::as_str));
        }
        ResourceKind::HybridActivation => roles.extend(text(values, "/iam_role")),
        ResourceKind::Cluster => roles.extend(
            block(values, "compute_config").and_then(|compute| text(compute, "/node_role_arn")),
        ),
        _ => {
            roles.extend(node_classes(resource, side).filter_map(|class| text(class, "/spec/role")))
        }
    }
    roles.into_iter().map(last_segment).collect()
}

/// A role may be given by its name, or by its path or ARN.
fn last_segment(role: &str) -> &str {
    role.rsplit('/').next().unwrap_or(role)
}

fn node_classes(resource: &Resource, side: Side) -> impl Iterator<Item = &Value> {
    resource
        .objects(side)
        .iter()
        .filter(|object| manifest::is_node_class(object))
}

/// Finds the node classes that use a role which the plan makes. No entry or mapping for such a role
/// can exist outside the plan.
pub fn new_node_roles(resources: &[Resource], after: &Facts) -> Vec<(String, Circumstance)> {
    let Some(iam) = after.iam.seen() else {
        return Vec::new();
    };
    let may_be_for_nodes = |entry: &AccessEntry| entry.entry_type != Some(EntryType::Standard);
    if after.accepted_entries(None).any(may_be_for_nodes) {
        return Vec::new();
    }
    let mut circumstances = Vec::new();
    for resource in resources {
        for class in node_classes(resource, Side::After) {
            for name in roles_of_class(class, resources) {
                if iam.coming.contains(&(true, name.to_lowercase())) {
                    let name = name.to_owned();
                    circumstances
                        .push((resource.address.clone(), Circumstance::NewNodeRole { name }));
                }
            }
        }
    }
    circumstances
}

/// A node class names either a role, or an instance profile that holds one.
fn roles_of_class<'a>(class: &'a Value, resources: &'a [Resource]) -> Vec<&'a str> {
    let Some(profile) = text(class, "/spec/instanceProfile") else {
        return Vec::from_iter(text(class, "/spec/role").map(last_segment));
    };
    resources
        .iter()
        .filter(|resource| resource.kind == ResourceKind::InstanceProfile)
        .filter(|resource| text(resource.values(Side::After), "/name") == Some(profile))
        .flat_map(|resource| role_names(resource, Side::After))
        .collect()
}
