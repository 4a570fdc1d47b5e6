//! Recognizes a file that holds just the text of `mapRoles` or `mapUsers`.

use anyhow::{Context, Result};

use crate::access::Facts;
use crate::aws_auth::{Document, Key};

/// Only one of the keys has a field of each of these names.
const TELLING_FIELDS: [(&str, Key); 3] = [
    ("rolearn", Key::Roles),
    ("permissionsetname", Key::Roles),
    ("userarn", Key::Users),
];

pub struct BareKey {
    /// An empty list does not show which key it is.
    pub key: Option<Key>,
    text: String,
}

impl BareKey {
    /// Goes by the words in the text and does not parse it, since a key that the authenticator
    /// cannot parse must still be judged.
    pub fn recognize(text: &str) -> Option<Self> {
        let lines = || {
            text.lines()
                .map(str::trim)
                .filter(|line| !matches!(*line, "" | "---") && !line.starts_with('#'))
        };
        let bare = |key| Self {
            key,
            text: text.to_owned(),
        };
        let first = lines().next()?;
        if first == "[]" && lines().count() == 1 {
            return Some(bare(None));
        }
        let is_list = first == "-" || first.starts_with("- ") || first.starts_with('[');
        let names_a_key = |line: &str| {
            (line.contains("mapRoles") || line.contains("mapUsers")) && !line.contains('#')
        };
        if !is_list || lines().any(names_a_key) {
            return None;
        }
        Some(bare(Some(lines().find_map(key_shown_by)?)))
    }

    /// Gives the old map with this text in its key.
    pub fn applied_to(&self, old: &Facts) -> Result<Document> {
        let mut map = old.document().cloned().unwrap_or_default();
        let name = match self.key {
            Some(key) => Some(key.name().to_owned()),
            // The old file was a bare key too, so this is the same one.
            None if !old.map.is_whole() => map.data.keys().next().cloned(),
            None => None,
        };
        let name = name.context("it is an empty list, which could be mapRoles or mapUsers")?;
        map.data.insert(name, self.text.clone());
        Ok(map)
    }
}

fn key_shown_by(line: &str) -> Option<Key> {
    let line = line.to_ascii_lowercase();
    let (_, key) = TELLING_FIELDS
        .iter()
        .filter_map(|(field, key)| Some((line.find(field)?, *key)))
        .min()?;
    Some(key)
}
