//! The cluster's state as the server's watches show it.

use std::collections::BTreeSet;
use std::pin::pin;

use futures_util::StreamExt;
use kube::Client;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::access::{Fact, Facts, Map};
use crate::aws_auth::{NAME, PrincipalKey};
use crate::kube_api::watch::{Observation, one};
use crate::rules::{ClusterState, Policy};
use crate::sources::kube::{live, rbac};
use crate::supervisor::Supervisor;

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
        let updated = current.clone();
        supervisor.spawn(
            "the watch on RBAC",
            rbac::keep_current(client, move |rbac| {
                updated.update(|facts| facts.rbac = rbac)
            }),
        );
        current
    }

    async fn follow_map(self, client: Client) {
        // Of the changes that pile up meanwhile, only the last needs reading.
        let mut observations = pin!(one(live::api(&client), NAME).ready_chunks(4));
        while let Some(mut batch) = observations.next().await {
            let document = if let Some(Observation::Present(map, _)) = batch.pop() {
                Some(live::document(&map))
            } else {
                None
            };
            drop(batch);
            let map = spawn_blocking(|| Fact::whole(Map::of(document)))
                .await
                .unwrap_or_default();
            self.update(|facts| {
                if map.seen().is_some_and(Map::is_sound) {
                    facts.last_sound_map = map.clone();
                }
                facts.map = map;
            });
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Facts)) {
        self.sender.send_modify(|state| change(&mut state.facts));
    }

    pub fn set_used_up_approvals(&self, used_up: BTreeSet<PrincipalKey>) {
        if *self.receiver.borrow().facts.used_up_approvals != used_up {
            self.update(|facts| facts.used_up_approvals = used_up.into());
        }
    }

    pub fn set_lost_admins(&self, lost_admins: BTreeSet<PrincipalKey>) {
        if *self.receiver.borrow().facts.lost_admins != lost_admins {
            self.update(|facts| facts.lost_admins = lost_admins.into());
        }
    }

    fn knows(&self, state: &ClusterState) -> bool {
        !self.needs_rbac || state.facts.rbac.is_whole()
    }

    pub fn is_known(&self) -> bool {
        self.knows(&self.receiver.borrow())
    }

    /// Gives the current state, once the cluster's admins are known.
    pub async fn get(&self) -> ClusterState {
        let mut receiver = self.receiver.clone();
        receiver
            .wait_for(|state| self.knows(state))
            .await
            .map(|state| state.clone())
            .unwrap_or_default()
    }

    /// Gives the current state, and makes [`Self::changed`] wait for a later one.
    pub async fn latest(&mut self) -> ClusterState {
        self.receiver.mark_unchanged();
        self.get().await
    }

    pub async fn changed(&mut self) {
        let _ = self.receiver.changed().await;
    }
}
