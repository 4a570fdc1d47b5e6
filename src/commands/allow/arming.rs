//! Sets and withdraws approvals.
//!
//! An approval goes to two places. The webhook reads it from the annotations of aws-auth. The
//! watcher reads it from its own store, since a cluster with access entries may have no map.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};

use super::annotations;
use super::holders::{ApprovalText, Holders, Run};
use super::report::Report;
use crate::access::IamArn;
use crate::aws_auth::{AuthMap, NAME, NAMESPACE, PrincipalKey};
use crate::commands::cluster::Connection;
use crate::commands::cluster::watched::Watched;
use crate::render::output::remark;
use crate::text::shown;

/// Changes the approvals of one cluster.
pub struct Approver<'a> {
    connection: &'a Connection,
    pub watched: &'a Watched,
    /// Those for whom an approval with no end is used up. `None` if the history was unreadable.
    pub used_up: Option<Arc<BTreeSet<PrincipalKey>>>,
}

impl<'a> Approver<'a> {
    pub fn new(connection: &'a Connection, watched: &'a Watched) -> Self {
        let used_up = watched.used_up_approvals();
        Self {
            connection,
            watched,
            used_up,
        }
    }

    /// Replaces the standing approval. Commands that are running under `allow` keep theirs.
    pub async fn approve(&self, arns: &[String], lifetime: SignedDuration) -> Result<Report> {
        let approve_on = |holders: &mut Holders, map: &AuthMap| {
            let approval = validated(arns, lifetime, map)?.as_text();
            Ok((
                replace_standing(holders, approval, map),
                self.unknown_arns(arns, map),
            ))
        };
        let (report, unknown) = match self.edit_map(approve_on).await? {
            Some(outcome) => outcome,
            None => {
                self.ensure_watched()?;
                approve_on(&mut Holders::default(), &AuthMap::default())?
            }
        };
        self.watched.arm(None, arns, lifetime).await?;
        warn_of_unknown(&unknown);
        Ok(report)
    }

    /// Withdraws every approval, including those of running commands.
    pub async fn clear(&self) -> Result<Report> {
        let clear_on = |holders: &mut Holders, map: &AuthMap| {
            let report = replace_standing(holders, ApprovalText::default(), map);
            holders.runs.clear();
            Ok(report)
        };
        let report = self.edit_map(clear_on).await?;
        if report.is_none() {
            self.ensure_watched()?;
        }
        self.watched.withdraw(None).await?;
        Ok(report.unwrap_or_default())
    }

    /// Applies `change` to the approvals on aws-auth. It gives `None` if there is no map.
    pub async fn edit_map<T>(
        &self,
        change: impl Fn(&mut Holders, &AuthMap) -> Result<T>,
    ) -> Result<Option<T>> {
        annotations::edit(&self.connection.client, self.used_up.as_ref(), change).await
    }

    pub fn has_watcher(&self) -> bool {
        self.watched.watching.is_some()
    }

    fn ensure_watched(&self) -> Result<()> {
        if !self.has_watcher() {
            bail!(
                "{NAMESPACE}/{NAME} does not exist and nothing watches access entries, \
                 so there is nothing to approve"
            );
        }
        Ok(())
    }

    /// The ARNs that have neither an entry in the map nor a stored access entry.
    pub fn unknown_arns(&self, arns: &[String], map: &AuthMap) -> Vec<String> {
        let access_entries = self.watched.entries(|_| true);
        let is_known = |arn: &str| {
            let key = IamArn::new(arn).key();
            map.get(&key).is_some()
                || map.get(&PrincipalKey::of(arn)).is_some()
                || access_entries.iter().any(|entry| entry == key.as_str())
        };
        let is_one_arn = |arn: &str| !arn.contains(['*', ',', ' ']);
        arns.iter()
            .filter(|arn| is_one_arn(arn) && !is_known(arn))
            .cloned()
            .collect()
    }
}

pub fn warn_of_unknown(arns: &[String]) {
    for arn in arns {
        remark(&format!(
            "note: {} has no entry in the map; is it spelt right?",
            shown(arn)
        ));
    }
}

fn replace_standing(holders: &mut Holders, approval: ApprovalText, map: &AuthMap) -> Report {
    let now = Timestamp::now();
    let old = std::mem::replace(&mut holders.standing, approval.clone());
    // The old approval will not come back, so nothing is owed to its field managers.
    holders.claims.clear();
    let live_runs = holders.runs.values().filter(|run| run.until > now);
    Report {
        approval,
        replaced: old.read(map, now).is_armed().then_some(old),
        held_by_runs: live_runs.flat_map(|run| run.arns.clone()).collect(),
    }
}

/// Builds an approval, and fails if the webhook would not accept it.
pub fn validated(arns: &[String], lifetime: SignedDuration, map: &AuthMap) -> Result<Run> {
    let now = Timestamp::now();
    // IAM and Terraform print a role's ARN with its path, and the map lists it without.
    let as_in_map = |arn: &String| match map.get(&IamArn::new(arn).key()) {
        Some(entry) => entry.arn.clone(),
        None => arn.clone(),
    };
    let run = Run {
        arns: arns.iter().map(as_in_map).collect(),
        until: now.checked_add(lifetime)?,
    };
    let exact = ApprovalText {
        allow_until: Some(run.until.to_string()),
        ..run.as_text()
    };
    let approval = exact.read(map, now);
    ensure!(
        approval.flaws.is_empty(),
        "this approval would not count: {}",
        approval.flaws.join("; ")
    );
    ensure!(approval.is_armed(), "give at least one ARN");
    Ok(run)
}
