//! The open losses as `status` and `doctor` report them.
//!
//! They come from the store and the live cluster together, as they do for `restore`, so the list is
//! right while the guard is down.

use std::collections::HashSet;

use serde::{Serialize, Serializer};

use super::Connection;
use super::saved::Assessed;
use crate::commands::restore::report::{OpenLoss, left_alone};
use crate::kube_api::{causes, status_code};
use crate::rules::{ClusterState, Settings};
use crate::text::listed;
use crate::typed_text::{Text, text};

const MOST_NAMED: usize = 5;

pub enum OpenLosses {
    Listed(Vec<OpenLoss>),
    /// The chart was never installed here, so nothing keeps a history.
    NoHistory,
    /// A loss may be open. This holds the reason why that is not known.
    NotRead(String),
}

impl OpenLosses {
    /// Takes AWS's side as the watcher last stored it.
    pub async fn read_without_aws(connection: &Connection) -> Self {
        let state = ClusterState {
            policy: connection.policy(Settings::default()).await.into(),
            ..ClusterState::default()
        };
        Self::read(connection, &state).await
    }

    async fn read(connection: &Connection, state: &ClusterState) -> Self {
        let error = match Assessed::read_if_any(connection, state).await {
            Ok(None) => return Self::Listed(Vec::new()),
            Ok(Some(Assessed { saved, ledger, .. })) => {
                let losses = left_alone(&ledger, &HashSet::new());
                // Without the ledger, the versions still show the map's losses, but not that nothing else is open.
                return match saved.ledger_error {
                    Some(why) if losses.is_empty() => Self::NotRead(why),
                    _ => Self::Listed(losses),
                };
            }
            Err(error) => error,
        };
        match connection.store().await.versions.list_metadata().await {
            Err(error) if status_code(&error) == Some(404) => Self::NoHistory,
            _ => Self::NotRead(causes(&error)),
        }
    }

    /// Takes AWS's side from `state`. Those entries must not be compared with another cluster's.
    #[cfg(feature = "aws")]
    pub async fn read_with_aws(
        connection: &Connection,
        state: &ClusterState,
        place: &crate::sources::aws::Place,
    ) -> Self {
        match super::identity::require_history_of(connection, place).await {
            Ok(()) => Self::read(connection, state).await,
            Err(error) => Self::NotRead(causes(&error)),
        }
    }

    /// The losses that are known to be open.
    pub fn known(&self) -> &[OpenLoss] {
        match self {
            Self::Listed(losses) => losses,
            Self::NoHistory | Self::NotRead(_) => &[],
        }
    }

    pub fn why_not_read(&self) -> Option<&str> {
        match self {
            Self::NotRead(why) => Some(why),
            Self::Listed(_) | Self::NoHistory => None,
        }
    }

    /// Says who has lost access and what to run, if anyone has.
    pub fn advice(&self) -> Option<Text> {
        let losses = self.known();
        if losses.is_empty() {
            return None;
        }
        let names = listed(losses.iter().map(|loss| &loss.arn), MOST_NAMED);
        let needs_aws = losses.iter().any(OpenLoss::needs_aws);
        let aws = if needs_aws { "--aws " } else { "" };
        Some(text![
            format!("a loss is open for {names}. To see the repair: "),
            Text::command(format!("aws-auth-guard restore {aws}--all --dry-run"))
        ])
    }
}

/// In JSON, only a history that was read gives a list. Anything else is null.
impl Serialize for OpenLosses {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Listed(losses) => losses.serialize(serializer),
            Self::NoHistory | Self::NotRead(_) => serializer.serialize_none(),
        }
    }
}
