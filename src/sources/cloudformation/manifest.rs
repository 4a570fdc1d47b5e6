//! Reads the Kubernetes objects that a `Custom::AWSCDK-EKS-KubernetesResource` applies.

use serde_json::{Value, json};

use super::contents::Contents;
use super::names::Names;
use super::resource_type::{items, property};
use super::syntax;
use super::template::text_at;
use super::unknown::{Doubt, is_known, is_marker_char, may_equal};
use crate::aws_auth::{AuthMap, Document, Key, NAME, NAMESPACE};
use crate::sources::manifest::{document, kind, metadata, rbac_object};

/// The API groups of controllers that make access entries or write aws-auth.
const OTHER_CONTROLLERS: [&str; 4] = [
    "eks.services.k8s.aws/",
    "eks.aws.upbound.io/",
    "eks.aws.crossplane.io/",
    "iamauthenticator.k8s.aws/",
];

impl Contents {
    pub fn read(manifest: &Value, names: &Names) -> Self {
        let mut contents = Self::default();
        let text = manifest.as_str().map(quote_bare_markers);
        match serde_json::from_str(&text.unwrap_or_default()) {
            Ok(Value::Array(objects)) => contents.add_all(&objects, names),
            _ => contents.cannot_read("Its manifest".to_owned(), manifest.clone()),
        }
        contents
    }

    fn cannot_read(&mut self, what: String, content: Value) {
        if let Value::Array(all) = self.unread.entry(what).or_insert(json!([])) {
            all.push(content);
        }
    }

    fn add_all(&mut self, objects: &[Value], names: &Names) {
        for object in objects {
            self.add(object, names);
        }
    }

    fn add(&mut self, object: &Value, names: &Names) {
        let name = metadata(object, "name").unwrap_or_default();
        let described = |kind: &str| format!("The {kind} {}", names.spell(name));
        let api_version = text_at(object, "/apiVersion").unwrap_or_default();
        match kind(object) {
            Some(kind) if !is_known(kind) => self.cannot_read(described("object"), object.clone()),
            Some(kind) if kind.ends_with("List") => {
                self.add_all(items(property(object, "items")), names)
            }
            Some("ConfigMap") => self.add_config_map(object, names),
            Some(kind @ ("ClusterRole" | "ClusterRoleBinding")) => {
                self.add_rbac(described(kind), object, names);
            }
            Some("EC2NodeClass" | "NodeClass") => {
                let role = text_at(object, "/spec/role");
                self.node_roles.extend(role.map(str::to_owned));
            }
            Some(kind)
                if OTHER_CONTROLLERS
                    .iter()
                    .any(|group| api_version.starts_with(group)) =>
            {
                self.cannot_read(described(kind), object.clone());
            }
            Some(_) => {}
            None => self.cannot_read("An object in its manifest".to_owned(), object.clone()),
        }
    }

    fn add_rbac(&mut self, described: String, object: &Value, names: &Names) {
        let subjects = property(object, "subjects");
        let is_service_account = |subject: &Value| property(subject, "kind") == "ServiceAccount";
        let binds_no_person = subjects.is_array() && items(subjects).iter().all(is_service_account);
        let deciding = json!([
            subjects,
            property(object, "roleRef"),
            property(object, "rules")
        ]);
        let is_doubtful = names.doubtful(&deciding, Doubt::Input).is_some();
        match rbac_object(&names.spell_all(object)) {
            Some(Ok(read)) => {
                self.rbac.insert(described.clone(), read);
                if is_doubtful && !binds_no_person {
                    self.cannot_read(described, deciding);
                }
            }
            _ => self.cannot_read(described, object.clone()),
        }
    }

    fn add_config_map(&mut self, object: &Value, names: &Names) {
        let name = metadata(object, "name").unwrap_or_default();
        // kubectl puts an object with no namespace into "default".
        let namespace = metadata(object, "namespace").unwrap_or_default();
        if !(may_equal(name, NAME) && may_equal(namespace, NAMESPACE)) {
            return;
        }
        let mut map = match document(object) {
            Ok(map) if is_known(name) && is_known(namespace) => map,
            _ => {
                let what = format!("The ConfigMap {}", names.spell(name));
                return self.cannot_read(what, object.clone());
            }
        };
        self.note_unknowns(&map, names);
        map.data.retain(|key, _| !self.unknown_keys.contains(key));
        for text in map.data.values_mut() {
            *text = names.spell_in_map(text);
        }
        if let Some(approved) = &mut map.annotations.allow_removal {
            *approved = names.spell_in_map(approved);
        }
        self.map = Some(map);
    }

    /// Reads the map with its markers still in it, to see where they stand.
    fn note_unknowns(&mut self, map: &Document, names: &Names) {
        let grants = AuthMap::tolerating(map, |arn| Some(arn.to_owned()));
        for key in Key::ALL {
            let Some(text) = map.text(key) else {
                continue;
            };
            // The stack's own account in mapAccounts is as good as known.
            let is_doubtful = match key {
                Key::Accounts => names.doubtful(&text.into(), Doubt::Input).is_some(),
                _ => {
                    !is_known(text) && (grants.unreadable(key).is_some() || has_unknown_entry(text))
                }
            };
            if is_doubtful {
                self.unknown_keys.insert(key.name().to_owned());
                self.cannot_read(format!("{} in {NAME}", key.name()), text.into());
            }
        }
        for (_, entry) in grants.principals() {
            let arn = Value::from(entry.arn.as_str());
            // CDK's default username is the ARN.
            let username = Some(&entry.username).filter(|username| **username != entry.arn);
            if names
                .doubtful(&json!([username, entry.groups]), Doubt::Input)
                .is_some()
                || names.doubtful(&arn, Doubt::Unresolved).is_some()
            {
                let what = format!("The mapping of {} in {NAME}", names.spell(&entry.arn));
                self.cannot_read(what, json!([arn, username, entry.groups]));
            } else if names.doubtful(&arn, Doubt::Input).is_some() {
                self.unknown_principals.insert(entry.arn.clone());
            }
        }
    }
}

/// Whether an unknown stands for whole entries, or for a whole list of groups.
fn has_unknown_entry(text: &str) -> bool {
    let is_unknown = |value: &Value| value.as_str().is_some_and(|text| !is_known(text));
    let Ok(entries) = syntax::parse(text) else {
        return true;
    };
    items(&entries)
        .iter()
        .any(|entry| is_unknown(property(entry, "groups")))
}

/// A token that stands for a number or an object has no quotes around it, which is not JSON.
fn quote_bare_markers(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut is_in_bare_marker = false;
    for c in text.chars() {
        let is_bare = !is_in_string && is_marker_char(c);
        if is_bare != is_in_bare_marker {
            result.push('"');
            is_in_bare_marker = is_bare;
        }
        if c == '"' && !is_escaped {
            is_in_string = !is_in_string;
        }
        is_escaped = c == '\\' && !is_escaped;
        result.push(c);
    }
    if is_in_bare_marker {
        result.push('"');
    }
    result
}
