//! Gauges for the live map.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::aws_auth::{AuthMap, Document};
use crate::cluster::CurrentSituation;
use crate::metrics::ClusterMetrics;
use crate::policy::Approval;

/// An override expires and bindings change while the map stays the same.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run(mut live: watch::Receiver<Option<Document>>, situation: CurrentSituation, metrics: ClusterMetrics) {
    loop {
        let document = live.borrow_and_update().clone();
        let annotations = document.as_ref().map(|document| document.annotations.clone()).unwrap_or_default();
        let access = spawn_blocking(move || AuthMap::of(document.as_ref())).await.unwrap_or_default();
        loop {
            let situation = situation.get().await;
            let entries = || access.principals().map(|(_, entry)| entry);
            metrics.node_roles.set(entries().filter(|entry| entry.is_node()).count() as i64);
            metrics.admins.set(entries().filter(|entry| situation.protection().is_admin(entry)).count() as i64);
            metrics.defects.set(access.defects.len() as i64);
            let approval = Approval::on_map(&annotations, &access, Timestamp::now());
            metrics.override_armed.set(approval.is_armed().into());
            match timeout(REFRESH_INTERVAL, live.changed()).await {
                Ok(Ok(())) => break,
                Ok(Err(_)) => return,
                Err(_) => {}
            }
        }
    }
}
