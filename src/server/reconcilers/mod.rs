//! The background tasks that keep the store, the Events and the gauges true to the cluster.

pub mod books;
pub mod event;
mod gauges;
mod losses;
mod nodes;
mod recorder;
pub mod retention;
pub mod versions;

use std::sync::Arc;

use tokio::sync::{Notify, watch};

pub use nodes::NodeReconciler;
pub use recorder::Recorder;

use super::metrics::ClusterMetrics;
use super::watched::WatchedState;
use crate::store::{Retention, Store};
use crate::supervisor::Supervisor;

/// Starts every task that keeps the audit.
pub fn start(
    store: Store,
    retention: Retention,
    state: &WatchedState,
    metrics: &ClusterMetrics,
    supervisor: &Supervisor,
) -> Recorder {
    let (recorded, saved) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let (needed, needs) = watch::channel(None);
    let recorder = Recorder::start(
        store.clone(),
        metrics.clone(),
        Arc::clone(&recorded),
        supervisor,
    );
    let saver = versions::VersionSaver {
        store: store.clone(),
        state: state.clone(),
        metrics: metrics.clone(),
        saved: Arc::clone(&saved),
    };
    let losses = losses::LossReconciler {
        store: store.clone(),
        state: state.clone(),
        metrics: metrics.clone(),
        recorder: recorder.clone(),
        needed,
    };
    supervisor.spawn("the history", saver.run());
    supervisor.spawn("the open losses", losses.run(saved));
    supervisor.spawn(
        "the retention",
        retention::run(retention, store, recorded, needs),
    );
    supervisor.spawn(
        "the map's gauges",
        gauges::run(state.clone(), metrics.clone()),
    );
    recorder
}
