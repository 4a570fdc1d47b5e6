//! Uses `managedFields` to tell who made a write, and whose keys it took over.

use std::collections::HashSet;

use super::document::Document;
use super::key::Key;
use super::managers::Manager;

/// A key that other field managers owned before a write.
pub struct Takeover {
    pub key: Key,
    pub from: Vec<String>,
}

impl Document {
    /// Attaches the field managers.
    ///
    /// It also drops an `allow-until` that had already passed when another manager set
    /// `allow-removal`. That end is left over from an earlier approval, and must not void this one.
    pub fn managed_by(mut self, managers: Vec<Manager>) -> Self {
        if let Some(end) = self.annotations.end()
            && managers
                .iter()
                .any(|manager| manager.set_an_endless_approval_after(end))
        {
            self.annotations.allow_until = None;
        }
        Self { managers, ..self }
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

    /// The field manager of the write that turned `old` into this document.
    ///
    /// This is for a request that names none. The API server has then derived one from the user
    /// agent, and has already made it the owner of each key that the write changes.
    pub fn writer_after(&self, old: &Self) -> Option<&str> {
        let owner_of_change = self
            .keys_changed_from(old)
            .find_map(|key| self.owners(key).next());
        if let Some(owner) = owner_of_change {
            return Some(&owner.name);
        }
        // No entries changed, so look for a manager that is new or has a new time.
        let before: HashSet<_> = old
            .managers
            .iter()
            .map(|manager| (&manager.name, manager.time))
            .collect();
        let writer = self
            .managers
            .iter()
            .find(|manager| !before.contains(&(&manager.name, manager.time)))?;
        Some(&writer.name)
    }

    /// The first key that `writer` has changed while other managers owned it.
    pub fn takeover_from(&self, old: &Self, writer: Option<&str>) -> Option<Takeover> {
        // The guard's commands only repair the map. They will not write it back, as a rival would.
        let is_rival = |name: &str| Some(name) != writer && !name.starts_with("aws-auth-guard-");
        for key in self.keys_changed_from(old) {
            let rivals = old.owners(key).filter(|owner| is_rival(&owner.name));
            let from: Vec<String> = rivals.map(|owner| owner.name.clone()).collect();
            if !from.is_empty() {
                return Some(Takeover { key, from });
            }
        }
        None
    }
}
