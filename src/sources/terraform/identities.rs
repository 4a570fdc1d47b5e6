//! Fills in what a plan does in IAM: which roles and users come and go, and whom they trust.

use std::collections::HashMap;

use super::change::Action;
use super::permission_sets;
use super::principals::{NewName, PlannedPrincipal, PrincipalKind, Principals};
use super::resource::Resource;
use super::role_uses;
use crate::access::{
    BeforeAfter, Circumstance, Fact, Facts, Iam, IamArn, Identity, Life, RoleTrust,
};
use crate::aws_auth::PrincipalKey;
use crate::text::shown;

pub struct Identities {
    /// What only the plan shows of IAM. Before the change, that is just the old trust policies.
    planned: BeforeAfter<Fact<Iam>>,
    successors: HashMap<PrincipalKey, IamArn>,
    moves: Vec<Move>,
}

/// A role or user goes to another address with no `moved` block, so it is deleted and created.
struct Move {
    arn: IamArn,
    from: String,
    to: String,
}

impl Identities {
    pub fn new(principals: &Principals, resources: &[Resource]) -> Self {
        let mut created = HashMap::new();
        for principal in &principals.changing {
            let name = principal
                .new_name
                .as_ref()
                .and_then(|new| new.name.as_ref());
            if let Some(name) = name
                && principal.action.creates()
            {
                created.insert((principal.kind, name.to_lowercase()), principal);
            }
        }

        let mut iam = BeforeAfter::<Iam>::default();
        let mut successors = HashMap::new();
        let mut moves = Vec::new();
        for principal in &principals.changing {
            let Some(old) = &principal.old_arn else {
                continue;
            };
            let key = old.key();
            let successor = principal
                .new_name
                .as_ref()
                .and_then(|new| renamed(old, new));
            let life = life_of(principal, &key, successor.as_ref());
            let namesake = created.get(&(principal.kind, old.name().to_lowercase()));
            if let Some(namesake) = namesake
                && namesake.address != principal.address
                && principal.action.deletes()
            {
                moves.push(Move {
                    arn: old.clone(),
                    from: principal.address.clone(),
                    to: namesake.address.clone(),
                });
            }
            let arn = match &successor {
                Some(new) if life == Life::Recreated => new.clone(),
                _ => old.clone(),
            };
            if let Some(successor) = successor
                && life != Life::Exists
            {
                successors.insert(key.clone(), successor);
            }
            let identity = identity(&principal.address, arn, life);
            iam.after.identities.insert(key, identity);
        }
        for arn in &principals.roles_with_path {
            let known = iam.after.identities.entry(arn.key());
            known.or_insert_with(|| identity("", arn.clone(), Life::Exists));
        }
        iam.after.coming = created
            .into_keys()
            .map(|(kind, name)| (kind == PrincipalKind::Role, name))
            .collect();
        add_trust(principals, &mut iam);
        iam.after.role_uses = role_uses::all(resources, &iam.after);
        iam.after.permission_sets = permission_sets::changes(resources);
        Self {
            planned: iam.map(Fact::partial),
            successors,
            moves,
        }
    }

    /// Lays the plan over what was read from IAM.
    pub fn around(&self, live: &Fact<Iam>) -> BeforeAfter<Fact<Iam>> {
        let old = &self.planned.before;
        let before = if old.seen().is_some_and(|iam| !iam.trust.is_empty()) {
            live.after(old)
        } else {
            live.clone()
        };
        BeforeAfter::new(before, live.after(&self.planned.after))
    }

    /// The ARN of whatever replaces this one.
    pub fn successor(&self, old: &IamArn) -> Option<IamArn> {
        self.successors.get(&old.key()).cloned()
    }

    /// Lists the moves of those principals that this cluster lets in.
    pub fn unordered_moves(&self, cluster: &Facts) -> Vec<(String, Circumstance)> {
        if self.moves.is_empty() {
            return Vec::new();
        }
        let named: Vec<PrincipalKey> = cluster.named_principals().map(|arn| arn.key()).collect();
        let mut circumstances = Vec::new();
        for Move { arn, from, to } in &self.moves {
            if named.contains(&arn.key()) {
                let unordered = Circumstance::Unordered {
                    principal: Some(arn.clone()),
                    rival: from.clone(),
                    what: format!(
                        "This creates {arn}, and {} deletes it, in no fixed order. If the create \
                         comes first, it is gone until the next apply.",
                        shown(from)
                    ),
                };
                circumstances.push((to.clone(), unordered));
            }
        }
        circumstances
    }
}

fn identity(origin: &str, arn: IamArn, life: Life) -> Identity {
    Identity {
        origin: origin.to_owned(),
        arn,
        life,
        created: None,
    }
}

/// Gives the new ARN, if the new name is known.
fn renamed(old: &IamArn, new: &NewName) -> Option<IamArn> {
    let path = new.path.as_deref().unwrap_or(old.path());
    Some(old.sibling(path, new.name.as_ref()?))
}

/// A namesake at another address changes nothing here. If its create comes first, IAM refuses it,
/// and the delete goes on.
fn life_of(principal: &PlannedPrincipal, key: &PrincipalKey, successor: Option<&IamArn>) -> Life {
    let Some(new_name) = &principal.new_name else {
        return Life::Destroyed;
    };
    let keeps_its_arn = successor.map(|arn| arn.key() == *key);
    match (principal.action, keeps_its_arn) {
        (Action::Update, Some(false)) => Life::Renamed,
        (action, _) if !action.deletes() => Life::Exists,
        (_, Some(true)) => Life::Recreated,
        (_, Some(false)) => Life::Renamed,
        (_, None) if new_name.prefix.is_some() => Life::Renamed,
        (_, None) => Life::Replaced,
    }
}

fn add_trust(principals: &Principals, iam: &mut BeforeAfter<Iam>) {
    for change in &principals.trust_changes {
        let sides = [
            (&mut iam.before, &change.policies.before),
            (&mut iam.after, &change.policies.after),
        ];
        for (side, policy) in sides {
            if let Some(policy) = policy {
                let trust = RoleTrust {
                    origin: change.address.clone(),
                    policy: policy.clone(),
                };
                side.trust.insert(change.role.key(), trust);
            }
        }
    }
}
