//! Reads the stored history for a command, and brings it up to the live cluster in memory.
//!
//! The guard may be down, so the store may not have heard of the last changes. Every command that
//! lists open losses goes through [`Assessed::read`], and so all of them list the same ones.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::connection::Connection;
use crate::access::Facts;
use crate::aws_auth::Snapshot;
use crate::history::{
    AwsObservation, Incident, Inputs, Ledger, Position, RbacObservation, Source, StoredLedger,
    Version, Versions, Watching,
};
use crate::kube_api::causes;
use crate::rules::{ClusterState, Policy};
use crate::sources::kube::{live, rbac};
use crate::store::{STATE_LABEL, Store, Stored};

/// How long a replica is given to store the record of a write that it has just let pass.
const SETTLING_TIME: Duration = Duration::from_millis(1500);

/// The history as it is stored.
pub struct Saved {
    /// It is bound to the namespace that holds the history.
    pub store: Store,
    /// This cluster's versions.
    pub versions: Versions,
    /// The versions that a backup brought from another cluster. They open no loss, and `restore` takes one only by its number.
    pub foreign_versions: Versions,
    pub stored: Option<StoredLedger>,
    pub ledger: Ledger,
    /// Why the ledger could not be read. The versions alone still show what the map has lost.
    pub ledger_error: Option<String>,
    /// The highest number in use, counting versions that cannot be read.
    highest: u64,
}

/// The history, folded up to the live cluster.
pub struct Assessed {
    /// Its ledger has observed the live cluster, and is folded only as far as it was stored.
    pub saved: Saved,
    /// The same ledger, folded to its end.
    pub ledger: Ledger,
    pub live: Option<ConfigMap>,
    /// The live map and RBAC, and AWS's side as it was given or last stored.
    pub state: ClusterState,
    /// The live map as a version, if the guard has not saved it. It is among `saved.versions` too.
    pub unsaved: Option<Version>,
    /// The versions that lost access, where the version before is gone or damaged.
    pub unknowable: Vec<u64>,
}

impl Connection {
    /// What `watch` has stored, and where. It may run without the webhook, so no Deployment shows its namespace.
    pub async fn watching(&self) -> kube::Result<Option<(Store, Watching)>> {
        let selector = format!("{STATE_LABEL}={}", Watching::NAME);
        let found = self.store().await.watching.list(&selector, Some).await?;
        let with_store = |stored: Stored<Watching>| {
            (
                Store::new(&self.client, stored.metadata.namespace.as_deref()),
                stored.spec,
            )
        };
        Ok(found.items.into_iter().next().map(with_store))
    }
}

impl Saved {
    pub async fn read(connection: &Connection, policy: &Policy) -> Result<Self> {
        let anywhere = connection.store().await;
        let selector = format!("{STATE_LABEL}={}", StoredLedger::NAME);
        let (stored, mut ledger_error) = match anywhere.ledger.list(&selector, Some).await {
            Ok(listing) => (
                listing.items.into_iter().next(),
                listing.skipped.into_iter().next(),
            ),
            Err(error) => (None, Some(causes(&error.into()))),
        };
        let versions = connection.list(&anywhere.versions).await?;

        let objects = versions
            .iter()
            .map(|version| &version.metadata)
            .chain(stored.iter().map(|ledger| &ledger.metadata));
        let mut namespaces: Vec<&str> = objects
            .filter_map(|metadata| metadata.namespace.as_deref())
            .collect();
        namespaces.dedup();
        let store = match namespaces.as_slice() {
            [] => anywhere,
            [namespace] => Store::new(&connection.client, Some(namespace)),
            _ => bail!(
                "there are saved versions in several namespaces (kubectl get awsauthversions -A); pass --namespace"
            ),
        };

        let stored = stored.map(|ledger| ledger.spec);
        let ledger = match store.open_ledger(stored.as_ref(), policy).await {
            Ok(ledger) => ledger,
            Err(error) => {
                ledger_error = Some(causes(&error));
                store.open_ledger(None, policy).await?
            }
        };
        if let Some(why) = &ledger_error {
            (connection.remark)(&format!(
                "note: lost bindings and access entries are not checked: {why}"
            ));
        }

        let versions = versions
            .into_iter()
            .map(|version| (version.spec.number, version.spec.opened_with(&ledger)));
        let (versions, foreign_versions) =
            versions.partition(|(_, version)| version.belongs_to(&ledger));
        let highest = store
            .version_numbers()
            .await?
            .last()
            .copied()
            .unwrap_or_default();
        Ok(Self {
            highest: highest.max(ledger.state.assessed.version),
            store,
            versions,
            foreign_versions,
            stored,
            ledger,
            ledger_error,
        })
    }

    /// The version that someone asks for by its number, whichever cluster it came from.
    pub fn get(&self, number: u64) -> Result<&Version> {
        let version = self
            .versions
            .get(&number)
            .or(self.foreign_versions.get(&number));
        version.with_context(|| {
            format!("there is no saved version {number}; aws-auth-guard history lists them")
        })
    }

    /// Every version that can be read, whichever cluster it came from.
    pub fn all_versions(&self) -> Versions {
        self.foreign_versions
            .clone()
            .into_iter()
            .chain(self.versions.clone())
            .collect()
    }

    /// The last version and the last step that there are.
    pub fn end(&self) -> Position {
        Position {
            version: self
                .versions
                .keys()
                .next_back()
                .copied()
                .unwrap_or_default(),
            step: self.ledger.last_step_number(),
        }
    }

