//! The ConfigMap at one resourceVersion.

use super::document::Document;

/// A resourceVersion as a number that can be compared. It is zero if there is none.
///
/// Every API server that is backed by etcd counts them up, and Kubernetes guarantees that from
/// 1.35.
pub fn revision(resource_version: Option<&str>) -> u64 {
    resource_version
        .and_then(|version| version.parse().ok())
        .unwrap_or_default()
}

#[derive(Clone, Default)]
pub struct Snapshot {
    /// `None` if the map did not exist.
    pub document: Option<Document>,
    pub revision: u64,
    pub uid: Option<String>,
    /// Whether it comes from a watch, which has also shown every write before it.
    pub is_watched: bool,
}
