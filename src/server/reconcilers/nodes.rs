//! Keeps the server's fact about nodes current, and stored. It only watches, so nothing is added to
//! a node's own writes.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{join_all, pending};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::aws_auth::PrincipalKey;
use crate::kube_api::is_permanent;
use crate::kube_api::watch::{Watchable, events_until_forbidden};
use crate::retry::Retry;
use crate::rules::Protection;
use crate::server::metrics::ClusterMetrics;
use crate::server::watched::WatchedState;
use crate::sources::kube::nodes::objects::{LeanNode, LeanRequest};
use crate::sources::kube::nodes::roster::Roster;
use crate::store::Collection;
use crate::store::nodes::{self, Shard};

/// Lets the many changes of a node group that scales become one.
const PUBLISHING_PAUSE: Duration = Duration::from_millis(50);
const STORING_PAUSE: Duration = Duration::from_secs(1);
/// Publishing and storing each go over every node, so in a large cluster they come less often.
const NODES_A_PAUSE: u32 = 500;
/// A guard that never gets ready blocks writes.
const LONGEST_FIRST_READ: Duration = Duration::from_secs(20);
const AFTER_A_REFUSAL: Duration = Duration::from_secs(20);
/// For what another replica has learnt and this one missed.
const RELOAD_INTERVAL: Duration = Duration::from_secs(60);
/// A kubelet's token lasts 15 minutes, so a node that is Ready for this long has another way in.
const LONGEST_TIME_AT_RISK: Duration = Duration::from_secs(3600);

pub struct NodeReconciler {
    client: Client,
    collection: Collection<Shard>,
    state: WatchedState,
    metrics: ClusterMetrics,
    roster: Mutex<Roster>,
    seen: Notify,
    /// Of the Nodes and of the requests. Each is set once that is listed, or refused.
    listed: [CancellationToken; 2],
}

/// The roles that the map has let in, each with when it was first missed there.
#[derive(Default)]
struct Mapped(HashMap<PrincipalKey, Option<Instant>>);

impl Mapped {
    /// Gives the number of Ready nodes whose role the map has lost.
    fn update(&mut self, access: Protection, now: Instant) -> usize {
        let facts = access.facts;
        if facts.map.seen().is_none() {
            return 0;
        }
        self.0
            .values_mut()
            .for_each(|lost_at| *lost_at = lost_at.or(Some(now)));
        self.0.extend(
            access
                .everyone()
                .filter(|own| own.node.is_granted())
                .map(|role| (role.key, None)),
        );
        self.0
            .retain(|_, lost_at| lost_at.is_none_or(|time| now - time < LONGEST_TIME_AT_RISK));
        let lost = self.0.iter().filter(|(_, lost_at)| lost_at.is_some());
        lost.filter_map(|(role, _)| Some(facts.nodes.seen()?.ready(role)))
            .sum()
    }
}

impl NodeReconciler {
    pub fn new(
        client: Client,
        namespace: &str,
        state: WatchedState,
        metrics: ClusterMetrics,
    ) -> Self {
        let collection = nodes::collection(&client, Some(namespace));
        Self {
            client,
            collection,
            state,
            metrics,
            roster: Mutex::default(),
            seen: Notify::new(),
            listed: Default::default(),
        }
    }

    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scaled(&self, pause: Duration) -> Duration {
        pause.saturating_mul((self.roster().size() / NODES_A_PAUSE).max(1))
    }

    fn change(&self, change: impl FnOnce(&mut Roster)) {
        let mut roster = self.roster();
        change(&mut roster);
        if std::mem::take(&mut roster.has_changed) {
            self.seen.notify_one();
        }
    }

    /// Sets `is_read` once the verdicts have all that they will get, or it has waited long enough.
    pub async fn run(self, is_read: CancellationToken) {
        let first_read = async {
            let _ = timeout(
                LONGEST_FIRST_READ,
                join_all(self.listed.iter().map(CancellationToken::cancelled)),
            )
            .await;
            self.publish_now();
            is_read.cancel();
            pending().await
        };
        tokio::select! {
            () = self.follow() => {}
            () = first_read => {}
        }
    }

    async fn follow(&self) {
        let mut retry = Retry::new("cannot read the nodes' stored roles");
        let shards = loop {
            let loaded = nodes::load(&self.collection).await;
            retry.note(&loaded);
            match loaded {
                Err(error) if !is_permanent(&error) => sleep(retry.pause()).await,
                loaded => break loaded.unwrap_or_default(),
            }
        };
        self.change(|roster| roster.adopt(shards.iter().flat_map(|shard| &shard.roles)));
        let mapped = Mapped(
            shards
                .iter()
                .flat_map(|shard| &shard.mapped)
                .map(|role| (PrincipalKey::of(role), None))
                .collect(),
        );
        let [nodes, requests] = &self.listed;
        // What was Ready once must not go on denying writes.
        tokio::select! {
            () = self.watch::<LeanNode>(nodes, Roster::see_node, Roster::lose_sight) => {}
            () = self.watch::<LeanRequest>(requests, Roster::see_request, |_| {}) => {}
            () = self.publish() => {}
            () = self.store(mapped) => {}
        }
    }