    /// Adds the live map as a version in memory, if it is not the latest one, and gives that version.
    fn observe_map(&mut self, snapshot: &Snapshot, at: Timestamp) -> Result<Option<Version>> {
        let readable = self
            .versions
            .values_mut()
            .filter(|version| version.document().is_ok());
        // A backup can bring older states back under higher numbers.
        let Some(latest) = readable.max_by_key(|version| version.revision) else {
            return Ok(None);
        };
        if latest.holds(snapshot.document.as_ref())? {
            if let Some(map) = &snapshot.document {
                latest.note_overrides(snapshot.revision, &map.annotations);
            }
            return Ok(None);
        }
        let version = latest.next(self.highest + 1, &self.ledger.cluster_uid, snapshot, at)?;
        self.versions.insert(version.number, version.clone());
        Ok(Some(version))
    }

    /// Adds AWS's side as a step in memory, if a watcher has stored something to compare it with.
    async fn observe_aws(&mut self, state: &ClusterState, at: Timestamp) -> Result<bool> {
        if self.ledger.last_step(Source::Aws).is_none() || !state.facts.are_fit_to_store() {
            return Ok(false);
        }
        let watching = self
            .store
            .watching
            .get(Watching::NAME)
            .await?
            .unwrap_or_default();
        let approvals = self
            .store
            .approvals_since(&watching, &self.ledger, &state.facts)
            .await?;
        let version = self.end().version;
        self.ledger.observe_aws(&AwsObservation {
            now: state.protection(),
            approvals: &approvals,
            version,
            at,
            since: watching.last_read,
        });
        Ok(true)
    }

    /// Folds to the end. A change that has no record by now is taken to have none.
    async fn folded(&self, policy: &Policy, current_aws: Option<&Facts>) -> Result<Ledger> {
        let inputs = Inputs {
            policy,
            versions: &self.versions,
            has_more_versions: false,
            records: &[],
            overdue: Position::default(),
            current_aws,
        };
        let mut ledger = self.ledger.clone();
        ledger.state = ledger.folded(inputs);
        let is_waiting = ledger.state.incidents.iter().any(Incident::is_pending);
        let records = if is_waiting {
            self.store.admitted_writes(&ledger).await?
        } else {
            Vec::new()
        };
        ledger.state = ledger.folded(Inputs {
            records: &records,
            overdue: Position::END,
            ..inputs
        });
        Ok(ledger)
    }
}

impl Assessed {
    /// `state` may hold AWS's side, read whole.
    pub async fn read(connection: &Connection, state: &ClusterState) -> Result<Self> {
        let assessed = Self::read_if_any(connection, state).await?;
        assessed.context(
            "there is no saved version to restore; the guard saves one when it first sees the map",
        )
    }

    /// Gives `None` if nothing has been stored yet.
    pub async fn read_if_any(
        connection: &Connection,
        state: &ClusterState,
    ) -> Result<Option<Self>> {
        let Some(first) = Self::read_once(connection, state).await? else {
            return Ok(None);
        };
        let concluded_here = first
            .ledger
            .state
            .concluded_since(&first.saved.ledger.state);
        let may_get_a_record = |incident: &Incident| {
            incident.is_open() && incident.is_unreviewed && incident.source != Source::Aws
        };
        if !concluded_here.iter().any(may_get_a_record) {
            return Ok(Some(first));
        }
        tokio::time::sleep(SETTLING_TIME).await;
        Self::read_once(connection, state).await
    }

    /// The cluster is read after the store, so that it is never behind it.
    async fn read_once(connection: &Connection, state: &ClusterState) -> Result<Option<Self>> {
        let mut saved = Saved::read(connection, &state.policy).await?;
        let has_history = !saved.versions.is_empty()
            || !saved.foreign_versions.is_empty()
            || saved.ledger.last_step(Source::Aws).is_some();
        if !has_history {
            return Ok(None);
        }

        let at = Timestamp::now();
        let rbac = rbac::read_once(&connection.client)
            .await
            .unwrap_or_default();
        let live = live::get(&connection.client).await?;
        let snapshot = match &live {
            Some(map) => Snapshot::of(map),
            // Only a list gives a resourceVersion for a map that is missing.
            None => Snapshot {
                document: None,
                revision: Snapshot::take(&connection.client)
                    .await
                    .map_or(u64::MAX, |listed| listed.revision),
                ..Snapshot::default()
            },
        };
        let mut state = ClusterState {
            facts: Facts {
                rbac,
                ..state.facts.with_map(snapshot.document.clone())
            },
            ..state.clone()
        };

        let unsaved = saved.observe_map(&snapshot, at)?;
        if let Some(rbac) = state.facts.rbac.seen() {
            let observation = RbacObservation {
                rbac,
                map: snapshot.document.as_ref(),
                version: saved.end().version,
                policy: &state.policy,
                at,
                follows_outage: true,
            };
            saved.ledger.observe_rbac(&observation, &saved.versions);
        }
        let has_read_aws = saved.observe_aws(&state, at).await?;
        let ledger = saved
            .folded(&state.policy, has_read_aws.then_some(&state.facts))
            .await?;
        if state.facts.eks.seen().is_none() {
            let Facts { eks, iam, .. } = ledger.latest_aws();
            state.facts = Facts {
                eks,
                iam,
                ..state.facts
            };
        }
        let mut unknowable = ledger.state.unknowable.clone();
        unknowable.retain(|number| saved.versions.contains_key(number));
        Ok(Some(Self {
            saved,
            ledger,
            live,
            state,
            unsaved,
            unknowable,
        }))
    }
}
