//! Arms and withdraws approvals on the live map.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use super::holders::{ALLOW_HOLDERS, Holders, Pair, Run};
use crate::access::IamArn;
use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL, AuthMap, NAME, NAMESPACE, PrincipalKey};
use crate::commands::cluster::Connection;
use crate::commands::cluster::ownership::{claims, field_path, hand_back};
use crate::commands::cluster::watched::Watched;
use crate::kube_api::{causes, is_permanent, unless_outrun};
use crate::rules::{Approval, ApprovalList};
use crate::sources::kube::live;
use crate::text::shown;

const FIELD_MANAGER: &str = "aws-auth-guard-allow";
/// Each conflict means that someone else's write went through.
const ATTEMPTS_AT_A_CONFLICT: usize = 50;
const ATTEMPTS_TO_WITHDRAW: usize = 4;
/// Also how long a standing approval may outlast its end beside a run's.
const LONGEST_RENEWAL_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub approval: Pair,
    /// The approval that was in force before.
    pub replaced: Option<Pair>,
    /// The ARNs that commands running under `allow` hold, which `--clear` withdraws too.
    pub held_by_runs: Vec<String>,
}

/// Replaces the standing approval, or with `None` withdraws every approval.
pub async fn set(
    connection: &Connection,
    watched: &Watched,
    wanted: Option<(&[String], SignedDuration)>,
) -> Result<Report> {
    let report = edit(connection, |holders, map| {
        let now = Timestamp::now();
        let approval = match wanted {
            Some((arns, life)) => {
                let Run { arns, until } = checked(arns, life, map)?;
                Pair {
                    allow_removal: Some(arns.join(" ")),
                    allow_until: Some(format!("{until:.0}")),
                }
            }
            None => Pair::default(),
        };
        let old = std::mem::replace(&mut holders.standing, approval.clone());
        let replaced = Approval::on_map(&old.annotations(), map, now)
            .is_armed()
            .then_some(old);
        let held_by_runs = holders
            .runs
            .values()
            .filter(|run| run.until > now)
            .flat_map(|run| run.arns.clone())
            .collect();
        holders.claims.clear();
        holders.runs.retain(|_, _| wanted.is_some());
        Ok((
            Report {
                approval,
                replaced,
                held_by_runs,
            },
            strangers(wanted.map_or(&[], |(arns, _)| arns), map, watched),
        ))
    });
    let (report, strangers) = match (report.await?, wanted) {
        (Some(on_the_map), _) => on_the_map,
        _ if watched.watching.is_none() => bail!(
            "{NAMESPACE}/{NAME} does not exist and nothing watches access entries, so there is nothing to approve"
        ),
        (None, None) => Default::default(),
        (None, Some((arns, life))) => {
            let Run { arns, until } = checked(arns, life, &AuthMap::default())?;
            let approval = Pair {
                allow_removal: Some(arns.join(" ")),
                allow_until: Some(format!("{until:.0}")),
            };
            (
                Report {
                    approval,
                    ..Report::default()
                },
                strangers(&arns, &AuthMap::default(), watched),
            )
        }
    };
    match wanted {
        Some((arns, life)) => watched.arm(None, arns, life).await?,
        None => watched.withdraw(None).await?,
    }
    strangers.iter().for_each(|note| (connection.remark)(note));
    Ok(report)
}

/// A file in Git keeps its old lines, and those must not be armed in case the role comes back.
pub async fn still_mapped(
    connection: &Connection,
    approvals: Option<&ApprovalList>,
) -> Result<Vec<String>> {
    let Some(approvals) = approvals else {
        return Ok(Vec::new());
    };
    let map = connection.map().await?;
    let principals = map
        .seen()
        .into_iter()
        .flat_map(|map| map.grants.principals());
    Ok(principals
        .filter(|(key, _)| approvals.names(key))
        .map(|(_, entry)| entry.arn.clone())
        .collect())
}

/// One run's share of the approval.
pub struct Lease<'a> {
    connection: &'a Connection,
    watched: &'a Watched,
    id: String,
    life: SignedDuration,
}

impl<'a> Lease<'a> {
    pub fn new(
        connection: &'a Connection,
        watched: &'a Watched,
        life: SignedDuration,
    ) -> Result<Self> {
        ensure!(
            (1..=24 * 3600).contains(&life.as_secs()),
            "with a command, --for must be from 1s to 24h; the approval is renewed for as long as the command runs"
        );
        Ok(Self {
            connection,
            watched,
            id: Watched::new_holder(),
            life,
        })
    }

    /// Gives the ARNs as armed, which are none where there is neither a map nor a watcher.
    pub async fn take(&self, arns: &[String]) -> Result<Vec<String>> {
        let taken = edit(self.connection, |holders, map| {
            let run = checked(arns, self.life, map)?;
            holders.runs.insert(self.id.clone(), run.clone());
            Ok((run.arns, strangers(arns, map, self.watched)))
        });
        let without_map = self.watched.watching.as_ref().map(|_| {
            (
                arns.to_vec(),
                strangers(arns, &AuthMap::default(), self.watched),
            )
        });
        let (arns, strangers) = taken.await?.or(without_map).unwrap_or_default();
        self.watched.arm(Some(&self.id), &arns, self.life).await?;
        strangers
            .iter()
            .for_each(|note| (self.connection.remark)(note));
        Ok(arns)
    }

