//! Runs the server's background tasks, and stops the server if one of them ends.
//!
//! With a task missing, the guard would go on answering from facts that no longer change. It is
//! safer to exit and let Kubernetes start a new pod.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::log;

#[derive(Clone, Default)]
pub struct Supervisor {
    first_dead: Arc<OnceLock<&'static str>>,
    death: CancellationToken,
}

impl Supervisor {
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let supervisor = self.clone();
        tokio::spawn(async move {
            let _ = AssertUnwindSafe(task).catch_unwind().await;
            log::warn("a background task has ended", name);
            supervisor.first_dead.get_or_init(|| name);
            supervisor.death.cancel();
        });
    }

    /// The name of the first task that ended, if any has.
    pub fn dead_task(&self) -> Option<&'static str> {
        self.first_dead.get().copied()
    }

    pub async fn until_one_dies(&self) {
        self.death.cancelled().await;
    }
}
