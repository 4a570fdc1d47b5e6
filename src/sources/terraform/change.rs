//! What a plan does to one resource instance, and which of its new values are unknown until apply.

use serde::Deserialize;
use serde_json::Value;

/// The `actions` of a change.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "Vec<String>")]
pub enum Action {
    NoOp,
    Read,
    Create,
    Update,
    Delete,
    DeleteThenCreate,
    /// A replacement with `create_before_destroy`.
    CreateThenDelete,
    /// The resource leaves the state, and goes on existing.
    Forget,
    ForgetAndCreate,
    /// A plan with such an action is refused.
    Unrecognized,
}

impl From<Vec<String>> for Action {
    fn from(actions: Vec<String>) -> Self {
        let mut actions = actions.iter().map(String::as_str);
        match (actions.next(), actions.next(), actions.next()) {
            (Some("no-op"), None, _) => Self::NoOp,
            (Some("read"), None, _) => Self::Read,
            (Some("create"), None, _) => Self::Create,
            (Some("update"), None, _) => Self::Update,
            (Some("delete"), None, _) => Self::Delete,
            (Some("forget"), None, _) => Self::Forget,
            (Some("delete"), Some("create"), None) => Self::DeleteThenCreate,
            (Some("create"), Some("delete"), None) => Self::CreateThenDelete,
            (Some("forget"), Some("create"), None) | (Some("create"), Some("forget"), None) => {
                Self::ForgetAndCreate
            }
            _ => Self::Unrecognized,
        }
    }
}

impl Action {
    pub fn creates(self) -> bool {
        self.replaces() || matches!(self, Self::Create | Self::ForgetAndCreate)
    }

    pub fn deletes(self) -> bool {
        self.replaces() || self == Self::Delete
    }

    pub fn replaces(self) -> bool {
        matches!(self, Self::DeleteThenCreate | Self::CreateThenDelete)
    }

    pub fn writes(self) -> bool {
        self.creates() || self == Self::Update
    }

    /// Says what is wrong if this action cannot go with values on these sides.
    pub fn fault(self, has_before: bool, has_after: bool) -> Option<&'static str> {
        let needs_before = self.deletes() || self == Self::Update;
        if self == Self::Unrecognized {
            Some("its actions are not ones that this release knows")
        } else if needs_before && !has_before {
            Some("it changes something that exists, and has no values for before")
        } else if self.writes() && !has_after {
            Some("it writes something, and has no values for after")
        } else if self == Self::Delete && has_after {
            Some("it is deleted, and has values for after")
        } else if self == Self::NoOp && has_before != has_after {
            Some("it is a no-op, and exists on one side only")
        } else {
            None
        }
    }
}

#[derive(Deserialize)]
pub struct PlannedChange {
    #[serde(rename = "actions")]
    pub action: Action,
    #[serde(default)]
    pub before: Value,
    #[serde(default)]
    pub after: Value,
    #[serde(default)]
    after_unknown: Value,
    pub replace_paths: Option<Vec<Vec<Value>>>,
}

impl PlannedChange {
    /// Stands for a resource that only the prior state shows.
    pub fn unchanged(values: Value) -> Self {
        Self {
            action: Action::NoOp,
            before: values.clone(),
            after: values,
            after_unknown: Value::Null,
            replace_paths: None,
        }
    }

    /// Whether the value at a JSON pointer, or one that holds it, is unknown until apply.
    pub fn is_unknown(&self, pointer: &str) -> bool {
        let ends = pointer
            .match_indices('/')
            .map(|(index, _)| index)
            .chain([pointer.len()]);
        ends.filter_map(|end| self.after_unknown.pointer(pointer.get(..end)?))
            .any(|marker| *marker == true)
    }

    /// Whether the value at a JSON pointer, or any part of it, is unknown until apply.
    pub fn holds_unknown(&self, pointer: &str) -> bool {
        self.is_unknown(pointer) || self.after_unknown.pointer(pointer).is_some_and(is_marked)
    }

    /// The keys of the map at a JSON pointer whose values are unknown until apply.
    pub fn unknown_keys(&self, pointer: &str) -> impl Iterator<Item = &String> {
        self.after_unknown
            .pointer(pointer)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
            .filter(|(_, marker)| **marker == true)
            .map(|(key, _)| key)
    }
}

fn is_marked(marker: &Value) -> bool {
    match marker {
        Value::Array(markers) => markers.iter().any(is_marked),
        Value::Object(markers) => markers.values().any(is_marked),
        marker => *marker == true,
    }
}
