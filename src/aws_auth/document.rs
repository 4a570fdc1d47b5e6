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
    /// The field managers. This is empty if the source does not show `managedFields`.
    pub managers: Vec<Manager>,
    /// The Helm release that deletes the map when it is uninstalled, as `NAMESPACE/NAME`.
    pub helm_release: Option<String>,
}

impl Document {
    /// Notes the Helm release that the object's annotations name, if they name one.
    pub fn with_helm_release(mut self, annotations: &BTreeMap<String, String>) -> Self {
        if let Some(namespace) = annotations.get("meta.helm.sh/release-namespace")
            && let Some(name) = annotations.get("meta.helm.sh/release-name")
        {
            self.helm_release = Some(format!("{namespace}/{name}"));
        }
        self
    }

    pub fn helm_release(&self) -> Option<&str> {
        self.helm_release.as_deref()
    }

    pub fn text(&self, key: Key) -> Option<&str> {
        self.data.get(key.name()).map(String::as_str)
    }

    /// A quick test of whether the map may have an entry for any of these principals.
    ///
    /// It only searches the text, so it can be wrong when it says yes, but not when it says no.
    pub fn may_name(&self, principals: &[PrincipalKey]) -> bool {
        let mut texts = Key::ALL.into_iter().filter_map(|key| self.text(key));
        texts.any(|text| may_name(&text.to_ascii_lowercase(), principals))
    }
}

fn may_name(text: &str, principals: &[PrincipalKey]) -> bool {
    // A YAML escape or tag can spell a name without using its letters.
    if text.contains('\\') || text.contains('!') {
        return true;
    }
    principals.iter().any(|principal| {
        let name = principal.name().trim_start_matches("account ");
        name.contains('*') || text.contains(name)
    })
}