    async fn watch<K: Watchable>(
        &self,
        listed: &CancellationToken,
        see: fn(&mut Roster, Event<K>),
        refused: fn(&mut Roster),
    ) {
        loop {
            let mut events = pin!(events_until_forbidden(
                Api::<K>::all(self.client.clone()),
                Config::default()
            ));
            while let Some(event) = events.next().await {
                let is_listed = matches!(event, Event::InitDone);
                self.change(|roster| see(roster, event));
                if is_listed {
                    listed.cancel();
                }
            }
            self.change(refused);
            listed.cancel();
            sleep(AFTER_A_REFUSAL).await;
        }
    }

    async fn publish(&self) {
        loop {
            self.seen.notified().await;
            self.publish_now();
            sleep(self.scaled(PUBLISHING_PAUSE)).await;
        }
    }

    fn publish_now(&self) {
        let nodes = self.roster().fact();
        self.metrics.nodes_known.set(nodes.seen().is_some().into());
        self.metrics
            .nodes_with_unknown_role
            .set(nodes.seen().map_or(0, |nodes| nodes.unknown as i64));
        self.state.update(|facts| facts.nodes = nodes);
    }

    async fn store(&self, mut mapped: Mapped) {
        let (mut retry, mut state) = (
            Retry::new("cannot store the nodes' roles"),
            self.state.clone(),
        );
        let mut written = BTreeMap::new();
        loop {
            let at_risk = mapped.update(state.latest().await.protection(), Instant::now());
            self.metrics.nodes_without_access.set(at_risk as i64);
            let result = self.write(&mapped, &mut written).await;
            retry.note(&result);
            sleep(self.scaled(STORING_PAUSE).max(retry.pause())).await;
            if result.is_ok() && timeout(RELOAD_INTERVAL, state.changed()).await.is_err() {
                let shards = nodes::load(&self.collection).await.unwrap_or_default();
                self.change(|roster| roster.adopt(shards.iter().flat_map(|shard| &shard.roles)));
                // In case they were deleted.
                written.clear();
            }
        }
    }

    /// Only the shards that differ from what this replica wrote last.
    async fn write(
        &self,
        mapped: &Mapped,
        written: &mut BTreeMap<String, Shard>,
    ) -> kube::Result<()> {
        let gone = self.roster().gone.clone();
        let mut shards: BTreeMap<String, Shard> = gone
            .iter()
            .map(|uid| (Shard::name_for(uid), Shard::default()))
            .collect();
        written.retain(|name, _| !shards.contains_key(name));
        for (uid, role) in self.roster().roles() {
            let shard = shards.entry(Shard::name_for(uid)).or_default();
            shard
                .roles
                .entry(role.as_str().to_owned())
                .or_default()
                .insert(uid.clone());
            shard.mapped.extend(
                mapped
                    .0
                    .contains_key(role)
                    .then(|| role.as_str().to_owned()),
            );
        }
        for (name, own) in shards {
            if written.get(&name) != Some(&own) {
                self.collection
                    .amend_or_create(&name, |stored| stored.merge(&own, &gone))
                    .await?;
                written.insert(name, own);
            }
        }
        self.roster().gone.retain(|uid| !gone.contains(uid));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::{Fact, Facts, Node};
    use crate::rules::tests::{ROLE, map, node};

    #[test]
    fn nodes_are_at_risk_for_an_hour_after_the_map_loses_their_role_and_never_if_it_never_had_it() {
        let roles = ["mapped", "by-entry"].map(|name| PrincipalKey::of(&format!("{ROLE}{name}")));
        let nodes = Fact::of_nodes(roles.iter().map(|role| Node {
            name: "",
            role: Some(role),
            is_ready: true,
            is_managed: false,
            kind: None,
        }));
        let (facts, start, mut mapped) = (
            Facts {
                nodes,
                ..Facts::default()
            },
            Instant::now(),
            Mapped::default(),
        );
        let mut at_risk = |roles: &str, minute: u64| {
            mapped.update(
                crate::rules::Policy::default().on(&facts.with_map(Some(map(roles)))),
                start + Duration::from_secs(minute * 60),
            )
        };
        let had = node("mapped");
        assert_eq!(
            [
                at_risk(&had, 0),
                at_risk("", 1),
                at_risk(&had, 2),
                at_risk("", 50),
                at_risk("", 109),
                at_risk("", 110)
            ],
            [0, 1, 0, 1, 1, 0]
        );
    }
}
