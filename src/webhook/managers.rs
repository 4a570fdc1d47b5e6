//! Who is writing and who owned the key before, from `metadata.managedFields`.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::aws_auth::Key;
use crate::policy::Takeover;

#[derive(Deserialize)]
pub struct ManagedFields {
    manager: Option<String>,
    time: Option<String>,
    #[serde(rename = "fieldsV1")]
    fields: Option<Fields>,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "f:data")]
    data: Option<DataFields>,
}

#[derive(Deserialize)]
struct DataFields {
    #[serde(rename = "f:mapRoles")]
    roles: Option<IgnoredAny>,
    #[serde(rename = "f:mapUsers")]
    users: Option<IgnoredAny>,
}

impl ManagedFields {
    fn owns(&self, key: Key) -> bool {
        let data = self.fields.as_ref().and_then(|fields| fields.data.as_ref());
        data.is_some_and(|data| if key == Key::Roles { data.roles.is_some() } else { data.users.is_some() })
    }
}

/// For a request that states no field manager: the API server has derived one from the user
/// agent, and has already given it each key that the write changes.
pub fn writer(old: &[ManagedFields], new: &[ManagedFields], changed_keys: &[Key]) -> Option<String> {
    let before: HashSet<_> = old.iter().map(|entry| (&entry.manager, &entry.time)).collect();
    let owner = new.iter().find(|entry| changed_keys.iter().any(|&key| entry.owns(key)));
    owner.or_else(|| new.iter().find(|entry| !before.contains(&(&entry.manager, &entry.time))))?.manager.clone()
}

pub fn takeover(old: &[ManagedFields], writer: Option<&str>, changed_keys: &[Key]) -> Option<Takeover> {
    changed_keys.iter().find_map(|&key| {
        let owners = old.iter().filter(|entry| entry.owns(key)).filter_map(|entry| entry.manager.clone());
        let from: Vec<String> = owners.filter(|owner| Some(owner.as_str()) != writer).collect();
        (!from.is_empty()).then_some(Takeover { key, from })
    })
}
