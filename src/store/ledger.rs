//! Reads and writes the ledger of access, which any replica, watcher or command may change at once.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;

use super::collection::{Amended, Found, Spec, Stored};
use super::record::{Activity, Record};
use super::{Store, label_state, migrate};
use crate::access::Facts;
use crate::digest::digest;
use crate::history::{Ledger, StoredLedger, Watching};
use crate::kube_api::is_permanent;
use crate::rules::{Approval, Policy};

impl Spec for StoredLedger {
    const FORMAT: u32 = StoredLedger::FORMAT;

    fn describe(&self, metadata: &mut ObjectMeta) {
        let name = metadata.name.clone().unwrap_or_default();
        label_state(metadata, &name);
    }
}

impl Spec for Watching {
    fn describe(&self, metadata: &mut ObjectMeta) {
        label_state(metadata, Self::NAME);
    }
}

impl StoredLedger {
    /// The ledger exactly as it is stored, if this release's format holds it.
    pub fn current(&self) -> Option<Ledger> {
        if self.format == Self::FORMAT {
            self.content().ok()
        } else {
            None
        }
    }
}

impl Store {
    pub async fn find_ledger(&self) -> kube::Result<Found<StoredLedger>> {
        Ok(match self.ledger.find(StoredLedger::NAME).await? {
            Found::Readable(stored) => Found::Readable(stored.spec),
            Found::Missing => Found::Missing,
            Found::Unreadable => Found::Unreadable,
        })
    }

    /// This cluster's ledger, whatever is stored. It writes nothing.
    pub async fn open_ledger(
        &self,
        stored: Option<&StoredLedger>,
        policy: &Policy,
    ) -> Result<Ledger> {
        let Some(stored) = stored.filter(|stored| stored.format == StoredLedger::FORMAT) else {
            return migrate::convert(self, stored, policy).await;
        };
        let mut ledger: Ledger = stored.content()?;
        match self.cluster_uid().await {
            Ok(uid) if uid != ledger.cluster_uid => ledger.start_over(uid),
            Ok(_) => {}
            // A missing right to read the namespace must not stand in the way of a repair.
            Err(error) if is_permanent(&error) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(ledger)
    }

    /// Stores the ledger in place of `old`. Gives `None` if someone else has changed it since that was read.
    pub async fn replace_ledger(
        &self,
        old: Option<&StoredLedger>,
        ledger: &mut Ledger,
    ) -> Result<Option<StoredLedger>> {
        if let Some(old) = old
            && *old == ledger.trim_for_storing()?
        {
            return Ok(Some(old.clone()));
        }
        // Another replica's clock may be ahead, and the time must still grow.
        let just_later = ledger
            .written_at
            .checked_add(SignedDuration::from_nanos(1))?;
        ledger.written_at = Timestamp::now().max(just_later);
        let new = ledger.trim_for_storing()?;
        if old.is_none_or(|old| old.format != StoredLedger::FORMAT) {
            migrate::carry_break_glass_reasons_forward(self, ledger).await?;
        }
        let is_written = match old {
            None => self.ledger.create(StoredLedger::NAME, &new).await?,
            Some(old) => {
                let replace = |current: &mut StoredLedger| {
                    if current == old {
                        current.clone_from(&new);
                    }
                };
                matches!(
                    self.ledger.amend(StoredLedger::NAME, replace).await?,
                    Amended::Written(_)
                )
            }
        };
        Ok(is_written.then_some(new))
    }

    /// Keeps a copy of a ledger that is about to be overwritten, under a name of its own.
    pub async fn set_aside(&self, stored: &StoredLedger) -> Result<()> {
        let name = format!(
            "{}-{}",
            StoredLedger::NAME,
            digest([serde_json::to_vec(stored)?.as_slice()])
        );
        self.ledger.create(&name, stored).await?;
        Ok(())
    }

    /// What the watcher stored of this cluster, which is the EKS cluster `arn`. If it read another
    /// one before, this takes that cluster's facts out of the ledger.
    pub async fn watching_of(&self, arn: &str, ledger: &mut Ledger) -> Result<Watching> {
        let watching = self.watching.get(Watching::NAME).await?.unwrap_or_default();
        if migrate::was_filled_from_wrong_cluster(&watching, arn, ledger) {
            migrate::forget_wrong_cluster(self, ledger).await?;
        }
        Ok(if watching.is_of(arn, ledger) {
            watching
        } else {
            Watching::default()
        })
    }

    /// Each approval that was active at any time since the watcher's last whole pass: by `allow`,
    /// in a write that the webhook saw, or on the live map.
    pub async fn approvals_since(
        &self,
        watching: &Watching,
        ledger: &Ledger,
        live: &Facts,
    ) -> kube::Result<Vec<Approval>> {
        let live = &Facts {
            used_up_approvals: ledger.state.used_approvals.used_up().into(),
            ..live.clone()
        };
        let set_by_write = |Stored { spec: record, .. }: Stored<Record>| {
            let is_recent = Some(record.last_seen) >= watching.last_read;
            if is_recent && record.activity.contains(&Activity::Armed) && record.belongs_to(ledger)
            {
                Some(Approval::in_cluster(
                    &record.overrides,
                    live,
                    record.last_seen,
                ))
            } else {
                None
            }
        };
        let mut approvals = watching.active_since_last_read(live);
        approvals.extend(self.changes.list("", set_by_write).await?.items);
        if let Some(map) = live.document() {
            approvals.push(Approval::in_cluster(
                &map.annotations,
                live,
                Timestamp::now(),
            ));
        }
        Ok(approvals)
    }
}

impl Watching {
    /// Whether it is about this EKS cluster, and was stored in the ledger's Kubernetes cluster.
    pub fn is_of(&self, arn: &str, ledger: &Ledger) -> bool {
        self.cluster == arn && self.belongs_to(ledger)
    }

    pub fn belongs_to(&self, ledger: &Ledger) -> bool {
        migrate::is_of_cluster(
            self.cluster_uid.as_deref(),
            self.last_read.unwrap_or_default(),
            ledger,
        )
    }
}
