//! The stored object's place in time.

use super::document::Document;

/// Every API server backed by etcd counts these up, and Kubernetes guarantees it from 1.35.
pub fn revision(resource_version: Option<&str>) -> u64 {
    resource_version
        .and_then(|version| version.parse().ok())
        .unwrap_or_default()
}

/// aws-auth at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// `None` if it did not exist.
    pub document: Option<Document>,
    pub revision: u64,
    pub uid: Option<String>,
    /// It comes from a watch that has shown every write before it.
    pub is_watched: bool,
}
