//! The stored history, and the losses that are open as of the live cluster.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::connection::Connection;
use crate::access::Facts;
use crate::aws_auth::Snapshot;
use crate::history::{
    AdmittedWrite, Assessor, AwsObservation, Ledger, Position, RbacObservation, Source,
    StoredLedger, Unreviewed, Version, Versions, Watching,
};
use crate::rules::{ClusterState, Policy};
use crate::sources::kube::{live, rbac};
use crate::store::{STATE_LABEL, Store};

/// For a replica to store the record of a write that it has just let through.
const SETTLING_TIME: Duration = Duration::from_millis(1500);

pub struct Saved {
    /// In the namespace that holds them.
    pub store: Store,
    pub versions: Versions,
    pub stored: Option<StoredLedger>,
    pub ledger: Ledger,
    /// Counting those that cannot be read.
    highest: u64,
}

pub struct Assessed {
    /// Its ledger has seen the live cluster, and is not assessed any further than it was stored.
    pub saved: Saved,
    /// The same, assessed to its end.
    pub ledger: Ledger,
    pub live: Option<ConfigMap>,
    /// With the live map and RBAC, and AWS's side as it was given or last stored.
    pub state: ClusterState,
    /// The live map as a version, if the guard has not saved it. It is among the others too.
    pub unsaved: Option<Version>,
    /// Versions that lost access, where the version before is gone or damaged.
    pub unknowable: Vec<u64>,
}

impl Connection {
    /// What `watch` has stored, and where. It may run with no webhook, so no Deployment shows its namespace.
    pub async fn watching(&self) -> kube::Result<Option<(Store, Watching)>> {
        let found = self
            .store()
            .await
            .watching
            .list(&format!("{STATE_LABEL}={}", Watching::NAME), Some)
            .await?;
        Ok(found.items.into_iter().next().map(|own| {
            (
                Store::new(&self.client, own.metadata.namespace.as_deref()),
                own.spec,
            )
        }))
    }
}

impl Saved {
    pub async fn read(connection: &Connection, policy: &Policy) -> Result<Self> {
        let store = connection.store().await;
        let ledgers = store
            .ledger
            .list(&format!("{STATE_LABEL}={}", StoredLedger::NAME), Some)
            .await;
        let ledger = ledgers
            .ok()
            .and_then(|listing| listing.items.into_iter().next());
        let versions = connection.list(&store.versions).await?;
        let mut places = versions
            .iter()
            .map(|own| &own.metadata)
            .chain(ledger.iter().map(|own| &own.metadata))
            .map(|own| own.namespace.clone());
        let namespace = places.next().flatten();
        ensure!(
            places.all(|own| own == namespace),
            "there are saved versions in several namespaces (kubectl get awsauthversions -A); pass --namespace"
        );
        let (store, stored) = (
            namespace.map_or(store, |namespace| {
                Store::new(&connection.client, Some(&namespace))
            }),
            ledger.map(|own| own.spec),
        );
        let listed: Vec<_> = versions.iter().map(|own| own.metadata.clone()).collect();
        let highest = store
            .versions
            .list_metadata()
            .await?
            .iter()
            .filter_map(Version::number_in)
            .max()
            .unwrap_or_default();
        // The versions alone still show what the map has lost.
        let mut ledger = match store.open_ledger(stored.as_ref(), &listed, policy).await {
            Ok(ledger) => ledger,
            Err(error) => {
                (connection.remark)(&format!(
                    "note: lost bindings and access entries are not checked: {}",
                    crate::kube_api::causes(&error)
                ));
                Ledger::starting(Some(0), highest)
            }
        };
        ledger.follow_versions_up_to(highest);
        Ok(Self {
            store,
            versions: versions
                .into_iter()
                .map(|own| (own.spec.number, own.spec))
                .collect(),
            stored,
            ledger,
            highest,
        })
    }

    pub fn get(&self, number: u64) -> Result<&Version> {
        self.versions.get(&number).with_context(|| {
            format!("there is no saved version {number}; aws-auth-guard history lists them")
        })
    }

