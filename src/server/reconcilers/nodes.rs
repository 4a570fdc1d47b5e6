//! Keeps the server's knowledge of nodes and their roles current, and stores it.
//!
//! It only watches Nodes and certificate requests, so it never slows a node's writes.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{join, pending};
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

/// The pause merges the many events of a scaling node group into one update.
const PUBLISHING_PAUSE: Duration = Duration::from_millis(50);
const STORING_PAUSE: Duration = Duration::from_secs(1);
/// Publishing and storing go over every node, so each pause grows once for every so many nodes.
const NODES_PER_PAUSE: usize = 500;
/// After this long the guard gets ready without the nodes, since an unready guard blocks writes.
const MAX_FIRST_READ: Duration = Duration::from_secs(20);
const PAUSE_WHEN_FORBIDDEN: Duration = Duration::from_secs(20);
/// Reloading picks up the roles that another replica has learnt and this one missed.
const RELOAD_INTERVAL: Duration = Duration::from_secs(60);
/// A kubelet's token lasts 15 minutes, so a node that stays Ready this long gets in by other means.
const MAX_TIME_AT_RISK: Duration = Duration::from_secs(3600);

pub struct NodeReconciler {
    client: Client,
    collection: Collection<Shard>,
    state: WatchedState,
    metrics: ClusterMetrics,
    roster: Mutex<Roster>,
    roster_changed: Notify,
    /// Each of these two fires once its first list has arrived or has been forbidden.
    nodes_listed: CancellationToken,
    requests_listed: CancellationToken,
}

/// The node roles that have access, or that lost it recently.
#[derive(Default)]
struct MappedRoles {
    /// When each role was first seen without access. It is `None` while the role has access.
    lost_at: HashMap<PrincipalKey, Option<Instant>>,
}

impl MappedRoles {
    fn from_shards(shards: &[Shard]) -> Self {
        let roles = shards.iter().flat_map(|shard| &shard.mapped);
        Self {
            lost_at: roles.map(|role| (PrincipalKey::of(role), None)).collect(),
        }
    }

