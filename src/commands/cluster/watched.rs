//! What the other commands learn from `watch`, and tell it.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use super::connection::Connection;
use crate::access::IamArn;
use crate::aws_auth::{Annotations, PrincipalKey};
use crate::history::{Ledger, Watching};
use crate::store::Store;

const STANDING: &str = "standing-";

/// The ledger as the guard or a watcher last left it. What cannot be read is absent.
pub struct Watched {
    pub watching: Option<Watching>,
    pub ledger: Option<Ledger>,
    store: Option<Store>,
}

impl Watched {
    pub async fn read(connection: &Connection) -> Self {
        let (store, watching) = match connection.watching().await.ok().flatten() {
            Some((store, watching)) => (Some(store), Some(watching)),
            None => (connection.own_store().await, None),
        };
        let stored = async { store.as_ref()?.stored_ledger().await.ok()??.open().ok() };
        Self {
            watching,
            ledger: stored.await,
            store,
        }
    }

    /// The principals of the stored access entries that `is_named` picks.
    pub fn entries(&self, is_named: impl Fn(&PrincipalKey) -> bool) -> Vec<String> {
        let facts = self
            .ledger
            .as_ref()
            .map(|ledger| ledger.facts_at(u64::MAX))
            .unwrap_or_default();
        let named: HashSet<PrincipalKey> = facts
            .eks
            .seen()
            .into_iter()
            .flat_map(|eks| eks.keys())
            .filter(|key| is_named(key))
            .cloned()
            .collect();
        named.iter().map(|key| key.as_str().to_owned()).collect()
    }

    pub fn new_holder() -> String {
        format!("{:016x}", RandomState::new().hash_one(()))
    }

    /// With no holder it replaces the standing approval. It does nothing where no watcher has run.
    pub async fn arm(
        &self,
        holder: Option<&str>,
        arns: &[String],
        life: SignedDuration,
    ) -> Result<()> {
        let (now, standing) = (
            Timestamp::now(),
            format!("{STANDING}{}", Self::new_holder()),
        );
        let as_key = |arn: &String| {
            if arn.contains('*') {
                arn.clone()
            } else {
                IamArn::new(arn).key().as_str().to_owned()
            }
        };
        let (until, arns) = (
            now.checked_add(life)?,
            arns.iter().map(as_key).collect::<Vec<_>>().join(" "),
        );
        let overrides = Annotations {
            allow_removal: Some(arns),
            allow_until: Some(until.to_string()),
            break_glass: None,
        };
        self.amend(|watching| {
            watching.withdraw(|own| holder.is_none() && own.starts_with(STANDING), now);
            watching.arm(holder.unwrap_or(&standing), overrides.clone(), now, until);
        })
        .await
    }

    /// With no holder, every approval.
    pub async fn withdraw(&self, holder: Option<&str>) -> Result<()> {
        self.amend(|watching| {
            watching.withdraw(
                |own| holder.is_none_or(|holder| holder == own),
                Timestamp::now(),
            )
        })
        .await
    }

    async fn amend(&self, change: impl FnMut(&mut Watching)) -> Result<()> {
        let Some(store) = self.store.as_ref().filter(|_| self.watching.is_some()) else {
            return Ok(());
        };
        store
            .watching
            .amend(Watching::NAME, change)
            .await
            .map(drop)
            .context("cannot tell the watcher of this approval")
    }
}

/// Whoever changed an access entry or a role in that time is in CloudTrail, which no watcher may read.
pub fn cloudtrail_lookup(since: Timestamp, until: Timestamp) -> String {
    let until = until
        .checked_add(SignedDuration::from_mins(1))
        .unwrap_or(until);
    format!(
        "aws cloudtrail lookup-events --start-time {since:.0} --end-time {until:.0} --lookup-attributes AttributeKey=ReadOnly,AttributeValue=false \
         --query \"Events[?EventSource=='eks.amazonaws.com' || EventSource=='iam.amazonaws.com'].[EventTime,EventName,Username]\""
    )
}
