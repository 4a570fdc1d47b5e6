//! What `status` says: whether the webhook protects the map, whether AWS is watched, and what is open.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::probe;
use super::probe::StatusCause;
use crate::access::AuthMode;
use crate::commands::cluster::Connection;
use crate::commands::cluster::watched::Watched;
use crate::commands::restore::report::{OpenLoss, left_alone};
use crate::text::listed;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    #[serde(flatten)]
    pub webhook: probe::Report,
    pub mode: Option<&'static str>,
    pub watch: Option<WatchStatus>,
    /// As the guard or a watcher last stored them. `None` where that could not be read.
    pub open_losses: Option<Vec<OpenLoss>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchStatus {
    pub last_read: Option<Timestamp>,
    pub stale: bool,
}

impl Overview {
    /// In `API` mode, being watched is all that a cluster can be.
    pub fn passed(&self) -> bool {
        self.webhook.protected
            || (self.webhook.cause == Some(StatusCause::ApiMode)
                && self.watch.as_ref().is_some_and(|own| !own.stale))
    }

    pub fn watch_in_words(&self) -> String {
        match &self.watch {
            Some(WatchStatus {
                last_read: Some(time),
                stale,
            }) => {
                format!(
                    "{}last read {time:.0}",
                    if *stale { "STALE, " } else { "yes, " }
                )
            }
            _ => "no".to_owned(),
        }
    }
}

/// `mode` is AWS's word, if it was asked.
pub async fn overview(connection: &Connection, mode: Option<AuthMode>) -> Result<Overview> {
    let Watched {
        watching, ledger, ..
    } = Watched::read(connection).await;
    let mode = mode.or_else(|| ledger.as_ref()?.mode());
    let mut webhook = match mode {
        Some(AuthMode::Api) => {
            let cause = StatusCause::ApiMode;
            probe::Report {
                protected: false,
                cause: Some(cause),
                message: format!("Not guarded: {}", cause.advice()),
                notes: Vec::new(),
            }
        }
        _ => probe::status(connection).await?,
    };
    let open_losses = ledger.map(|ledger| left_alone(&ledger, &HashSet::new()));
    let arns = open_losses.iter().flatten().map(|loss| &loss.arn);
    let note = format!(
        "A loss is open for {}. To see the repair: aws-auth-guard restore --all --dry-run",
        listed(arns, 5)
    );
    webhook
        .notes
        .extend(open_losses.iter().flatten().next().map(|_| note));
    let watch = watching.map(|own| WatchStatus {
        stale: own.is_stale(Timestamp::now()),
        last_read: own.last_read,
    });
    Ok(Overview {
        webhook,
        mode: mode.map(AuthMode::name),
        watch,
        open_losses,
    })
}
