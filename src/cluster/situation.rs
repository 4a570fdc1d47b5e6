//! What a write is judged against, apart from the map itself.

use std::sync::Arc;

use kube::Client;
use tokio::sync::watch;

use super::rbac;
use super::watch::first_value;
use crate::access::Facts;
use crate::policy::{Policy, Protection};
use crate::supervisor::Supervisor;

#[derive(Clone, Default)]
pub struct Situation {
    pub policy: Arc<Policy>,
    pub facts: Facts,
}

impl Situation {
    pub fn protection(&self) -> Protection<'_> {
        self.policy.on(&self.facts)
    }
}

/// The server's, once the cluster's admins are known.
#[derive(Clone)]
pub struct CurrentSituation(watch::Receiver<Option<Situation>>);

impl CurrentSituation {
    pub fn fixed(policy: Policy) -> Self {
        Self(watch::channel(Some(Situation { policy: policy.into(), facts: Facts::default() })).1)
    }

    pub fn watch(client: Client, policy: Policy, supervisor: &Supervisor) -> Self {
        let (policy, (sender, receiver)) = (Arc::new(policy), watch::channel(None));
        supervisor.spawn(
            "the watch on RBAC",
            rbac::keep_current(client, move |rbac| {
                sender.send_replace(Some(Situation {
                    policy: Arc::clone(&policy),
                    facts: Facts { rbac, ..Facts::default() },
                }));
            }),
        );
        Self(receiver)
    }

    pub fn is_known(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub async fn get(&self) -> Situation {
        first_value(&mut self.0.clone()).await
    }
}
