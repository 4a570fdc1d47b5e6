//! One item of `mapRoles` or `mapUsers`.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use super::arn::PrincipalKey;
use super::defect::{DefectKind, Defects};
use super::key::Key;

/// A mapping and its place in the map.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The old and the new map of a write share the mappings that it does not change.
    pub mapping: Arc<Mapping>,
    pub key: Key,
    pub line: u32,
}

#[derive(Debug)]
pub struct Mapping {
    /// The ARN as written. For an `sso` matcher, it is `sso:` and then the pattern.
    pub arn: String,
    pub principal: PrincipalKey,
    /// Why no caller can match it.
    pub flaw: Option<&'static str>,
    pub username: String,
    pub groups: Vec<String>,
}

impl Deref for Entry {
    type Target = Mapping;

    fn deref(&self) -> &Mapping {
        &self.mapping
    }
}

impl Defects {
    pub fn add_about(&mut self, entry: &Entry, kind: DefectKind) {
        self.add(
            entry.key,
            Some(entry.line),
            Some(entry.arn.as_str().into()),
            kind,
        );
    }
}

impl Entry {
    /// Gives the entry an ARN that is taken to be valid.
    pub(super) fn replace_arn(&mut self, arn: String) {
        self.mapping = Arc::new(Mapping {
            principal: PrincipalKey::of(&arn),
            arn,
            flaw: None,
            username: self.username.clone(),
            groups: self.groups.clone(),
        });
    }
}

impl Mapping {
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|listed| listed == group)
    }

    pub fn grants_the_same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.username == other.username
                && (self.groups == other.groups || self.group_set() == other.group_set()))
    }

    /// The groups that this mapping has and `other` lacks.
    pub fn groups_missing_from<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        if self.groups == other.groups {
            return Vec::new();
        }
        self.group_set()
            .difference(&other.group_set())
            .copied()
            .collect()
    }

    pub fn group_set(&self) -> BTreeSet<&str> {
        self.groups
            .iter()
            .map(String::as_str)
            .filter(|group| !group.is_empty())
            .collect()
    }
}
