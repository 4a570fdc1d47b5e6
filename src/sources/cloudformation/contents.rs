//! The objects in one CDK manifest that bear on access.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::access::RbacObject;
use crate::aws_auth::Document;

#[derive(Default)]
pub struct Contents {
    /// aws-auth, without the keys whose text is not known.
    pub map: Option<Document>,
    pub unknown_keys: BTreeSet<String>,
    /// The ARNs in the map that could be anyone's, such as imports.
    pub unknown_principals: BTreeSet<String>,
    /// ClusterRoles and ClusterRoleBindings, by kind and name.
    pub rbac: BTreeMap<String, Arc<RbacObject>>,
    /// The names of the roles that its node classes start nodes with.
    pub node_roles: Vec<String>,
    /// What may decide access and could not be read, by a phrase that names it.
    pub unread: BTreeMap<String, Value>,
}

impl Contents {
    pub fn bears_on_access(&self) -> bool {
        self.map.is_some() || !self.rbac.is_empty() || !self.unread.is_empty()
    }
}
