//! What a replica has only in a cluster: the tasks that keep the audit and the history, and the
//! handles by which a review reaches them.

use std::sync::Arc;

use kube::Client;
use tokio::sync::{Notify, watch};

use super::history::{Keeper, Progress};
use super::metrics::ClusterMetrics;
use super::reconcilers::{self, Recorder, retention};
use super::watched::WatchedState;
use crate::store::{Retention, Store};
use crate::supervisor::Supervisor;

pub struct Audit {
    pub client: Client,
    pub namespace: String,
    pub recorder: Recorder,
    /// It holds `None` until the history has been folded once.
    pub progress: watch::Receiver<Option<Progress>>,
}

impl Audit {
    pub fn start(
        client: Client,
        namespace: &str,
        retention: Retention,
        state: &WatchedState,
        metrics: &ClusterMetrics,
        supervisor: &Supervisor,
    ) -> Self {
        let store = Store::new(&client, Some(namespace));
        let recorded = Arc::new(Notify::new());
        let recorder = Recorder::start(
            store.clone(),
            metrics.clone(),
            Arc::clone(&recorded),
            supervisor,
        );
        let (needed_sender, needed) = watch::channel(None);
        let (progress_sender, progress) = watch::channel(None);
        let keeper = Keeper {
            store: store.clone(),
            namespace: namespace.to_owned(),
            state: state.clone(),
            metrics: metrics.clone(),
            recorder: recorder.clone(),
            needed: needed_sender,
            progress: progress_sender,
        };
        supervisor.spawn("the history", keeper.run());
        supervisor.spawn(
            "the retention",
            retention::run(retention, store, recorded, needed),
        );
        supervisor.spawn(
            "the map's gauges",
            reconcilers::report_live_map(state.clone(), metrics.clone()),
        );
        Self {
            client,
            namespace: namespace.to_owned(),
            recorder,
            progress,
        }
    }
}
