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

/// Of the bindings that make admins, and their roles.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RbacFact {
    /// Without its users and groups, as JSON.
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

pub fn binding_name(name: &str) -> String {
    format!("{} {name}", RbacKind::ClusterRoleBinding)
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

    /// Of two heads for one object, the later counts.
    pub fn read<'a>(facts: impl Iterator<Item = &'a Self>) -> Fact<Rbac> {
        let (mut heads, mut subjects) = (BTreeMap::new(), BTreeMap::<String, Vec<Value>>::new());
        for fact in facts {
            match fact {
                Self::Object { name, head } => drop(heads.insert(name, head)),
                Self::Subject(bound) => subjects
                    .entry(binding_name(&bound.binding))
                    .or_default()
                    .push(bound.as_subject()),
            }
        }
        Fact::of_cluster(heads.into_iter().filter_map(|(name, head)| {
            let mut manifest: Value = serde_json::from_str(head).ok()?;
            if let Some(Value::Array(own)) = manifest.get_mut("subjects") {
                own.extend(subjects.remove(name).unwrap_or_default());
            }
            RbacObject::read(&manifest).ok().map(Arc::new)
        }))
    }
}

impl AwsFact {
    pub fn all_of(facts: &Facts) -> BTreeSet<Self> {
        let mode = facts.mode().map(|mode| Self::Mode(mode.name().to_owned()));
        let entries = facts
            .eks
            .seen()
            .into_iter()
            .flat_map(|eks| eks.entries().filter_map(|entry| SavedEntry::of(entry, eks)));
        let compute = facts.compute().filter_map(|own| {
            Some(Self::Compute {
                role: own.role.as_ref()?.as_str().to_owned(),
                kind: own.kind,
            })
        });
        let identities =
            facts
                .named_principals()
                .filter_map(|arn| match facts.identity(&arn.key()) {
                    Some(own) => Some(Self::Identity {
                        arn: own.arn.as_str().to_owned(),
                        created: own.created,
                    }),
                    None => (facts.iam.has(&arn.key()) == Some(false))
                        .then(|| Self::Absent(arn.key().as_str().to_owned())),
                });
        mode.into_iter()
            .chain(entries.map(Self::Entry))
            .chain(compute)
            .chain(identities)
            .collect()
    }

    pub fn read<'a>(facts: impl Iterator<Item = &'a Self>) -> (Fact<Eks>, Fact<Iam>) {
        let (mut eks, mut iam) = (Eks::default(), Iam::default());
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
                Self::Absent(key) => drop(iam.absent.insert(PrincipalKey::of(key))),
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
