//! The parts of the ConfigMap that a verdict depends on.

use std::collections::BTreeMap;

use super::annotations::Annotations;
use super::arn::PrincipalKey;
use super::key::Key;
use super::managers::Manager;

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "aws-auth";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    pub data: BTreeMap<String, String>,
    pub immutable: bool,
    pub annotations: Annotations,
    pub resource_version: Option<String>,
    /// Empty where the source does not show them.
    pub managers: Vec<Manager>,
}

impl Document {
    pub fn text(&self, key: Key) -> Option<&str> {
        self.data.get(key.name()).map(String::as_str)
    }

    /// Far cheaper than reading it, and never wrong when it says no.
    pub fn may_name(&self, principals: &[PrincipalKey]) -> bool {
        Key::ALL
            .into_iter()
            .filter_map(|key| self.text(key))
            .any(|text| {
                let text = text.to_ascii_lowercase();
                let names = |principal: &PrincipalKey| {
                    let name = principal.name().trim_start_matches("account ");
                    name.contains('*') || text.contains(name)
                };
                // An escape or a tag can spell a name in other letters.
                principals.iter().any(names) || text.contains('\\') || text.contains('!')
            })
    }
}
