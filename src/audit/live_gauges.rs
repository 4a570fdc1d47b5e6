//! Gauges for the live map.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use crate::cluster::CurrentSituation;
use crate::metrics::ClusterMetrics;
use crate::policy::Approval;

/// An override expires while everything else stays the same.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run(mut current: CurrentSituation, metrics: ClusterMetrics) {
    loop {
        let situation = current.latest().await;
        let (map, protection) = (situation.facts.mapped(), situation.protection());
        let entries = || map.principals().map(|(_, entry)| entry);
        metrics.node_roles.set(entries().filter(|entry| entry.is_node()).count() as i64);
        metrics.admins.set(entries().filter(|entry| protection.is_admin(entry)).count() as i64);
        metrics.defects.set(map.defects.len() as i64);
        let approval =
            situation.facts.document().map(|live| Approval::on_map(&live.annotations, map, Timestamp::now()));
        metrics.override_armed.set(approval.is_some_and(|approval| approval.is_armed()).into());
        drop(situation);
        let _ = timeout(REFRESH_INTERVAL, current.changed()).await;
    }
}
