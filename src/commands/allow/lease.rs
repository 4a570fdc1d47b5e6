//! The approval for one run of a command. It is renewed while the command runs, so it lapses by
//! itself if `allow` is killed.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use super::arming::{Approver, validated, warn_of_unknown};
use super::holders::Holders;
use crate::aws_auth::AuthMap;
use crate::commands::cluster::watched::Watched;
use crate::kube_api::{causes, is_permanent};
use crate::render::output::remark;

const ATTEMPTS_TO_WITHDRAW: usize = 4;
/// A standing approval that shares the annotations with a run may outlast its end by this much.
const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(30);

/// A lease with no ARNs writes nothing.
pub struct Lease<'a> {
    approver: &'a Approver<'a>,
    id: String,
    arns: &'a [String],
    lifetime: SignedDuration,
}

impl<'a> Lease<'a> {
    pub fn new(
        approver: &'a Approver<'a>,
        arns: &'a [String],
        lifetime: SignedDuration,
    ) -> Result<Self> {
        ensure!(
            (1..=24 * 3600).contains(&lifetime.as_secs()),
            "with a command, --for must be from 1s to 24h; \
             the approval is renewed for as long as the command runs"
        );
        let id = Watched::new_holder();
        Ok(Self {
            approver,
            id,
            arns,
            lifetime,
        })
    }

    /// Returns the ARNs that are now approved. There are none without a map or a watcher.
    pub async fn take(&self) -> Result<Vec<String>> {
        if self.arns.is_empty() {
            return Ok(Vec::new());
        }
        let take_on = |holders: &mut Holders, map: &AuthMap| {
            let run = validated(self.arns, self.lifetime, map)?;
            holders.runs.insert(self.id.clone(), run.clone());
            Ok(Taken {
                arns: run.arns,
                unknown_arns: self.approver.unknown_arns(self.arns, map),
                has_endless_approval: holders.standing.is_endless(),
            })
        };
        let taken = match self.approver.edit_map(take_on).await? {
            Some(taken) => taken,
            None if self.approver.has_watcher() => {
                take_on(&mut Holders::default(), &AuthMap::default())?
            }
            None => return Ok(Vec::new()),
        };
        self.approver
            .watched
            .arm(Some(&self.id), &taken.arns, self.lifetime)
            .await?;
        warn_of_unknown(&taken.unknown_arns);
        if taken.has_endless_approval && self.approver.used_up.is_none() {
            remark(
                "note: the map's own allow-removal is suspended while the command runs. It has no \
                 end, and the history that says whether it is used up could not be read.",
            );
        }
        Ok(taken.arns)
    }

    pub async fn renew_forever(&self) -> Infallible {
        if self.arns.is_empty() {
            return std::future::pending().await;
        }
        let interval = (self.lifetime.unsigned_abs() / 4).min(MAX_RENEWAL_INTERVAL);
        loop {
            sleep(interval).await;
            if let Err(error) = self.renew().await {
                remark(&format!(
                    "note: cannot renew the approval: {}",
                    causes(&error)
                ));
            }
        }
    }

    /// Extends the lease once half of it has passed. Each write to the map can make the command's
    /// own write fail with a conflict, so it is not done more often.
    async fn renew(&self) -> Result<()> {
        let extend = |holders: &mut Holders, _: &AuthMap| {
            let now = Timestamp::now();
            // If the run is missing, someone has withdrawn it, and it stays withdrawn.
            if let Some(run) = holders.runs.get_mut(&self.id)
                && now.duration_until(run.until) < self.lifetime / 2
            {
                run.until = now.checked_add(self.lifetime)?;
            }
            Ok(())
        };
        let on_the_map = self.approver.edit_map(extend).await;
        let for_the_watcher = self
            .approver
            .watched
            .arm(Some(&self.id), self.arns, self.lifetime)
            .await;
        on_the_map.and(for_the_watcher)
    }

    pub async fn release(&self) -> Result<()> {
        if self.arns.is_empty() {
            return Ok(());
        }
        for _ in 1..ATTEMPTS_TO_WITHDRAW {
            match self.withdraw().await {
                Ok(()) => return Ok(()),
                Err(error) if error.downcast_ref().is_some_and(is_permanent) => return Err(error),
                Err(_) => sleep(Duration::from_secs(1)).await,
            }
        }
        self.withdraw().await
    }

    async fn withdraw(&self) -> Result<()> {
        let on_the_map = self
            .approver
            .edit_map(|holders, _| Ok(holders.runs.remove(&self.id)))
            .await;
        let for_the_watcher = self.approver.watched.withdraw(Some(&self.id)).await;
        on_the_map.and(for_the_watcher)
    }
}

struct Taken {
    arns: Vec<String>,
    unknown_arns: Vec<String>,
    has_endless_approval: bool,
}
