//! What the field managers say about one write.

use std::collections::{BTreeMap, HashSet};

use super::document::Document;
use super::key::Key;
use super::managers::Manager;

const HELM: &str = "helm";

/// A key that other field managers owned before a write.
pub struct Takeover {
    pub key: Key,
    pub from: Vec<String>,
}

impl Document {
    /// Drops an `allow-until` that had already passed when another writer set `allow-removal`.
    pub fn managed_by(mut self, managers: Vec<Manager>) -> Self {
        let end = self.annotations.end();
        if end.is_some_and(|end| {
            managers
                .iter()
                .any(|manager| manager.set_an_endless_approval_after(end))
        }) {
            self.annotations.allow_until = None;
        }
        Self { managers, ..self }
    }

    /// Notes the Helm release that the object's annotations name. Call it after [`Self::managed_by`].
    pub fn with_helm_release(mut self, annotations: &BTreeMap<String, String>) -> Self {
        let Some(namespace) = annotations.get("meta.helm.sh/release-namespace") else {
            return self;
        };
        let Some(name) = annotations.get("meta.helm.sh/release-name") else {
            return self;
        };
        let release = Some(format!("{namespace}/{name}"));
        match self
            .managers
            .iter_mut()
            .find(|manager| manager.name == HELM)
        {
            Some(helm) => helm.helm_release = release,
            None => {
                let mut helm = Manager::named(HELM);
                helm.helm_release = release;
                self.managers.push(helm);
            }
        }
        self
    }

    /// The Helm release that deletes the map when it is uninstalled, as `NAMESPACE/NAME`.
    pub fn helm_release(&self) -> Option<&str> {
        self.managers
            .iter()
            .find_map(|manager| manager.helm_release.as_deref())
    }

    pub fn owners(&self, key: Key) -> impl Iterator<Item = &Manager> {
        self.managers
            .iter()
            .filter(move |manager| manager.owns(key))
    }

    fn keys_changed_from<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = Key> + 'a {
        [Key::Roles, Key::Users]
            .into_iter()
            .filter(|&key| old.text(key) != self.text(key))
    }

    /// For a request that states no field manager: the API server has derived one from the user
    /// agent, and has already given it each key that the write changes.
    pub fn writer_after(&self, old: &Self) -> Option<&str> {
        let before: HashSet<_> = old
            .managers
            .iter()
            .map(|manager| (&manager.name, manager.time))
            .collect();
        let is_new = |manager: &&Manager| !before.contains(&(&manager.name, manager.time));
        let owner = self
            .keys_changed_from(old)
            .find_map(|key| self.owners(key).next());
        owner
            .or_else(|| self.managers.iter().find(is_new))
            .map(|manager| manager.name.as_str())
    }

    pub fn takeover_from(&self, old: &Self, writer: Option<&str>) -> Option<Takeover> {
        self.keys_changed_from(old).find_map(|key| {
            let rivals = old
                .owners(key)
                .map(|owner| &owner.name)
                .filter(|name| Some(name.as_str()) != writer);
            // A repair by one of the guard's own commands is nobody's rival.
            let rivals = rivals.filter(|name| !name.starts_with("aws-auth-guard-"));
            let from: Vec<String> = rivals.cloned().collect();
            (!from.is_empty()).then_some(Takeover { key, from })
        })
    }
}
