//! `restore --accept`: closes open losses for good, and leaves access as it is.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};

use super::report::{Ending, Report, left_alone};
use crate::access::IamArn;
use crate::aws_auth::PrincipalKey;
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::Assessed;
use crate::history::Version;
use crate::rules::ClusterState;
use crate::text::shown;
use crate::typed_text::{Text, text};

pub async fn accept(
    connection: &Connection,
    state: &ClusterState,
    arns: &[String],
    is_dry_run: bool,
) -> Result<Report> {
    let keys: Vec<PrincipalKey> = arns.iter().map(|arn| IamArn::new(arn).key()).collect();
    // It starts again whenever a replica or a watcher has changed the ledger meanwhile.
    loop {
        let assessed = Assessed::read(connection, state).await?;
        let losses = assessed
            .ledger
            .state
            .open_incidents()
            .flat_map(|incident| incident.restorable());
        let open: HashSet<PrincipalKey> = losses.map(|loss| loss.key()).collect();
        if let Some((arn, _)) = arns.iter().zip(&keys).find(|(_, key)| !open.contains(key)) {
            bail!(text![
                shown(arn),
                " has no open loss. To list those that are open: ",
                Text::command("aws-auth-guard restore --all --dry-run")
            ]);
        }
        let left_alone = left_alone(&assessed.ledger, &keys.iter().cloned().collect());
        if is_dry_run {
            return Ok(Report {
                left_alone,
                ..Report::new(Ending::DryRun, "Dry run: nothing was accepted.")
            });
        }
        if try_to_store(assessed, &keys)
            .await
            .context("cannot store the acceptance")?
        {
            let message = "Accepted: that loss is closed, and restore will not bring it back.";
            return Ok(Report {
                left_alone,
                ..Report::new(Ending::Accepted, message)
            });
        }
    }
}

/// Stores the acceptance with all that it covers, and says whether it got through. The folding is
/// left to the guard, which also records and counts the changes that it missed.
async fn try_to_store(
    Assessed {
        mut saved, unsaved, ..
    }: Assessed,
    keys: &[PrincipalKey],
) -> Result<bool> {
    if let Some(why) = &saved.ledger_error {
        bail!("{why}");
    }
    // This fails without the right to read the namespace, which says whose ledger it is.
    saved.store.cluster_uid().await?;
    if let Some(version) = unsaved {
        // If the guard has just saved it, the number is taken and holds the same state.
        saved
            .store
            .versions
            .create(&Version::name(version.number), &version.packed()?)
            .await?;
    }
    saved.ledger.accept(keys, saved.end());
    Ok(saved
        .store
        .replace_ledger(saved.stored.as_ref(), &mut saved.ledger)
        .await?
        .is_some())
}
