//! `restore --aws`: puts lost access entries and policies back, with the caller's own credentials.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::planning::Request;
use super::report::{Ending, Report, left_alone};
use crate::access::{BeforeAfter, IamArn};
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::{Assessed, Saved};
use crate::history::Source;
use crate::history::{EarlierGrant, SavedEntry};
use crate::repair::entries::{EntryRepair, EntryWrite};
use crate::rules::{ClusterState, Comparison, Settings, Write, resolved_changes};
use crate::sources::aws::commands::EntryFields;
use crate::sources::aws::{Aws, Cause, Failure, Place};
use crate::text::shown;

/// EKS takes a moment to see an entry that it has just made or deleted.
const ATTEMPTS: usize = 10;

pub struct EntryPlan {
    pub report: Report,
    pub repairs: Vec<EntryRepair>,
}

/// The cluster with AWS's side, which must be whole: a repair is proved against it.
pub async fn whole_state(
    connection: &Connection,
    aws: &Aws,
    settings: Settings,
) -> Result<ClusterState> {
    let mut state = connection
        .whole_state(settings, connection.map().await?)
        .await;
    let stored = Saved::read(connection, &state.policy).await?.ledger;
    let lost = stored
        .incidents
        .iter()
        .flat_map(|own| &own.losses)
        .map(|loss| IamArn::new(loss.had.name()));
    state.facts = aws
        .inform(
            state.facts,
            lost.chain(stored.facts_at(u64::MAX).named_principals())
                .collect(),
        )
        .await?;
    ensure!(
        state.facts.are_fit_to_store(),
        "not all that decides access could be read, so no repair can be proved; see the notes above"
    );
    Ok(state)
}

pub async fn plan(
    connection: &Connection,
    place: &Place,
    state: &ClusterState,
    request: &Request,
) -> Result<EntryPlan> {
    let Assessed { ledger, state, .. } = Assessed::read(connection, state).await?;
    let mut report = Report::new(Ending::Unchanged, "");
    if ledger.last_step(Source::Aws, u64::MAX).is_none() {
        report
            .notes
            .push("no access entries are stored, since no watcher has run here".to_owned());
    }
    let named: Vec<_> = if let Request::Principals(arns) = request {
        arns.iter().map(|arn| IamArn::new(arn).key()).collect()
    } else {
        Vec::new()
    };
    let incidents = match request {
        Request::Latest => ledger.latest_damage(Source::Aws),
        _ => ledger
            .incidents
            .iter()
            .filter(|incident| !incident.is_of_the_cluster())
            .collect(),
    };
    let open = incidents
        .into_iter()
        .flat_map(|incident| &incident.losses)
        .map(|loss| loss.had.clone());
    let earlier = named
        .iter()
        .filter_map(|key| ledger.earlier_entry(key))
        .cloned()
        .map(EarlierGrant::AccessEntry);
    let (mut seen, mut repairs) = (HashSet::new(), Vec::new());
    for had in open
        .chain(earlier)
        .filter(|had| (named.is_empty() || named.contains(&had.key())) && seen.insert(had.key()))
    {
        let repair = match &had {
            EarlierGrant::AccessEntry(entry) => state.protection().entry_repair(entry, !named.is_empty()),
            _ => Err(
                "it got in by the map, so it has no access entry to put back. To see what it needs: aws-auth-guard doctor"
                    .to_owned(),
            ),
        };
        match repair {
            Ok(repair) => repairs.extend((!repair.writes.is_empty()).then_some(repair)),
            Err(why) => report
                .notes
                .push(format!("{} is left alone: {why}", shown(&had.name()))),
        }
    }
    let states = BeforeAfter::new(
        state.facts.clone(),
        state.protection().with_entries_repaired(&repairs),
    );
    report.changes = resolved_changes(&Comparison::new(
        &state.policy,
        &Write::between(&states, jiff::Timestamp::now()),
    ));
    report.aws = repairs
        .iter()
        .flat_map(|own| {
            own.writes
                .iter()
                .map(|write| command(place, &own.wanted, write))
        })
        .collect();
    report.left_alone = left_alone(
        &ledger,
        &repairs.iter().map(|own| own.wanted.arn().key()).collect(),
    );
    Ok(EntryPlan {
        report: report.ending(Ending::DryRun, "Dry run: nothing was written."),
        repairs,
    })
}

fn command(place: &Place, wanted: &SavedEntry, write: &EntryWrite) -> String {
    let (arn, (groups, username)) = (wanted.arn(), wanted.names());
    let fields = EntryFields {
        entry_type: Some(&wanted.entry_type),
        groups: &groups,
        username,
    };
    match write {
        EntryWrite::Delete => place.delete_entry(&arn),
        EntryWrite::Create => place.create_entry(&arn, &fields),
        EntryWrite::Update => place.update_entry(&arn, &fields),
        EntryWrite::Associate { policy, namespaces } => place.attach_policy(
            &arn,
            policy.rsplit('/').next().unwrap_or_default(),
            namespaces,
        ),
    }
}

impl EntryPlan {
    pub async fn write(self, aws: &Aws) -> Result<Report> {
        let writes = self
            .repairs
            .iter()
            .flat_map(|own| own.writes.iter().map(move |write| (&own.wanted, write)));
        for (done, (wanted, write)) in writes.enumerate() {
            if let Err(failure) = persist(aws, wanted, write).await {
                bail!(
                    "{failure}. {done} of {} writes were made; it is safe to run this again",
                    self.report.aws.len()
                );
            }
        }
        Ok(self.report.ending(
            Ending::Restored,
            "Written. If a tool manages these entries, correct its source, or it will write the loss again.",
        ))
    }
}

async fn persist(aws: &Aws, wanted: &SavedEntry, write: &EntryWrite) -> Result<(), Failure> {
    let (arn, (groups, username), mut attempts) = (wanted.arn(), wanted.names(), 1..ATTEMPTS);
    let fields = EntryFields {
        entry_type: Some(&wanted.entry_type),
        groups: &groups,
        username,
    };
    loop {
        let (written, passes) = match write {
            EntryWrite::Delete => {
                return aws.delete_entry(&arn).await.or_else(|failure| {
                    if failure.cause == Cause::NotFound {
                        Ok(())
                    } else {
                        Err(failure)
                    }
                });
            }
            EntryWrite::Create => (aws.create_entry(&arn, &fields).await, Cause::Conflict),
            EntryWrite::Update => (aws.update_entry(&arn, &fields).await, Cause::Throttled),
            EntryWrite::Associate { policy, namespaces } => (
                aws.attach_policy(&arn, policy, namespaces).await,
                Cause::NotFound,
            ),
        };
        match written {
            Err(failure)
                if [passes, Cause::Throttled].contains(&failure.cause)
                    && attempts.next().is_some() =>
            {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            written => return written,
        }
    }
}