    /// It renews seldom, since each write can cost the command's own a conflict.
    pub async fn keep(&self, arns: &[String]) -> std::convert::Infallible {
        loop {
            sleep((self.life.unsigned_abs() / 4).min(LONGEST_RENEWAL_INTERVAL)).await;
            let renewed = edit(self.connection, |holders, _| {
                let now = Timestamp::now();
                // One that has gone was withdrawn by someone, and stays so.
                if let Some(run) = holders
                    .runs
                    .get_mut(&self.id)
                    .filter(|run| now.duration_until(run.until) < self.life / 2)
                {
                    run.until = now.checked_add(self.life)?;
                }
                Ok(())
            });
            if let Err(error) = renewed
                .await
                .and(self.watched.arm(Some(&self.id), arns, self.life).await)
            {
                (self.connection.remark)(&format!(
                    "note: cannot renew the approval: {}",
                    causes(&error)
                ));
            }
        }
    }

    pub async fn release(&self) -> Result<()> {
        let mut attempts = 1;
        loop {
            let on_the_map = edit(self.connection, |holders, _| {
                Ok(holders.runs.remove(&self.id))
            })
            .await;
            match on_the_map.and(self.watched.withdraw(Some(&self.id)).await) {
                Err(error)
                    if attempts < ATTEMPTS_TO_WITHDRAW
                        && !error.downcast_ref().is_some_and(is_permanent) =>
                {
                    attempts += 1
                }
                released => return released,
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}

/// Read back as the webhook will read it, so that an approval that would not count is refused here.
fn checked(arns: &[String], life: SignedDuration, map: &AuthMap) -> Result<Run> {
    let now = Timestamp::now();
    // IAM and Terraform print a role's ARN with its path, and the map lists it without.
    let as_listed = |arn: &String| {
        map.get(&IamArn::new(arn).key())
            .map_or(arn, |entry| &entry.arn)
            .clone()
    };
    let run = Run {
        arns: arns.iter().map(as_listed).collect(),
        until: now.checked_add(life)?,
    };
    let pair = Pair {
        allow_removal: Some(run.arns.join(" ")),
        allow_until: Some(run.until.to_string()),
    };
    let approval = Approval::on_map(&pair.annotations(), map, now);
    ensure!(
        approval.flaws.is_empty(),
        "this approval would not count: {}",
        approval.flaws.join("; ")
    );
    ensure!(approval.is_armed(), "give at least one ARN");
    Ok(run)
}

fn strangers(arns: &[String], map: &AuthMap, watched: &Watched) -> Vec<String> {
    let entries = watched.entries(|_| true);
    let is_listed = |arn: &String| {
        let key = IamArn::new(arn).key();
        map.get(&key).or(map.get(&PrincipalKey::of(arn))).is_some()
            || entries.iter().any(|own| own == key.as_str())
    };
    let strangers = arns
        .iter()
        .filter(|arn| !arn.contains(['*', ',', ' ']) && !is_listed(arn));
    strangers
        .map(|arn| {
            format!(
                "note: {} has no entry in the map; is it spelt right?",
                shown(arn)
            )
        })
        .collect()
}

/// Changes the approvals as one step, whoever else is doing the same. `None` if there is no map.
async fn edit<T>(
    connection: &Connection,
    change: impl Fn(&mut Holders, &AuthMap) -> Result<T>,
) -> Result<Option<T>> {
    let client = &connection.client;
    let paths =
        [ALLOW_REMOVAL, ALLOW_UNTIL].map(|name| field_path(&["metadata", "annotations", name]));
    for _ in 0..ATTEMPTS_AT_A_CONFLICT {
        let Some(map) = live::get(client).await? else {
            return Ok(None);
        };
        let document = live::document(&map);
        let (grants, ledger) = (
            AuthMap::of(Some(&document)),
            map.annotations().get(ALLOW_HOLDERS).cloned(),
        );
        let current = Pair {
            allow_removal: document.annotations.allow_removal,
            allow_until: document.annotations.allow_until,
        };
        let mut holders = Holders::read(current.clone(), ledger.as_deref());
        let fresh = claims(&map, FIELD_MANAGER, &paths);
        holders
            .claims
            .retain(|claim| fresh.iter().all(|new| new.path != claim.path));
        holders.claims.extend(fresh);

        let outcome = change(&mut holders, &grants)?;
        let claims = holders.claims.clone();
        let (pair, new_ledger) = holders.write(&grants, Timestamp::now());
        if (&pair, &new_ledger) == (&current, &ledger) {
            return Ok(Some(outcome));
        }
        let annotations = json!({ALLOW_REMOVAL: pair.allow_removal, ALLOW_UNTIL: pair.allow_until, ALLOW_HOLDERS: new_ledger});
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": map.resource_version(), "annotations": annotations}}),
        );
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        if unless_outrun(live::api(client).patch(NAME, &params, &patch).await)
            .context("cannot annotate the map")?
            .is_some()
        {
            if new_ledger.is_none() && !claims.is_empty() {
                let handed = hand_back(client, FIELD_MANAGER, &paths, &claims).await;
                handed.context("cannot give the earlier approval back to its field manager")?;
            }
            return Ok(Some(outcome));
        }
    }
    bail!("cannot annotate the map: others changed it {ATTEMPTS_AT_A_CONFLICT} times in a row")
}
