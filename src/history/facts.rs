//! RBAC and AWS as the ledger stores them: small facts that come and go on their own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::saved_entry::SavedEntry;
use crate::access::{
    AuthMode, Bound, Cluster, Compute, Eks, Fact, Facts, Iam, IamArn, Identity, Life, NodeKind,
    Rbac, RbacKind, RbacObject,
};
use crate::aws_auth::PrincipalKey;

/// One part of a binding that makes admins, or of a role that gives it that power.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RbacFact {
    /// An object's manifest as JSON, without its users and groups.
    Object {
        name: String,
        head: String,
    },
    Subject(Bound),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AwsFact {
    Mode(String),
    Entry(SavedEntry),
    Compute {
        role: String,
        kind: NodeKind,
    },
    Identity {
        arn: String,
        created: Option<Timestamp>,
    },
    /// IAM has no such principal.
    Absent(String),
}

impl RbacFact {
    pub fn of_object(object: &RbacObject) -> impl Iterator<Item = Self> {
        let bound = |(name, is_user): (&String, bool)| Bound {
            binding: object.metadata.name.clone(),
            name: name.clone(),
            is_user,
        };
        let head = Self::Object {
            name: object.to_string(),
            head: object.head().to_string(),
        };
        [head]
            .into_iter()
            .chain(object.people().map(bound).map(Self::Subject))
    }

    pub fn subject(&self) -> Option<&Bound> {
        match self {
            Self::Subject(bound) => Some(bound),
            Self::Object { .. } => None,
        }
    }

    /// Puts the objects together again. Of two heads for one object, the later counts.
    pub fn read<'a>(facts: impl Iterator<Item = &'a Self>) -> Fact<Rbac> {
        let mut heads = BTreeMap::new();
        let mut subjects = BTreeMap::<String, Vec<Value>>::new();
        for fact in facts {
            match fact {
                Self::Object { name, head } => {
                    heads.insert(name, head);
                }
                Self::Subject(bound) => {
                    let name = format!("{} {}", RbacKind::ClusterRoleBinding, bound.binding);
                    subjects.entry(name).or_default().push(bound.as_subject());
                }
            }
        }
        Fact::of_cluster(heads.into_iter().filter_map(|(name, head)| {
            let mut manifest: Value = serde_json::from_str(head).ok()?;
            if let Some(Value::Array(listed)) = manifest.get_mut("subjects") {
                listed.extend(subjects.remove(name).unwrap_or_default());
            }
            RbacObject::read(&manifest).ok().map(Arc::new)
        }))
    }
}

impl AwsFact {
    pub fn all_of(facts: &Facts) -> BTreeSet<Self> {
        let mut all = BTreeSet::new();
        if let Some(mode) = facts.mode() {
            all.insert(Self::Mode(mode.name().to_owned()));
        }
        if let Some(eks) = facts.eks.seen() {
            all.extend(
                eks.entries()
                    .filter_map(|entry| SavedEntry::of(entry, eks))
                    .map(Self::Entry),
            );
        }
        for compute in facts.compute() {
            if let Some(role) = &compute.role {
                all.insert(Self::Compute {
                    role: role.as_str().to_owned(),
                    kind: compute.kind,
                });
            }
        }
        for key in facts.named_principals().map(|arn| arn.key()) {
            if let Some(identity) = facts.identity(&key) {
                all.insert(Self::Identity {
                    arn: identity.arn.as_str().to_owned(),
                    created: identity.created,
                });
            } else if facts.iam.has(&key) == Some(false) {
                all.insert(Self::Absent(key.as_str().to_owned()));
            }
        }
        all
    }

    /// Both results are unknown where no watcher has stored anything.
    pub fn read<'a>(facts: impl Iterator<Item = &'a Self>) -> (Fact<Eks>, Fact<Iam>) {
        let mut eks = Eks::default();
        let mut iam = Iam::default();
        for fact in facts {
            match fact {
                Self::Mode(name) => {
                    eks.cluster = Some(Cluster {
                        mode: AuthMode::parse(name),
                        ..Cluster::default()
                    })
                }
                Self::Entry(entry) => entry.add_to(&mut eks),
                Self::Compute { role, kind } => eks.compute.push(Compute {
                    origin: String::new(),
                    kind: *kind,
                    role: Some(IamArn::new(role)),
                }),
                Self::Identity { arn, created } => {
                    let arn = IamArn::new(arn);
                    iam.identities.insert(
                        arn.key(),
                        Identity {
                            origin: String::new(),
                            arn,
                            life: Life::Exists,
                            created: *created,
                        },
                    );
                }
                Self::Absent(key) => {
                    iam.absent.insert(PrincipalKey::of(key));
                }
            }
        }
        eks.has_every_entry = true;
        if eks.cluster.is_some() {
            (Fact::whole(eks), Fact::partial(iam))
        } else {
            Default::default()
        }
    }
}
