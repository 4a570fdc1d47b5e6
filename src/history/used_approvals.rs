//! An `allow-removal` with no end approves one loss of each principal that it names. Once that
//! principal has its access back, the approval is used up, or it would approve a slip months later.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::incident::Incident;
use super::loss::{CloseReason, Loss, LossState};
use super::position::Source;
use super::version::{Version, named_in};
use crate::aws_auth::PrincipalKey;
use crate::rules::Protection;

/// An approval on a binding goes with the binding, and so nothing shows when it can be forgotten.
const MAX_REMEMBERED_ON_OBJECTS: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UsedApprovals(Vec<UsedApproval>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsedApproval {
    /// The loss that it approved. It is closed as regained once the access is back.
    loss: Loss,
    source: Source,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Place {
    /// The map, whose annotation has named the principal since this resourceVersion.
    MapSince(u64),
    /// A ClusterRoleBinding or a ClusterRole, which may come back from Git with its annotation.
    RbacObject,
}

impl UsedApproval {
    fn is_used_up(&self) -> bool {
        self.loss.is_closed()
    }
}

impl UsedApprovals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The principals for whom an approval with no end no longer counts.
    pub fn used_up(&self) -> BTreeSet<PrincipalKey> {
        self.0
            .iter()
            .filter(|used| used.is_used_up())
            .map(|used| used.loss.key())
            .collect()
    }

    /// Remembers each protected loss that an annotation approved. `annotated` are the versions
    /// whose annotations counted for the change: the one that it found, and any that it wrote.
    pub(super) fn note_use<'a>(
        &mut self,
        incident: &Incident,
        annotated: impl Iterator<Item = &'a Version> + Clone,
    ) {
        for loss in &incident.losses {
            if !loss.is_protected || loss.excuse != Some(CloseReason::Approved) {
                continue;
            }
            let key = loss.key();
            let named_since = annotated
                .clone()
                .find_map(|version| version.approved_since(&key));
            let place = match named_since {
                Some(revision) => Place::MapSince(revision),
                None if incident.source == Source::Rbac => Place::RbacObject,
                None => continue,
            };
            // One that is used up stays so, even if an approval with an end has covered this loss.
            if !self
                .0
                .iter()
                .any(|used| used.place == place && used.loss.key() == key)
            {
                let loss = Loss {
                    state: LossState::Open,
                    ..loss.clone()
                };
                self.0.push(UsedApproval {
                    loss,
                    source: incident.source,
                    place,
                });
            }
        }
        let on_objects = self
            .0
            .iter()
            .filter(|used| used.place == Place::RbacObject)
            .count();
        let surplus = on_objects.saturating_sub(MAX_REMEMBERED_ON_OBJECTS);
        for _ in 0..surplus {
            self.0
                .extract_if(.., |used| used.place == Place::RbacObject)
                .next();
        }
    }

    pub(super) fn note_regained(&mut self, now: Protection) {
        for used in &mut self.0 {
            if used.loss.is_regained(used.source, now) {
                used.loss.close(CloseReason::Regained);
            }
        }
        self.0.retain(|used| {
            used.place != Place::RbacObject
                || !used.is_used_up()
                || is_named_on_an_object(&used.loss.key(), now)
        });
    }

    /// To take a name off the map's annotation and put it back is to approve anew.
    pub(super) fn forget_withdrawn(&mut self, map: Option<&Version>) {
        self.0.retain(|used| match (used.place, map) {
            (Place::MapSince(revision), Some(map)) => {
                map.approved_since(&used.loss.key()) == Some(revision)
            }
            _ => true,
        });
    }
}

fn is_named_on_an_object(key: &PrincipalKey, now: Protection) -> bool {
    let Some(rbac) = now.facts.rbac.seen() else {
        return false;
    };
    let mut objects = rbac
        .admin_bindings()
        .flat_map(|binding| rbac.chain_of(&binding.metadata.name));
    objects.any(|object| named_in(object.overrides()).contains(key.as_str()))
}
