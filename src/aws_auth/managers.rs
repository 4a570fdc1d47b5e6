//! Who owns which part of the map, from `metadata.managedFields`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::annotations::{ALLOW_REMOVAL, ALLOW_UNTIL};
use super::key::Key;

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

/// Deserializes any value as `true`, for a field of which only the presence matters.
pub fn is_present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    IgnoredAny::deserialize(deserializer).map(|_| true)
}

/// A malformed time counts as none, because bookkeeping must not make a review fail.
fn time_if_valid<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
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

    /// Whether it writes by server-side apply, which drops whatever it applied before and now
    /// leaves out.
    pub fn applies(&self) -> bool {
        self.operation == "Apply"
    }

    fn annotations(&self) -> impl Iterator<Item = &str> {
        self.fields
            .metadata
            .annotations
            .keys()
            .filter_map(|field| field.strip_prefix("f:"))
    }

    /// Whether this manager set `allow-removal`, without `allow-until`, later than `moment`.
    ///
    /// A manager has one time for all of its fields. That time dates the approval only if the
    /// manager restates every field in each write, as server-side apply does, or owns nothing else.
    pub(super) fn set_an_endless_approval_after(&self, moment: Timestamp) -> bool {
        let owns_nothing_else = self.fields.data.is_none()
            && !self.fields.metadata.labels
            && self.annotations().count() == 1;
        self.time.is_some_and(|time| time > moment)
            && self.annotations().any(|name| name == ALLOW_REMOVAL)
            && self.annotations().all(|name| name != ALLOW_UNTIL)
            && (self.applies() || owns_nothing_else)
    }
}