    /// With whether a loss in it had no record, which may be on its way.
    pub async fn assessed(&self, policy: &Policy) -> Result<(Ledger, bool)> {
        let (mut ledger, mut lacks_a_record) = (self.ledger.clone(), false);
        let records = AdmittedWrite::all_in(&self.store, false).await?;
        let report = &mut |change: Unreviewed| {
            lacks_a_record |= change.is_a_loss_in_the_cluster();
            None
        };
        Assessor {
            policy,
            records: &records,
            versions: &self.versions,
            complete_through: u64::MAX,
            overdue: Position::END,
            report,
        }
        .assess(&mut ledger);
        Ok((ledger, lacks_a_record))
    }
}

impl Assessed {
    /// `state` may hold AWS's side, read whole.
    pub async fn read(connection: &Connection, state: &ClusterState) -> Result<Self> {
        let (first, lacks_a_record) = Self::read_once(connection, state).await?;
        if !lacks_a_record || first.ledger.incidents.is_empty() {
            return Ok(first);
        }
        tokio::time::sleep(SETTLING_TIME).await;
        Ok(Self::read_once(connection, state).await?.0)
    }

    /// With the guard down, the history has not heard of the last changes. The cluster is read after it, so as never to be behind it.
    async fn read_once(connection: &Connection, state: &ClusterState) -> Result<(Self, bool)> {
        let (mut saved, at) = (
            Saved::read(connection, &state.policy).await?,
            Timestamp::now(),
        );
        let rbac = rbac::read_once(&connection.client)
            .await
            .unwrap_or_default();
        let live = live::get(&connection.client).await?;
        let snapshot = match &live {
            Some(map) => Snapshot::of(map),
            None => Snapshot {
                document: None,
                ..Snapshot::take(&connection.client).await.unwrap_or_default()
            },
        };
        let is_watched = saved.ledger.last_step(Source::Aws, u64::MAX).is_some();
        let latest = saved
            .versions
            .values()
            .rev()
            .find(|version| version.document().is_ok());
        ensure!(
            latest.is_some() || is_watched,
            "there is no saved version to restore; the guard saves one when it first sees the map"
        );
        let mut state = ClusterState {
            facts: Facts {
                rbac,
                ..state.facts.with_map(snapshot.document.clone())
            },
            ..state.clone()
        };
        let unsaved =
            latest.filter(|latest| !latest.holds(snapshot.document.as_ref()).unwrap_or_default());
        let unsaved = unsaved
            .map(|latest| Version::after(Some(latest), saved.highest, &snapshot, &state, at))
            .transpose()?;
        saved
            .versions
            .extend(unsaved.clone().map(|version| (version.number, version)));

        let version = saved
            .versions
            .keys()
            .next_back()
            .copied()
            .unwrap_or_default();
        if let Some(rbac) = state.facts.rbac.seen() {
            saved.ledger.observe_rbac(
                &RbacObservation {
                    rbac,
                    map: snapshot.document.as_ref(),
                    version,
                    policy: &state.policy,
                    at,
                    follows_outage: true,
                },
                &saved.versions,
            );
        }
        if is_watched && state.facts.are_fit_to_store() {
            let watching = saved
                .store
                .watching
                .get(Watching::NAME)
                .await?
                .unwrap_or_default();
            let approvals = &saved.store.approvals_since(&watching, &state.facts).await?;
            saved.ledger.observe_aws(&AwsObservation {
                now: state.protection(),
                approvals,
                version,
                at,
                since: watching.last_read,
            });
        } else if state.facts.eks.seen().is_none() {
            let Facts { eks, iam, .. } = saved.ledger.facts_at(u64::MAX);
            state.facts = Facts {
                eks,
                iam,
                ..state.facts
            };
        }
        let (ledger, lacks_a_record) = saved.assessed(&state.policy).await?;
        let is_blind = |own: &&Version| {
            let has_previous = saved
                .versions
                .get(&own.follows())
                .is_some_and(|previous| previous.document().is_ok());
            own.needs_attention() && !ledger.damage_of(own.number).is_open() && !has_previous
        };
        let unknowable = saved
            .versions
            .values()
            .filter(is_blind)
            .map(|own| own.number)
            .collect();
        Ok((
            Self {
                saved,
                ledger,
                live,
                state,
                unsaved,
                unknowable,
            },
            lacks_a_record,
        ))
    }
}
