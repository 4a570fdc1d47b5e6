//! Fills in what a plan does to IAM roles and users.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::resource::{Resource, ResourceKind, Side, text};
use crate::access::{Fact, Iam, IamArn, Identity, Life, RoleUse};
use crate::aws_auth::PrincipalKey;
use crate::sources::manifest;

/// Only these fields are kept, since a plan may hold tens of thousands of roles.
#[derive(Deserialize)]
pub struct Names {
    arn: Option<Box<str>>,
    #[serde(alias = "role_name", alias = "user_name")]
    name: Option<Box<str>>,
    name_prefix: Option<Box<str>>,
    path: Option<Box<str>>,
}

#[derive(Deserialize)]
pub struct PlannedIdentity {
    #[serde(skip)]
    pub address: String,
    #[serde(skip)]
    pub is_role: bool,
    actions: Vec<String>,
    before: Option<Names>,
    after: Option<Names>,
}

impl Names {
    /// Of a role that stays as it is, that is all that matters: an access entry may leave it out.
    pub fn arn_with_path(self) -> Option<IamArn> {
        self.arn
            .map(IamArn::new)
            .filter(|arn| arn.is_role() && arn.path() != "/")
    }
}

impl PlannedIdentity {
    fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|own| own == action)
    }

    /// Or else its names, if it keeps them.
    pub fn if_changing(self) -> Result<Self, Option<Names>> {
        let place = |names: &Option<Names>| {
            names
                .as_ref()
                .map(|names| (names.name.clone(), names.path.clone()))
        };
        let is_renamed = self.does("update") && place(&self.before) != place(&self.after);
        if self.does("create") || self.does("delete") || is_renamed {
            Ok(self)
        } else {
            Err(self.before)
        }
    }

    fn old_arn(&self) -> Option<IamArn> {
        self.before.as_ref()?.arn.as_deref().map(IamArn::new)
    }
}

/// What becomes of each role and user that exists before the plan.
pub struct Identities {
    pub iam: Fact<Iam>,
    successors: HashMap<PrincipalKey, IamArn>,
}

impl Identities {
    pub fn new(
        planned: &[PlannedIdentity],
        roles_with_path: &HashSet<IamArn>,
        resources: &[Resource],
    ) -> Self {
        // A role that moves to another address without a `moved` block is destroyed and created.
        let created = planned
            .iter()
            .filter(|identity| identity.does("create"))
            .filter_map(|identity| {
                let names = identity.after.as_ref()?;
                Some((
                    (identity.is_role, names.name.as_ref()?.to_lowercase()),
                    names,
                ))
            });
        let created: HashMap<_, _> = created.collect();
        let (mut identities, mut successors) = (BTreeMap::new(), HashMap::new());
        for identity in planned {
            let Some(old) = identity.old_arn() else {
                continue;
            };
            let key = old.key();
            let named = |names: &Names| {
                Some(old.sibling(
                    names.path.as_deref().unwrap_or(old.path()),
                    names.name.as_ref()?,
                ))
            };
            let namesake = created
                .get(&(identity.is_role, key.name().to_owned()))
                .and_then(|names| named(names));
            let successor = identity.after.as_ref().and_then(named);
            let (life, arn) = match (namesake.filter(|arn| arn.key() == key), &identity.after) {
                _ if !identity.does("delete")
                    && successor.as_ref().is_none_or(|new| new.key() == key) =>
                {
                    (Life::Exists, old)
                }
                (Some(namesake), _) => (Life::Recreated, namesake),
                (None, None) => (Life::Destroyed, old),
                (None, Some(names))
                    if names.name.is_some()
                        || names
                            .name_prefix
                            .as_ref()
                            .is_some_and(|prefix| !prefix.is_empty()) =>
                {
                    (Life::Renamed, old)
                }
                (None, Some(_)) => (Life::Replaced, old),
            };
            let successor = successor.or_else(|| (life == Life::Recreated).then(|| arn.clone()));
            successors.extend(
                successor
                    .filter(|_| life != Life::Exists)
                    .map(|successor| (key.clone(), successor)),
            );
            identities.insert(
                key,
                Identity {
                    origin: identity.address.clone(),
                    arn,
                    life,
                    created: None,
                },
            );
        }
        for arn in roles_with_path {
            identities.entry(arn.key()).or_insert_with(|| Identity {
                origin: String::new(),
                arn: arn.clone(),
                life: Life::Exists,
                created: None,
            });
        }
        let role_uses = resources.iter().flat_map(role_uses).collect();
        let coming = created.into_keys().collect();
        Self {
            iam: Fact::partial(Iam {
                identities,
                role_uses,
                coming,
                ..Iam::default()
            }),
            successors,
        }
    }

    /// The ARN of whatever replaces this one.
    pub fn successor(&self, old: &IamArn) -> Option<IamArn> {
        self.successors.get(&old.key()).cloned()
    }
}

/// Instance profiles, Auto Mode and Karpenter's node classes, once the plan is applied.
fn role_uses(resource: &Resource) -> Vec<RoleUse> {
    let values = resource.values(Side::After);
    let node_class_role = |object| {
        text(object, "/spec/role")
            .filter(|_| matches!(manifest::kind(object), Some("EC2NodeClass" | "NodeClass")))
    };
    let roles: Vec<&str> = match resource.kind {
        ResourceKind::InstanceProfile => {
            let kept = || {
                text(&resource.change.before, "/role")
                    .filter(|_| resource.change.is_unknown("/role"))
            };
            Vec::from_iter(text(values, "/role").or_else(kept))
        }
        ResourceKind::Cluster => Vec::from_iter(
            values
                .pointer("/compute_config/0/node_role_arn")
                .and_then(Value::as_str),
        ),
        _ => resource
            .objects(Side::After)
            .iter()
            .filter_map(node_class_role)
            .collect(),
    };
    let role_use = |role: &str| RoleUse {
        origin: resource.address.clone(),
        role_name: role.rsplit('/').next().unwrap_or(role).to_owned(),
    };
    roles.into_iter().map(role_use).collect()
}
