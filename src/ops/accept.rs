//! Closes open losses for good, and leaves access as it is.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};

use super::connection::Connection;
use super::rebind;
use super::restore::{Ending, Report, open_losses};
use super::saved::Assessed;
use crate::access::IamArn;
use crate::aws_auth::PrincipalKey;
use crate::repair::history::{Damage, Version};
use crate::rules::Settings;
use crate::sources::kube::live;
use crate::text::shown;

pub async fn accept(connection: &Connection, settings: Settings, arns: &[String], is_dry_run: bool) -> Result<Report> {
    let mut state = connection.state(settings).await;
    let Assessed { saved, assessment, unsaved, live } = Assessed::read(connection, &state).await?;
    state.facts = state.facts.with_map(live.as_ref().map(live::document));
    let unbound: HashSet<PrincipalKey> = rebind::open_losses(&saved.store, &state)
        .await?
        .iter()
        .flat_map(|loss| loss.entries())
        .map(|admin| admin.key())
        .collect();
    let keys: Vec<PrincipalKey> = arns.iter().map(|arn| IamArn::new(arn).key()).collect();
    for (arn, key) in arns.iter().zip(&keys) {
        let is_open = unbound.contains(key)
            || assessment
                .lossy
                .iter()
                .flat_map(|lossy_version| &lossy_version.losses)
                .any(|loss| loss.had.key() == *key);
        ensure!(is_open, "{} has no open loss; aws-auth-guard restore --all --dry-run lists them", shown(arn));
    }
    let left_alone = open_losses(&assessment.lossy, &keys.iter().cloned().collect());
    if is_dry_run {
        return Ok(Report { left_alone, ..Report::new(Ending::DryRun, "Dry run: nothing was accepted.") });
    }
    if let Some(version) = unsaved {
        // If the guard has just saved it, the number is taken and holds the same.
        saved
            .store
            .versions
            .create(&Version::name(version.number), &version.packed()?)
            .await
            .context("cannot save the live map")?;
    }
    for lossy_version in &assessment.lossy {
        let own = lossy_version.losses.iter().map(|loss| loss.had.key()).filter(|key| keys.contains(key));
        let ids: BTreeSet<String> = own.map(|key| Damage::id(&key)).collect();
        let accept = |version: &mut Version| version.accepted.extend(ids.clone());
        let amended = saved
            .store
            .versions
            .amend(&Version::name(lossy_version.version), accept)
            .await
            .context("cannot store the acceptance")?;
        amended
            .spec()
            .with_context(|| format!("version {} has gone meanwhile; run this again", lossy_version.version))?;
    }
    if keys.iter().any(|key| unbound.contains(key)) {
        rebind::accept(&saved.store, &state, &keys).await?;
    }
    Ok(Report {
        left_alone,
        ..Report::new(Ending::Accepted, "Accepted: that loss is closed, and restore will not bring it back.")
    })
}
