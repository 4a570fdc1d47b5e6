//! A change from one state of a cluster to another, whether it comes from a review, a file or a plan.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::approval_list::ApprovalList;
use crate::access::{BeforeAfter, Caller, Facts, RbacObject};
use crate::aws_auth::{Annotations, Document, Takeover};

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub before: &'a Facts,
    pub after: &'a Facts,
    pub time: Timestamp,
    pub caller: &'a Caller,
    pub field_manager: Option<&'a str>,
    pub takeover: Option<&'a Takeover>,
    pub approvals: Option<&'a ApprovalList>,
    /// The RBAC object that is written. A write to the map has none.
    pub object: Option<&'a RbacWrite>,
}

/// A write to a ClusterRole or a ClusterRoleBinding.
pub enum RbacWrite {
    Create(Arc<RbacObject>),
    Update {
        old: Arc<RbacObject>,
        new: Arc<RbacObject>,
    },
    Delete(Arc<RbacObject>),
}

impl RbacWrite {
    pub fn between(old: Option<Arc<RbacObject>>, new: Option<Arc<RbacObject>>) -> Option<Self> {
        Some(match (old, new) {
            (Some(old), Some(new)) => Self::Update { old, new },
            (Some(old), None) => Self::Delete(old),
            (None, new) => Self::Create(new?),
        })
    }

    /// The object as it was, or the new one if it is being created.
    pub fn object(&self) -> &Arc<RbacObject> {
        let (Self::Create(object) | Self::Update { old: object, .. } | Self::Delete(object)) = self;
        object
    }

    pub fn old(&self) -> Option<&Arc<RbacObject>> {
        match self {
            Self::Update { old, .. } | Self::Delete(old) => Some(old),
            Self::Create(_) => None,
        }
    }

    pub fn written(&self) -> Option<&Arc<RbacObject>> {
        if let Self::Create(new) | Self::Update { new, .. } = self {
            Some(new)
        } else {
            None
        }
    }

    /// Whether it does nothing but make an object, or add users and groups to a binding.
    pub fn only_adds(&self) -> bool {
        let Self::Update { old, new } = self else {
            return self.old().is_none();
        };
        let kept: HashSet<_> = new.people().collect();
        if old.role_name().is_some() {
            old.people().all(|subject| kept.contains(&subject))
        } else {
            !old.may_make_admins()
        }
    }

    /// The cluster before and after this write. If `facts` have just been read, the object that they
    /// hold is newer than the old object in the review, and is used in its place.
    pub fn states(&self, facts: &Facts, were_just_read: bool) -> BeforeAfter {
        let object = &**self.object();
        let is_held = were_just_read
            && facts
                .rbac
                .seen()
                .is_some_and(|rbac| rbac.get(object).is_some());
        let before = if is_held {
            facts.rbac.clone()
        } else {
            facts.rbac.changed([object], self.old().cloned())
        };
        let after = before.changed([object], self.written().cloned());
        BeforeAfter::new(before, after).map(|rbac| Facts {
            rbac,
            ..facts.clone()
        })
    }
}

impl<'a> Write<'a> {
    /// A write whose caller is not known.
    pub fn between(BeforeAfter { before, after }: &'a BeforeAfter, time: Timestamp) -> Self {
        static NOBODY: Caller = Caller {
            username: String::new(),
            groups: Vec::new(),
            arn: None,
            session: None,
        };
        Self {
            before,
            after,
            time,
            caller: &NOBODY,
            field_manager: None,
            takeover: None,
            approvals: None,
            object: None,
        }
    }

    /// The map before the write. A create has none.
    pub fn old_map(&self) -> Option<&'a Document> {
        self.before.document()
    }

    /// The map after the write. A delete has none.
    pub fn new_map(&self) -> Option<&'a Document> {
        self.after.document()
    }

    pub fn operation(&self) -> &'static str {
        let exists = match self.object {
            Some(object) => BeforeAfter::new(object.old().is_some(), object.written().is_some()),
            None => BeforeAfter::new(self.old_map().is_some(), self.new_map().is_some()),
        };
        if !exists.before {
            "CREATE"
        } else if exists.after {
            "UPDATE"
        } else {
            "DELETE"
        }
    }

    /// The overrides on the ClusterRoles and ClusterRoleBindings that it changes, new and old.
    pub fn rbac_overrides(&self) -> Vec<&'a Annotations> {
        let (Some(before), Some(after)) = (self.before.rbac.seen(), self.after.rbac.seen()) else {
            return Vec::new();
        };
        after
            .unlike(before)
            .chain(before.unlike(after))
            .map(RbacObject::overrides)
            .filter(|overrides| overrides.allow_removal.is_some())
            .collect()
    }

    /// Whether the cluster is destroyed or replaced.
    pub fn destroys_cluster(&self) -> bool {
        self.before.cluster().is_some() && self.after.cluster().is_none_or(|cluster| cluster.is_new)
    }
}
