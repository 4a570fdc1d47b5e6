//! Lists of the writes that the webhook has just allowed, each in an `AwsAuthState`.
//!
//! Two writes can be harmless alone and harmful together. A replica therefore adds such a write to a
//! list before it allows it, and judges it as if those before it were stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::Client;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::collection::{Collection, Spec};
use super::{STATE_KIND, label_state};
use crate::access::{Fact, Facts, Rbac, RbacKind, RbacObject};
use crate::aws_auth::{Document, NAME, NAMESPACE, revision};
use crate::history::FORMAT;
use crate::rules::RbacWrite;

/// An allowed write that is not stored by then is taken to have failed.
pub const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(10);

/// What the writes of one list could do together. The lists are kept apart, since a new binding
/// that fails to be stored must not make up for one that goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Risk {
    /// Each takes away one of an admin's several ways of being one.
    Lockout,
    /// One gives a principal a group or a username, and another binds that to an admin's role.
    UnlistedAdmin,
}

impl Risk {
    pub fn object_name(self) -> &'static str {
        match self {
            Self::Lockout => PendingWrites::NAME,
            Self::UnlistedAdmin => "pending-grants",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingWrites {
    format: u32,
    /// Oldest first.
    writes: Vec<PendingWrite>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingWrite {
    allowed_at: Timestamp,
    /// The resourceVersion of the object that it changes. Once the object has a later one, the write is over.
    revision: u64,
    target: Target,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Target {
    /// The map's keys, holding only the new entries that the risk is about.
    Map(BTreeMap<String, String>),
    Rbac {
        kind: RbacKind,
        name: String,
        /// The object as it is written. A delete has none.
        #[serde(skip_serializing_if = "Option::is_none")]
        manifest: Option<Value>,
    },
}

impl Default for PendingWrites {
    fn default() -> Self {
        Self {
            format: FORMAT,
            writes: Vec::new(),
        }
    }
}

impl Spec for PendingWrites {
    fn describe(&self, metadata: &mut ObjectMeta) {
        label_state(metadata, Self::NAME);
    }
}

impl PendingWrite {
    pub fn to_map(
        old: &Document,
        changed_entries: BTreeMap<String, String>,
        now: Timestamp,
    ) -> Self {
        Self {
            allowed_at: now,
            revision: revision(old.resource_version.as_deref()),
            target: Target::Map(changed_entries),
        }
    }

    pub fn to_rbac(write: &RbacWrite, now: Timestamp) -> Self {
        let object = write.object();
        let manifest = write.written().map(|new| new.manifest());
        Self {
            allowed_at: now,
            revision: object.revision,
            target: Target::Rbac {
                kind: object.kind,
                name: object.metadata.name.clone(),
                manifest,
            },
        }
    }

    fn object_name(&self) -> String {
        match &self.target {
            Target::Map(_) => format!("{NAMESPACE}/{NAME}"),
            Target::Rbac { kind, name, .. } => format!("{kind} {name}"),
        }
    }

    /// A write to RBAC holds its whole object, so a burst of edits to a large one needs only the last.
    fn supersedes(&self, earlier: &Self) -> bool {
        matches!(self.target, Target::Rbac { .. })
            && self.revision >= earlier.revision
            && self.object_name() == earlier.object_name()
    }

    /// RBAC once this write is stored. Gives `None` if `rbac` shows it already, or has moved on.
    fn applied_to(&self, rbac: &Fact<Rbac>, seen: &Rbac, risk: Risk) -> Option<Fact<Rbac>> {
        let Target::Rbac {
            kind,
            name,
            manifest,
        } = &self.target
        else {
            return None;
        };
        let like = RbacObject::read(&json!({"kind": kind, "metadata": {"name": name}})).ok()?;
        let is_over = match seen.get(&like) {
            Some(object) => object.revision > self.revision,
            // It has gone already, or else it is yet to come.
            None => risk == Risk::Lockout,
        };
        if is_over {
            return None;
        }
        let written = manifest
            .as_ref()
            .and_then(|manifest| RbacObject::read(manifest).ok());
        Some(rbac.changed([&like], written.map(Arc::new)))
    }
}

/// The cluster as it will be if some pending writes are stored.
pub struct Outlook {
    pub facts: Facts,
    /// The objects that those writes change.
    pub objects: Vec<String>,
}

impl PendingWrites {
    pub const NAME: &str = "pending-writes";

    pub fn collection(client: &Client, namespace: &str) -> Collection<Self> {
        Collection::new(client, Some(namespace), STATE_KIND)
    }

    pub fn add(&mut self, write: PendingWrite) {
        self.writes.retain(|earlier| {
            earlier.allowed_at.duration_until(write.allowed_at) <= LONGEST_WAIT
                && !write.supersedes(earlier)
        });
        self.writes.push(write);
    }

    /// The states that `write` may meet by the time that it is stored. The API server lets only one
    /// write to an object win, so those to its own object are left out, and each to the map stands alone.
    pub fn outlooks(&self, write: &PendingWrite, now: &Facts, risk: Risk) -> Vec<Outlook> {
        let is_rival = |other: &&PendingWrite| {
            other.allowed_at.duration_until(write.allowed_at) <= LONGEST_WAIT
                && other.object_name() != write.object_name()
        };
        let rivals: Vec<&PendingWrite> = self.writes.iter().filter(is_rival).collect();

        let mut with_rbac = Outlook {
            facts: now.clone(),
            objects: Vec::new(),
        };
        for rival in &rivals {
            if let Some(rbac) = now
                .rbac
                .seen()
                .and_then(|seen| rival.applied_to(&with_rbac.facts.rbac, seen, risk))
            {
                with_rbac.facts.rbac = rbac;
                with_rbac.objects.push(rival.object_name());
            }
        }

        let mut outlooks = Vec::new();
        for rival in &rivals {
            if let (Target::Map(data), Some(map)) = (&rival.target, now.document())
                && revision(map.resource_version.as_deref()) <= rival.revision
            {
                outlooks.push(Outlook {
                    facts: with_rbac.facts.with_map(Some(Document {
                        data: data.clone(),
                        ..map.clone()
                    })),
                    objects: [with_rbac.objects.clone(), vec![rival.object_name()]].concat(),
                });
            }
        }
        if !with_rbac.objects.is_empty() {
            outlooks.insert(0, with_rbac);
        }
        outlooks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_edits_to_one_binding_takes_the_room_of_one() {
        let to_binding = |name: &str, revision| PendingWrite {
            allowed_at: Timestamp::UNIX_EPOCH,
            revision,
            target: Target::Rbac {
                kind: RbacKind::ClusterRoleBinding,
                name: name.to_owned(),
                manifest: None,
            },
        };
        let mut pending = PendingWrites::default();
        // The last one makes the binding anew, and so has no revision.
        for (name, revision) in [("a", 1), ("b", 2), ("a", 3), ("a", 4), ("a", 0)] {
            pending.add(to_binding(name, revision));
        }
        let kept = [to_binding("b", 2), to_binding("a", 4), to_binding("a", 0)];
        assert_eq!(pending.writes, kept);
    }
}
