//! How a resource's block in the configuration sets its attributes.

use serde::Deserialize;
use serde_json::Value;

/// How the configuration sets those attributes of an access entry that EKS can also compute.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Expressions {
    #[serde(rename = "kubernetes_groups")]
    pub groups: Setting,
    #[serde(alias = "user_name")]
    pub username: Setting,
    #[serde(rename = "type")]
    pub entry_type: Setting,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub enum Setting {
    #[default]
    Absent,
    /// The value is a constant or comes from variables, and may well be null or empty.
    FromInputs,
    /// The value comes from another resource or a module, and so may be unknown until apply.
    FromResources,
}

impl From<Value> for Setting {
    fn from(expression: Value) -> Self {
        let is_input = |reference: &Value| {
            let root = reference.as_str().and_then(|path| path.split('.').next());
            matches!(root, Some("var" | "local" | "each" | "count"))
        };
        match expression.get("references").and_then(Value::as_array) {
            Some(references) if !references.iter().all(is_input) => Self::FromResources,
            _ => Self::FromInputs,
        }
    }
}