    /// Takes in the present access, and returns how many Ready nodes have a role that lost it.
    fn update(&mut self, access: Protection, now: Instant) -> usize {
        if access.facts.map.seen().is_none() {
            return 0;
        }
        // Mark every role as lost, and then clear the mark of those that have access.
        for lost_at in self.lost_at.values_mut() {
            lost_at.get_or_insert(now);
        }
        for principal in access.everyone() {
            if principal.node.is_granted() {
                self.lost_at.insert(principal.key, None);
            }
        }
        self.lost_at
            .retain(|_, lost_at| lost_at.is_none_or(|time| now - time < MAX_TIME_AT_RISK));

        let Some(nodes) = access.facts.nodes.seen() else {
            return 0;
        };
        let lost = self.lost_at.iter().filter(|(_, lost_at)| lost_at.is_some());
        lost.map(|(role, _)| nodes.ready(role)).sum()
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
            roster_changed: Notify::new(),
            nodes_listed: CancellationToken::new(),
            requests_listed: CancellationToken::new(),
        }
    }

    /// Runs for ever. It fires `is_read` once the first lists are published, or are overdue.
    pub async fn run(self, is_read: CancellationToken) {
        let first_read = async {
            let both_listed = join(
                self.nodes_listed.cancelled(),
                self.requests_listed.cancelled(),
            );
            let _ = timeout(MAX_FIRST_READ, both_listed).await;
            self.publish();
            is_read.cancel();
            pending().await
        };
        tokio::select! {
            () = self.reconcile() => {}
            () = first_read => {}
        }
    }

    async fn reconcile(&self) {
        let shards = self.load_at_start().await;
        self.adopt(&shards);
        // If the Nodes can no longer be watched, they are forgotten. Otherwise a node that was once
        // Ready would go on denying writes.
        let nodes =
            self.watch::<LeanNode>(&self.nodes_listed, Roster::see_node, Roster::forget_nodes);
        let requests =
            self.watch::<LeanRequest>(&self.requests_listed, Roster::see_request, |_| {});
        tokio::select! {
            () = nodes => {}
            () = requests => {}
            () = self.keep_publishing() => {}
            () = self.keep_storing(MappedRoles::from_shards(&shards)) => {}
        }
    }

    async fn load_at_start(&self) -> Vec<Shard> {
        let mut retry = Retry::new("cannot read the nodes' stored roles");
        loop {
            let loaded = nodes::load(&self.collection).await;
            retry.note(&loaded);
            match loaded {
                Ok(shards) => return shards,
                Err(error) if is_permanent(&error) => return Vec::new(),
                Err(_) => sleep(retry.pause()).await,
            }
        }
    }

    async fn watch<K: Watchable>(
        &self,
        listed: &CancellationToken,
        on_event: fn(&mut Roster, Event<K>),
        on_forbidden: fn(&mut Roster),
    ) {
        loop {
            let api = Api::<K>::all(self.client.clone());
            let mut events = pin!(events_until_forbidden(api, Config::default()));
            while let Some(event) = events.next().await {
                let is_listed = matches!(event, Event::InitDone);
                self.change_roster(|roster| on_event(roster, event));
                if is_listed {
                    listed.cancel();
                }
            }
            self.change_roster(on_forbidden);
            listed.cancel();
            sleep(PAUSE_WHEN_FORBIDDEN).await;
        }
    }

    async fn keep_publishing(&self) {
        loop {
            self.roster_changed.notified().await;
            self.publish();
            sleep(self.scaled(PUBLISHING_PAUSE)).await;
        }
    }

    /// Hands the nodes to the webhook and to the metrics.
    fn publish(&self) {
        let nodes = self.roster().fact();
        let unknown = nodes.seen().map_or(0, |nodes| nodes.unknown);
        self.metrics.nodes_known.set(nodes.seen().is_some().into());
        self.metrics.nodes_with_unknown_role.set(unknown as i64);
        self.state.update(|facts| facts.nodes = nodes);
    }

    async fn keep_storing(&self, mut mapped: MappedRoles) {
        let mut retry = Retry::new("cannot store the nodes' roles");
        let mut state = self.state.clone();
        let mut written = BTreeMap::new();
        loop {
            let at_risk = mapped.update(state.latest().await.protection(), Instant::now());
            self.metrics.nodes_without_access.set(at_risk as i64);
            let result = self.store(&mapped, &mut written).await;
            retry.note(&result);
            sleep(self.scaled(STORING_PAUSE).max(retry.pause())).await;
            if result.is_err() {
                continue;
            }
            let was_quiet = timeout(RELOAD_INTERVAL, state.changed()).await.is_err();
            if was_quiet {
                self.adopt(&nodes::load(&self.collection).await.unwrap_or_default());
                // Someone may have deleted the shards, so check them all again.
                written.clear();
            }
        }
    }

    /// Writes the shards that differ from `written`, which is what this replica wrote last.
    async fn store(
        &self,
        mapped: &MappedRoles,
        written: &mut BTreeMap<String, Shard>,
    ) -> kube::Result<()> {
        let gone = self.roster().gone.clone();
        let mut shards = self.shards(mapped);
        // The shard of a Node that has gone is always written, to remove that Node from it.
        for uid in &gone {
            let name = Shard::name_for(uid);
            written.remove(&name);
            shards.entry(name).or_default();
        }
        for (name, shard) in shards {
            if written.get(&name) != Some(&shard) {
                self.collection
                    .amend_or_create(&name, |stored| stored.merge(&shard, &gone))
                    .await?;
                written.insert(name, shard);
            }
        }
        self.roster().gone.retain(|uid| !gone.contains(uid));
        Ok(())
    }

    /// What this replica knows, by the name of the shard that holds it.
    fn shards(&self, mapped: &MappedRoles) -> BTreeMap<String, Shard> {
        let mut shards = BTreeMap::<String, Shard>::new();
        for (uid, role) in self.roster().roles() {
            let shard = shards.entry(Shard::name_for(uid)).or_default();
            let uids = shard.roles.entry(role.as_str().to_owned()).or_default();
            uids.insert(uid.clone());
            if mapped.lost_at.contains_key(role) {
                shard.mapped.insert(role.as_str().to_owned());
            }
        }
        shards
    }

    fn adopt(&self, shards: &[Shard]) {
        self.change_roster(|roster| roster.adopt(shards.iter().flat_map(|shard| &shard.roles)));
    }

    fn change_roster(&self, change: impl FnOnce(&mut Roster)) {
        let mut roster = self.roster();
        change(&mut roster);
        if std::mem::take(&mut roster.has_changed) {
            self.roster_changed.notify_one();
        }
    }

    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scaled(&self, pause: Duration) -> Duration {
        let factor = (self.roster().node_count() / NODES_PER_PAUSE).max(1);
        pause.saturating_mul(factor.try_into().unwrap_or(u32::MAX))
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
        let facts = Facts {
            nodes,
            ..Facts::default()
        };
        let start = Instant::now();
        let mut mapped = MappedRoles::default();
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
