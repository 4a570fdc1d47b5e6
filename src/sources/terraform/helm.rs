//! Finds the `helm_release` that owns aws-auth. Uninstalling it deletes the map.
//!
//! A plan does not show what a chart holds. The map's own annotations name its release, so this
//! needs the live map.

use super::resource::{Resource, text};
use super::writer::Writer;
use crate::access::{Circumstance, Facts};
use crate::aws_auth::{Document, Key, NAME};

/// A release that the plan upgrades, replaces or uninstalls.
pub struct Release {
    resource: Resource,
    /// This is `NAMESPACE/NAME`, as the map's annotations give it.
    id: String,
    /// Its name, its chart or its values suggest that it holds the map.
    looks_like_the_owner: bool,
}

impl Release {
    pub fn of(mut resource: Resource, json: &str) -> Option<Self> {
        let old = &resource.change.before;
        let name = text(old, "/name")?;
        let namespace = text(old, "/namespace").unwrap_or("default");
        let chart = text(old, "/chart").unwrap_or_default();
        let id = format!("{namespace}/{name}");
        let looks_like_the_owner = name.ends_with(NAME)
            || chart.trim_end_matches('/').ends_with(NAME)
            || json.contains(Key::Roles.name());
        // A release's values can be large, and nothing else in them is needed.
        resource.change.before.take();
        resource.change.after.take();
        Some(Self {
            resource,
            id,
            looks_like_the_owner,
        })
    }
}

/// Gives the owner of `map` as one more resource that writes it.
pub fn owner<'a>(releases: &'a [Release], map: Option<&Document>) -> Option<Writer<'a>> {
    let map = map?;
    let id = map.helm_release()?;
    let release = releases.iter().find(|release| release.id == id)?;
    Some(Writer::of_release(&release.resource, map))
}

/// Lists the releases that are uninstalled and seem to hold a map which was not seen.
pub fn unseen_owners(releases: &[Release], before: &Facts) -> Vec<(String, Circumstance)> {
    if before.map.is_whole() || !before.map_may_count() {
        return Vec::new();
    }
    releases
        .iter()
        .filter(|release| release.looks_like_the_owner && release.resource.action().deletes())
        .map(|release| {
            let unseen = Circumstance::OverwritesUnseen(vec![Key::Roles, Key::Users]);
            (release.resource.address.clone(), unseen)
        })
        .collect()
}
