//! The saved versions, with who gained and lost what.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::saved::Saved;
use crate::aws_auth::{AuthMap, NAME, NAMESPACE};
use crate::kube_api::causes;
use crate::rules::{Change, map_changes};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionRow {
    pub version: u64,
    pub changed_at: Timestamp,
    pub outcome: &'static str,
    pub deleted: bool,
    pub field_manager: Option<String>,
    /// Against the last one kept before it; for the oldest, against nothing.
    pub changes: Vec<Change>,
    /// Versions before it are missing, so its changes are their sum.
    pub follows_gap: bool,
}

pub async fn steps(connection: &Connection) -> Result<Vec<VersionRow>> {
    let (mut steps, mut before): (Vec<VersionRow>, _) = (Vec::new(), AuthMap::default());
    for version in Saved::read(connection).await?.versions.into_values() {
        let after = match version.document() {
            Ok(document) => AuthMap::of(document.as_ref()),
            Err(error) => {
                (connection.remark)(&format!("note: skipped: {}", causes(&error)));
                continue;
            }
        };
        steps.push(VersionRow {
            version: version.number,
            changed_at: version.changed_at,
            outcome: version.outcome.name(),
            deleted: version.deleted,
            changes: map_changes(&before, &after).collect(),
            follows_gap: steps.last().is_some_and(|last| last.version + 1 != version.number),
            field_manager: version.field_manager,
        });
        before = after;
    }
    Ok(steps)
}

pub async fn manifest(connection: &Connection, number: u64) -> Result<Value> {
    let document = Saved::read(connection).await?.get(number)?.document()?;
    let data = document.with_context(|| format!("version {number} is the map's deletion"))?.data;
    Ok(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME, "namespace": NAMESPACE}, "data": data}),
    )
}
