//! Keeps the gauges about the live map current.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use crate::access::Principal;
use crate::rules::Approval;
use crate::server::metrics::ClusterMetrics;
use crate::server::watched::WatchedState;

/// An approval can expire while everything else stays the same.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run(mut current: WatchedState, metrics: ClusterMetrics) {
    loop {
        let state = current.latest().await;
        let map = state.facts.mapped();
        let protection = state.protection();
        let count = |is: fn(&Principal) -> bool| {
            protection
                .everyone()
                .filter(|principal| principal.mapped.is_some() && is(principal))
                .count() as i64
        };
        metrics
            .node_roles
            .set(count(|principal| principal.node.is_granted()));
        metrics.admins.set(count(|principal| principal.is_admin()));
        metrics
            .admins_not_allowed
            .set(protection.count_admins_not_allowed() as i64);
        metrics.defects.set(map.defects.len() as i64);
        let approval = state
            .facts
            .document()
            .map(|live| Approval::in_cluster(&live.annotations, &state.facts, Timestamp::now()));
        metrics
            .override_armed
            .set(approval.is_some_and(|approval| approval.is_armed()).into());
        drop(state);
        let _ = timeout(REFRESH_INTERVAL, current.changed()).await;
    }
}
