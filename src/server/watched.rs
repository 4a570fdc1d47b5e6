//! The cluster's state as the server's watches show it.

use std::pin::pin;

use futures_util::StreamExt;
use kube::Client;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::access::{Fact, Facts, Map};
use crate::aws_auth::{NAME, Snapshot};
use crate::kube_api::watch::{Observation, one};
use crate::rules::{ClusterState, Policy};
use crate::sources::kube::{live, rbac};
use crate::supervisor::Supervisor;

impl ClusterState {
    /// With the map and RBAC as they are right now, where a watch may lag. Also gives the map's uid.
    pub async fn refreshed(&self, client: &Client) -> kube::Result<(Self, Option<String>)> {
        let (snapshot, rbac) = tokio::try_join!(Snapshot::take(client), rbac::read_once(client))?;
        let is_same =
            self.facts.map.is_whole() && self.facts.document() == snapshot.document.as_ref();
        let facts = if is_same {
            self.facts.clone()
        } else {
            self.facts.with_map(snapshot.document)
        };
        Ok((
            Self {
                facts: Facts { rbac, ..facts },
                ..self.clone()
            },
            snapshot.uid,
        ))
    }
}

#[derive(Clone)]
pub struct WatchedState {
    sender: watch::Sender<ClusterState>,
    receiver: watch::Receiver<ClusterState>,
    /// No write can be judged before the cluster's admins are known.
    needs_rbac: bool,
}

impl WatchedState {
    pub fn fixed(policy: Policy) -> Self {
        let (sender, receiver) = watch::channel(ClusterState {
            policy: policy.into(),
            facts: Facts::default(),
        });
        Self {
            sender,
            receiver,
            needs_rbac: false,
        }
    }

    pub fn watch(client: Client, policy: Policy, supervisor: &Supervisor) -> Self {
        let current = Self {
            needs_rbac: true,
            ..Self::fixed(policy)
        };
        supervisor.spawn(
            "the watch on the map",
            current.clone().follow_map(client.clone()),
        );
        let own = current.clone();
        supervisor.spawn(
            "the watch on RBAC",
            rbac::keep_current(client, move |rbac| own.update(|facts| facts.rbac = rbac)),
        );
        current
    }

    async fn follow_map(self, client: Client) {
        // Of the changes that pile up meanwhile, only the last needs reading.
        let mut sightings = pin!(one(live::api(&client), NAME).ready_chunks(4));
        while let Some(mut batch) = sightings.next().await {
            let document = if let Some(Observation::Present(map, _)) = batch.pop() {
                Some(live::document(&map))
            } else {
                None
            };
            drop(batch);
            let map = spawn_blocking(|| Fact::whole(Map::of(document)))
                .await
                .unwrap_or_default();
            self.update(|facts| facts.map = map);
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Facts)) {
        self.sender.send_modify(|state| change(&mut state.facts));
    }

    fn knows(&self, state: &ClusterState) -> bool {
        !self.needs_rbac || state.facts.rbac.is_whole()
    }

    pub fn is_known(&self) -> bool {
        self.knows(&self.receiver.borrow())
    }

    /// Waits until it is known.
    pub async fn get(&self) -> ClusterState {
        let mut receiver = self.receiver.clone();
        receiver
            .wait_for(|state| self.knows(state))
            .await
            .map(|state| state.clone())
            .unwrap_or_default()
    }

    /// The same, and [`Self::changed`] then waits for a later one.
    pub async fn latest(&mut self) -> ClusterState {
        self.receiver.mark_unchanged();
        self.get().await
    }

    pub async fn changed(&mut self) {
        let _ = self.receiver.changed().await;
    }
}
