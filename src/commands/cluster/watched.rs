//! What the other commands learn from `watch`, and what they tell it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use super::connection::Connection;
use crate::access::IamArn;
use crate::aws_auth::{Annotations, PrincipalKey};
use crate::history::{Ledger, Watching};
use crate::rules::Policy;
use crate::store::{Found, Store};

/// Starts the name of each holder whose approval no running command needs.
const STANDING: &str = "standing-";

/// What the guard or a watcher last stored about this cluster. What cannot be read is absent.
pub struct Watched {
    pub watching: Option<Watching>,
    pub ledger: Option<Ledger>,
    /// There may be a ledger, and it could not be read.
    is_ledger_hidden: bool,
    store: Option<Store>,
}

impl Watched {
    pub async fn read(connection: &Connection) -> Self {
        let (store, mut watching) = match connection.watching().await {
            Ok(Some((store, watching))) => (Some(store), Some(watching)),
            _ => (connection.own_store().await, None),
        };
        let read = match &store {
            Some(store) => read_ledger(store).await,
            None => Ok(None),
        };
        let is_ledger_hidden = read.is_err();
        let ledger = read.unwrap_or_default();
        if let Some(ledger) = &ledger {
            // A backup of another cluster does not make this one watched.
            watching = watching.filter(|watching| watching.belongs_to(ledger));
        }
        Self {
            watching,
            ledger,
            is_ledger_hidden,
            store,
        }
    }

    /// The principals for whom an approval with no end no longer counts, unless that cannot be read.
    pub fn used_up_approvals(&self) -> Option<Arc<BTreeSet<PrincipalKey>>> {
        match &self.ledger {
            Some(ledger) => Some(ledger.state.used_approvals.used_up().into()),
            None if self.is_ledger_hidden => None,
            None => Some(Arc::default()),
        }
    }

    /// The principals of the stored access entries that `is_named` picks.
    pub fn entries(&self, is_named: impl Fn(&PrincipalKey) -> bool) -> Vec<String> {
        let facts = self
            .ledger
            .as_ref()
            .map(Ledger::latest_aws)
            .unwrap_or_default();
        let principals = facts.eks.seen().into_iter().flat_map(|eks| eks.keys());
        principals
            .filter(|key| is_named(key))
            .map(|key| key.as_str().to_owned())
            .collect()
    }

    /// A random name for one holder of an approval.
    pub fn new_holder() -> String {
        format!("{:016x}", RandomState::new().hash_one(()))
    }

    /// Tells the watcher of an approval, if one has run here. Without a holder, it replaces the standing one.
    pub async fn arm(
        &self,
        holder: Option<&str>,
        arns: &[String],
        life: SignedDuration,
    ) -> Result<()> {
        let now = Timestamp::now();
        let until = now.checked_add(life)?;
        let without_path = |arn: &String| {
            if arn.contains('*') {
                arn.clone()
            } else {
                IamArn::new(arn).key().as_str().to_owned()
            }
        };
        let overrides = Annotations {
            allow_removal: Some(arns.iter().map(without_path).collect::<Vec<_>>().join(" ")),
            allow_until: Some(until.to_string()),
            break_glass: None,
        };
        let standing = format!("{STANDING}{}", Self::new_holder());
        self.amend(|watching| {
            if holder.is_none() {
                watching.withdraw(|other| other.starts_with(STANDING), now);
            }
            watching.arm(holder.unwrap_or(&standing), overrides.clone(), now, until);
        })
        .await
    }

    /// Withdraws one holder's approval, or without a holder every approval.
    pub async fn withdraw(&self, holder: Option<&str>) -> Result<()> {
        let is_chosen = |other: &str| holder.is_none_or(|holder| holder == other);
        self.amend(|watching| watching.withdraw(is_chosen, Timestamp::now()))
            .await
    }

    async fn amend(&self, change: impl FnMut(&mut Watching)) -> Result<()> {
        if let (Some(store), Some(_)) = (&self.store, &self.watching) {
            store
                .watching
                .amend(Watching::NAME, change)
                .await
                .context("cannot tell the watcher of this approval")?;
        }
        Ok(())
    }
}

async fn read_ledger(store: &Store) -> Result<Option<Ledger>> {
    match store.find_ledger().await? {
        Found::Readable(stored) => Ok(Some(
            store.open_ledger(Some(&stored), &Policy::default()).await?,
        )),
        Found::Missing => Ok(None),
        Found::Unreadable => anyhow::bail!("a later release wrote the ledger of access"),
    }
}
