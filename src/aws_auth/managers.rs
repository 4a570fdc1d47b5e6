//! Who owns which part of the map, from `metadata.managedFields`.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::document::{ALLOW_REMOVAL, ALLOW_UNTIL, Document, Key};

/// One field manager's share of the object.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Manager {
    #[serde(default, rename = "manager")]
    pub name: String,
    #[serde(default)]
    operation: String,
    /// When it last changed anything that it owns.
    #[serde(default, deserialize_with = "time_if_valid")]
    pub time: Option<Timestamp>,
    #[serde(default, rename = "fieldsV1")]
    fields: Fields,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Fields {
    #[serde(rename = "f:data")]
    data: Option<DataFields>,
    #[serde(default, rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct DataFields {
    #[serde(default, rename = "f:mapRoles", deserialize_with = "is_present")]
    roles: bool,
    #[serde(default, rename = "f:mapUsers", deserialize_with = "is_present")]
    users: bool,
    #[serde(default, rename = "f:mapAccounts", deserialize_with = "is_present")]
    accounts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct MetadataFields {
    #[serde(default, rename = "f:annotations")]
    annotations: BTreeMap<String, IgnoredAny>,
    #[serde(default, rename = "f:labels", deserialize_with = "is_present")]
    labels: bool,
}

/// For a field whose value does not matter.
pub fn is_present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    IgnoredAny::deserialize(deserializer).map(|_| true)
}

/// A verdict must not fail on bookkeeping.
fn time_if_valid<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|text| text.parse().ok()))
}

impl Manager {
    pub fn owns(&self, key: Key) -> bool {
        self.fields.data.as_ref().is_some_and(|data| match key {
            Key::Roles => data.roles,
            Key::Users => data.users,
            Key::Accounts => data.accounts,
        })
    }

    /// Whether it writes by server-side apply, which drops whatever it applied before and now leaves out.
    pub fn applies(&self) -> bool {
        self.operation == "Apply"
    }

    fn annotations(&self) -> impl Iterator<Item = &str> {
        self.fields.metadata.annotations.keys().filter_map(|field| field.strip_prefix("f:"))
    }

    /// Its time proves that only if it restates all of its fields in each write, or has no other.
    fn set_an_endless_approval_after(&self, moment: Timestamp) -> bool {
        let has_no_other =
            self.fields.data.is_none() && !self.fields.metadata.labels && self.annotations().count() == 1;
        self.time.is_some_and(|time| time > moment)
            && self.annotations().any(|name| name == ALLOW_REMOVAL)
            && self.annotations().all(|name| name != ALLOW_UNTIL)
            && (self.applies() || has_no_other)
    }
}

/// A key that other field managers owned before a write.
pub struct Takeover {
    pub key: Key,
    pub from: Vec<String>,
}

impl Document {
    /// Drops an `allow-until` that had already passed when another writer set `allow-removal`.
    pub fn managed_by(mut self, managers: Vec<Manager>) -> Self {
        let end = self.annotations.end();
        if end.is_some_and(|end| managers.iter().any(|manager| manager.set_an_endless_approval_after(end))) {
            self.annotations.allow_until = None;
        }
        Self { managers, ..self }
    }

    pub fn owners(&self, key: Key) -> impl Iterator<Item = &Manager> {
        self.managers.iter().filter(move |manager| manager.owns(key))
    }

    fn keys_changed_from<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = Key> + 'a {
        [Key::Roles, Key::Users].into_iter().filter(|&key| old.text(key) != self.text(key))
    }

    /// For a request that states no field manager: the API server has derived one from the user
    /// agent, and has already given it each key that the write changes.
    pub fn writer_after(&self, old: &Self) -> Option<&str> {
        let before: HashSet<_> = old.managers.iter().map(|manager| (&manager.name, manager.time)).collect();
        let is_new = |manager: &&Manager| !before.contains(&(&manager.name, manager.time));
        let owner = self.keys_changed_from(old).find_map(|key| self.owners(key).next());
        owner.or_else(|| self.managers.iter().find(is_new)).map(|manager| manager.name.as_str())
    }

    pub fn takeover_from(&self, old: &Self, writer: Option<&str>) -> Option<Takeover> {
        self.keys_changed_from(old).find_map(|key| {
            let rivals = old.owners(key).map(|owner| &owner.name).filter(|name| Some(name.as_str()) != writer);
            // A repair by one of the guard's own commands is nobody's rival.
            let rivals = rivals.filter(|name| !name.starts_with("aws-auth-guard-"));
            let from: Vec<String> = rivals.cloned().collect();
            (!from.is_empty()).then_some(Takeover { key, from })
        })
    }
}
