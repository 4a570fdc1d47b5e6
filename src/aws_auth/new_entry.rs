//! An entry that is to be written into the map, and its text as YAML or JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::arn::{self, PrincipalKey};
use super::entry::{Entry, Mapping};
use super::key::Key;
use super::node::NODES;
use super::reading::Reading;
use crate::text::inert_json;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewEntry {
    pub arn: String,
    pub username: String,
    pub groups: Vec<String>,
}

impl From<&Entry> for NewEntry {
    fn from(entry: &Entry) -> Self {
        Self {
            arn: entry.arn.clone(),
            username: entry.username.clone(),
            groups: entry.groups.clone(),
        }
    }
}

impl NewEntry {
    pub fn key(&self) -> PrincipalKey {
        PrincipalKey::of(&self.arn)
    }

    /// The key that its kind of principal belongs in.
    pub fn usual_key(&self) -> Key {
        if self.key().is_role() {
            Key::Roles
        } else {
            Key::Users
        }
    }

    /// The entry as if it were in the map, without any check of its ARN.
    pub fn as_entry(&self) -> Entry {
        let mapping = Mapping {
            principal: self.key(),
            arn: self.arn.clone(),
            flaw: None,
            username: self.username.clone(),
            groups: self.groups.clone(),
        };
        Entry {
            mapping: mapping.into(),
            key: self.usual_key(),
            line: 0,
        }
    }

    /// The entry as the authenticator would read it under `key`. `None` if it could never match.
    pub fn read_under(&self, key: Key) -> Option<Entry> {
        let mut reading = Reading::of_key(key, &self.as_block(key, ""));
        reading.entries.pop().filter(|entry| entry.flaw.is_none())
    }

    /// Merges this entry into the principal's present one, if it has one.
    ///
    /// The present entry keeps its groups. It also keeps its username, unless that is empty or the
    /// principal must become a working node.
    pub fn on_top_of(&self, old: Option<&Entry>) -> Option<Entry> {
        let Some(old) = old else {
            return self.read_under(self.usual_key());
        };
        let is_for_nodes = self.groups.iter().any(|group| group == NODES);
        let was_working_node = old.is_in(NODES) && old.has_working_node_username();
        let mut merged = Self::from(old);
        if old.username.is_empty() || (is_for_nodes && !was_working_node) {
            merged.username = self.username.clone();
        }
        merged.groups.extend(
            self.groups
                .iter()
                .filter(|group| !old.is_in(group))
                .cloned(),
        );
        merged.read_under(old.key)
    }

    pub fn grants_the_same_as(&self, other: &Self) -> bool {
        self.username == other.username && self.group_set() == other.group_set()
    }

    fn group_set(&self) -> BTreeSet<&String> {
        self.groups
            .iter()
            .filter(|group| !group.is_empty())
            .collect()
    }

    /// The entry as an item of a YAML block list.
    pub(super) fn as_block(&self, key: Key, indent: &str) -> String {
        let [identity, username, groups] = self
            .fields(key, plain_or_quoted)
            .map(|(name, value)| format!("{name}: {value}"));
        format!("{indent}- {identity}\n{indent}  {username}\n{indent}  {groups}\n")
    }

    pub(super) fn as_json(&self, key: Key) -> String {
        let members = self
            .fields(key, quoted)
            .map(|(name, value)| format!("\"{name}\": {value}"));
        format!("{{{}}}", members.join(", "))
    }

    /// The name and the value of each field. `quote` writes the ARN and the username.
    fn fields(&self, key: Key, quote: fn(&str) -> String) -> [(&'static str, String); 3] {
        let identity = match self.sso_value() {
            Some(value) => ("sso", value),
            None if key == Key::Roles => ("rolearn", quote(&self.arn)),
            None => ("userarn", quote(&self.arn)),
        };
        let groups: Vec<String> = self.groups.iter().map(|group| quoted(group)).collect();
        [
            identity,
            ("username", quote(&self.username)),
            ("groups", format!("[{}]", groups.join(", "))),
        ]
    }

    /// The value of the `sso` field, if the entry is a matcher.
    fn sso_value(&self) -> Option<String> {
        let pattern = self.arn.strip_prefix(arn::SSO_PREFIX)?.strip_suffix("_*")?;
        let (up_to_account, permission_set) = pattern.split_once(":role/awsreservedsso_")?;
        let account = quoted(up_to_account.rsplit(':').next()?);
        let permission_set = quoted(permission_set);
        Some(format!(
            r#"{{"permissionSetName": {permission_set}, "accountID": {account}}}"#
        ))
    }
}

/// A JSON string, which is also a YAML string.
pub(super) fn quoted(text: &str) -> String {
    inert_json(&serde_json::Value::from(text).to_string())
}

/// Leaves the quotes off text such as an ARN, where that is safe.
///
/// YAML 1.1 takes many short words for booleans or numbers. A word that starts with a letter and
/// has a colon inside is always a string.
fn plain_or_quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.contains(':')
        && !text.ends_with(':')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ":/_-+=.@{}".contains(c));
    if is_plain {
        text.to_owned()
    } else {
        quoted(text)
    }
}
