//! Closes open losses for good, and leaves access as it is.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::report::{Ending, Report, left_alone};
use crate::access::IamArn;
use crate::aws_auth::PrincipalKey;
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::Assessed;
use crate::history::earlier_admins::EarlierAdmins;
use crate::history::{Damage, Incident, Source, Version};
use crate::rules::ClusterState;
use crate::text::shown;

pub async fn accept(
    connection: &Connection,
    state: &ClusterState,
    arns: &[String],
    is_dry_run: bool,
) -> Result<Report> {
    let keys: Vec<PrincipalKey> = arns.iter().map(|arn| IamArn::new(arn).key()).collect();
    loop {
        let assessed = Assessed::read(connection, state).await?;
        let open = assessed
            .ledger
            .incidents
            .iter()
            .flat_map(|incident| &incident.losses);
        let open: BTreeSet<PrincipalKey> = open.map(|loss| loss.key()).collect();
        if let Some((arn, _)) = arns.iter().zip(&keys).find(|(_, key)| !open.contains(key)) {
            anyhow::bail!(
                "{} has no open loss; aws-auth-guard restore --all --dry-run lists them",
                shown(arn)
            );
        }
        let left_alone = left_alone(&assessed.ledger, &keys.iter().cloned().collect());
        if is_dry_run {
            return Ok(Report {
                left_alone,
                ..Report::new(Ending::DryRun, "Dry run: nothing was accepted.")
            });
        }
        if store(assessed, &keys)
            .await
            .context("cannot store the acceptance")?
        {
            return Ok(Report {
                left_alone,
                ..Report::new(
                    Ending::Accepted,
                    "Accepted: that loss is closed, and restore will not bring it back.",
                )
            });
        }
    }
}

/// False if the ledger has moved on, and nothing is accepted yet.
async fn store(
    Assessed {
        mut saved,
        ledger,
        unsaved,
        ..
    }: Assessed,
    keys: &[PrincipalKey],
) -> Result<bool> {
    if let Some(version) = unsaved {
        // If the guard has just saved it, the number is taken and holds the same.
        saved
            .store
            .versions
            .create(&Version::name(version.number), &version.packed()?)
            .await?;
    }
    let concerned = ledger.incidents.iter().filter(|incident| {
        incident
            .losses
            .iter()
            .any(|loss| keys.contains(&loss.key()))
    });
    let (of_versions, of_steps): (Vec<&Incident>, Vec<_>) = concerned.partition(|own| {
        own.source == Source::Map && saved.versions.contains_key(&own.after.version)
    });
    if !of_steps.is_empty() {
        of_steps
            .iter()
            .for_each(|incident| saved.ledger.accept(incident, keys));
        if !saved
            .store
            .replace_ledger(saved.stored.as_ref(), &saved.ledger.stored()?)
            .await?
        {
            ensure!(
                saved.store.stored_ledger().await? != saved.stored,
                "a later release wrote the ledger of access"
            );
            return Ok(false);
        }
        saved
            .store
            .earlier_admins
            .amend(EarlierAdmins::NAME, |earlier| earlier.accept(keys))
            .await?;
    }
    for number in of_versions
        .into_iter()
        .map(|incident| incident.after.version)
    {
        let accept = |version: &mut Version| version.accepted.extend(keys.iter().map(Damage::id));
        let amended = saved
            .store
            .versions
            .amend(&Version::name(number), accept)
            .await?;
        amended
            .spec()
            .with_context(|| format!("version {number} has gone meanwhile; run this again"))?;
    }
    Ok(true)
}
