//! What the guard stores in its own namespace: records of writes, and versions of the map.

mod activity;
mod binding_keeper;
pub mod bound_admins;
mod event;
mod history;
mod keeper;
mod let_through;
mod live_gauges;
pub mod open_losses;
#[cfg(test)]
mod properties;
mod record;
mod recorder;
pub mod recovery;
mod retention;
mod settlement;
#[cfg(test)]
mod simulation;
mod store;
#[cfg(test)]
mod stored_formats;
#[cfg(test)]
mod tests;
mod version;

use std::sync::Arc;

use tokio::sync::{Notify, watch};

pub use activity::{Activity, RESTORE_FIELD_MANAGER};
pub use let_through::LetThrough;
pub use record::{Occurrence, Record, RecordVerdict};
pub use recorder::Recorder;
pub use retention::Retention;
pub use store::{Shelf, Spec, Store, Stored};
#[cfg(test)]
pub use tests::denial_by;
pub use version::{Damage, Outcome, Version};

use crate::cluster::CurrentSituation;
use crate::metrics::ClusterMetrics;
use crate::supervisor::Supervisor;

/// Of the stored formats. A release may add fields to it. One that changes a field takes the next
/// number, and must still read this.
pub const FORMAT: u32 = 1;
/// What the guard knows of the cluster and could not learn again.
pub const STATE_KIND: &str = "AwsAuthState";
pub const STATE_LABEL: &str = "aws-auth-guard.io/state";

/// Starts every task that keeps the audit.
pub fn start(
    store: Store,
    retention: Retention,
    situation: &CurrentSituation,
    metrics: &ClusterMetrics,
    supervisor: &Supervisor,
) -> Recorder {
    let (recorded, saved) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let (needed, needs) = watch::channel(None);
    let recorder = Recorder::start(store.clone(), metrics.clone(), Arc::clone(&recorded), supervisor);
    let saver = history::VersionSaver {
        store: store.clone(),
        situation: situation.clone(),
        metrics: metrics.clone(),
        saved: Arc::clone(&saved),
    };
    let keeper = keeper::Keeper {
        store: store.clone(),
        situation: situation.clone(),
        metrics: metrics.clone(),
        recorder: recorder.clone(),
        needed,
    };
    let bindings = binding_keeper::BindingKeeper {
        store: store.clone(),
        situation: situation.clone(),
        metrics: metrics.clone(),
        recorder: recorder.clone(),
    };
    supervisor.spawn("the admins by binding", bindings.run());
    supervisor.spawn("the history", saver.run());
    supervisor.spawn("the open losses", keeper.run(saved));
    supervisor.spawn("the retention", retention.run(store, recorded, needs));
    supervisor.spawn("the map's gauges", live_gauges::run(situation.clone(), metrics.clone()));
    recorder
}

/// A short name for some content.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut context = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    context.finish().as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
