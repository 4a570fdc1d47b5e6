//! Fills in what a change does to IAM roles and users, and to the permission sets behind them.

use std::collections::HashMap;

use super::deployment::Resource;
use super::lifecycle::{Departure, Fate};
use super::names::Names;
use super::resource_type::{ResourceType, items};
use super::unknown::is_known;
use crate::access::{
    BeforeAfter, Iam, IamArn, Identity, Life, PermissionSetAction, PermissionSetChange, RoleTrust,
    RoleUse, TrustPolicy,
};
use crate::aws_auth::PrincipalKey;

pub const TRUST_POLICY: &str = "AssumeRolePolicyDocument";

/// `granted` are the principals whom the clusters let in.
pub fn iam(fates: &[Fate], names: &Names, granted: &[IamArn]) -> BeforeAfter<Iam> {
    let mut iam = BeforeAfter::<Iam>::default();
    add_identities(&mut iam, fates, names);
    add_namesakes(&mut iam.after, fates, names, granted);
    for fate in fates {
        if let Fate::Stays(role) = *fate {
            add_trust(&mut iam, role, names);
        }
        iam.before.role_uses.extend(role_uses(fate.before(), names));
        iam.after.role_uses.extend(role_uses(fate.after(), names));
    }
    iam.after.permission_sets = permission_sets(fates);
    iam
}

fn principals<'a>(fates: &[Fate<'a>]) -> impl Iterator<Item = Fate<'a>> {
    let all = fates.iter().copied();
    all.filter(|fate| fate.resource().resource_type.is_principal())
}

fn identity(resource: &Resource, life: Life, names: &Names) -> (PrincipalKey, Identity) {
    let arn = names.principal(&resource.arn);
    let key = arn.key();
    let identity = Identity {
        origin: resource.origin.clone(),
        arn,
        life,
        created: None,
    };
    (key, identity)
}

fn add_identities(iam: &mut BeforeAfter<Iam>, fates: &[Fate], names: &Names) {
    for fate in principals(fates) {
        let Some(old) = fate.before() else {
            continue;
        };
        iam.before
            .identities
            .extend([identity(old, Life::Exists, names)]);
        let life = match fate {
            Fate::Deleted(Departure {
                successor: None, ..
            }) => Life::Destroyed,
            // A user's path changes in place, and its ARN with it.
            Fate::Stays(sides) if sides.before.arn != sides.after.arn => Life::Renamed,
            Fate::Deleted(_) => Life::Renamed,
            _ => Life::Exists,
        };
        iam.after.identities.extend([identity(old, life, names)]);
    }
    for fate in principals(fates) {
        let new = match fate {
            Fate::Created(new) => new,
            Fate::Stays(sides) if sides.before.arn != sides.after.arn => sides.after,
            _ => continue,
        };
        let (key, mut identity) = identity(new, Life::Exists, names);
        match iam.after.identities.get(&key).map(|old| old.life) {
            // A retained one can be imported under its new logical ID.
            Some(Life::Exists) => continue,
            Some(_) => identity.life = Life::Recreated,
            None => {}
        }
        iam.after
            .coming
            .insert((key.is_role(), key.name().to_owned()));
        iam.after.identities.insert(key, identity);
    }
}

/// Where the stack's account is not known, an ARN that is written out may be that of a role with
/// the same name in the stack. If that role goes, the cautious reading is that it is.
fn add_namesakes(after: &mut Iam, fates: &[Fate], names: &Names, granted: &[IamArn]) {
    let mut going = HashMap::new();
    for fate in principals(fates) {
        if let Fate::Deleted(Departure { resource, .. }) = fate
            && !is_known(&resource.arn)
            && let Some(identity) = after.identities.get(&names.principal(&resource.arn).key())
        {
            let is_role = resource.resource_type == ResourceType::Role;
            going.insert((is_role, resource.name.to_lowercase()), identity.clone());
        }
    }
    for arn in granted {
        let key = arn.key();
        if let Some(identity) = going.get(&(key.is_role(), key.name().to_owned())) {
            after.identities.entry(key).or_insert(Identity {
                arn: arn.clone(),
                ..identity.clone()
            });
        }
    }
}

fn add_trust(iam: &mut BeforeAfter<Iam>, role: BeforeAfter<&Resource>, names: &Names) {
    if role.before.property(TRUST_POLICY) == role.after.property(TRUST_POLICY) {
        return;
    }
    for (iam, role) in [(&mut iam.before, role.before), (&mut iam.after, role.after)] {
        if let Some(policy) = TrustPolicy::read(&names.spell_all(role.property(TRUST_POLICY))) {
            let origin = role.origin.clone();
            let key = names.principal(&role.arn).key();
            iam.trust.insert(key, RoleTrust { origin, policy });
        }
    }
}

/// Instance profiles and node classes start nodes outside any managed group.
fn role_uses(resource: Option<&Resource>, names: &Names) -> Vec<RoleUse> {
    let Some(resource) = resource else {
        return Vec::new();
    };
    let roles: Vec<&str> = match resource.resource_type {
        ResourceType::InstanceProfile => items(resource.property("Roles"))
            .iter()
            .filter_map(|role| role.as_str())
            .collect(),
        _ => resource
            .manifest
            .node_roles
            .iter()
            .map(String::as_str)
            .collect(),
    };
    let role_use = |role| RoleUse {
        origin: resource.origin.clone(),
        role_name: names.role_name(role),
    };
    roles.into_iter().map(role_use).collect()
}

fn permission_sets(fates: &[Fate]) -> Vec<PermissionSetChange> {
    let known = |resource: &Resource, path| {
        let text = resource.text(path).filter(|text| is_known(text));
        text.map(str::to_owned)
    };
    let mut names_by_arn = HashMap::new();
    let mut created_names = Vec::new();
    for fate in fates {
        let set = fate.resource();
        if set.resource_type == ResourceType::PermissionSet {
            names_by_arn.insert(set.arn.as_str(), known(set, "Name"));
            if let Fate::Created(_) = fate {
                created_names.extend(known(set, "Name"));
            }
        }
    }

    let mut changes = Vec::new();
    for fate in fates {
        let Fate::Deleted(Departure { resource, .. }) = *fate else {
            continue;
        };
        let (name, action) = match resource.resource_type {
            ResourceType::PermissionSet => match known(resource, "Name") {
                Some(name) if created_names.contains(&name) => {
                    (Some(name), PermissionSetAction::Replaced)
                }
                name => (name, PermissionSetAction::Destroyed),
            },
            ResourceType::Assignment => {
                let set_arn = resource.text("PermissionSetArn").unwrap_or_default();
                let account = known(resource, "TargetId");
                let name = names_by_arn.get(set_arn).cloned().flatten();
                (name, PermissionSetAction::Unassigned { account })
            }
            _ => continue,
        };
        changes.push(PermissionSetChange {
            origin: resource.origin.clone(),
            name,
            action,
        });
    }
    changes
}
