//! `restore --aws` puts lost access entries and policies back, with the caller's own credentials.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::report::{Ending, Report, left_alone, restore_command};
use super::request::Request;
use crate::access::{BeforeAfter, IamArn};
use crate::commands::cluster::Connection;
use crate::commands::cluster::identity::require_history_of;
use crate::commands::cluster::saved::{Assessed, Saved};
use crate::history::{EarlierGrant, Ledger, SavedEntry, Source};
use crate::repair::entries::{Chosen, EntryRepair, EntryWrite, NotRepaired};
use crate::rules::{ClusterState, Comparison, Settings, Write, resolved_changes};
use crate::sources::aws::commands::EntryFields;
use crate::sources::aws::{Aws, Cause, Failure, Place, Waiting};
use crate::text::{shell_quoted, shown};
use crate::typed_text::{Text, text};

/// EKS takes a moment to see an entry that it has just made or deleted.
const EKS_PATIENCE: Duration = Duration::from_secs(10);
/// EKS calls a new role an invalid principal until IAM has caught up.
const IAM_PATIENCE: Duration = Duration::from_secs(120);

pub struct EntryPlan {
    pub report: Report,
    pub repairs: Vec<EntryRepair>,
}

/// Reads the cluster with AWS's side, which must be complete, since a repair is proved against it.
///
/// The connection must be proved to lead to this EKS cluster. This proves the same of the history.
pub async fn read_state(
    connection: &Connection,
    aws: &Aws,
    settings: Settings,
) -> Result<ClusterState> {
    require_history_of(connection, &aws.place).await?;
    let map = connection.map().await?;
    let mut state = connection.whole_state(settings, map).await;
    let stored = Saved::read(connection, &state.policy).await?.ledger;
    ensure!(
        stored.mode().is_none() || connection.watching().await?.is_some(),
        "the history does not say which cluster its access entries were read from, so none is put \
         back. Without --aws, restore still mends the map and the bindings"
    );

    // IAM is asked about those whose entries have gone too, since their roles may have gone as well.
    let mut also_named = Vec::from_iter(stored.latest_aws().named_principals());
    for loss in stored
        .state
        .open_incidents()
        .flat_map(|incident| incident.restorable())
    {
        also_named.push(IamArn::new(loss.had.name()));
    }
    state.facts = aws.inform(state.facts, also_named).await?;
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
    if ledger.mode().is_none() {
        report.note("no access entries are stored, since no watcher has run here");
    }
    let chosen = match request {
        Request::Principals(_) => Chosen::ByName,
        _ => Chosen::AmongOthers,
    };

    let mut repairs = Vec::new();
    for had in requested_grants(&ledger, request) {
        let repair = match &had {
            EarlierGrant::AccessEntry(entry) => state.protection().repair_entry(entry, chosen),
            _ => Err(NotRepaired::HadNoEntry),
        };
        match repair {
            Ok(repair) if repair.writes.is_empty() => {}
            Ok(repair) => repairs.push(repair),
            Err(reason) => report.note(why_left_alone(&had.name(), reason)),
        }
    }

    let repaired = state.protection().with_entries_repaired(&repairs);
    let states = BeforeAfter::new(state.facts.clone(), repaired);
    let write = Write::between(&states, jiff::Timestamp::now());
    let comparison = Comparison::new(&state.policy, &write);
    report.changes = resolved_changes(&comparison);
    report.note_unlisted_admins(&comparison);
    for EntryRepair { wanted, writes } in &repairs {
        let commands = writes.iter().map(|write| as_command(place, wanted, write));
        report.aws.extend(commands);
    }
    let returning = repairs.iter().map(|repair| repair.wanted.arn().key());
    report.left_alone = left_alone(&ledger, &returning.collect());
    report.end_as_dry_run();
    Ok(EntryPlan { report, repairs })
}

/// Gives what each requested principal had before its oldest loss in AWS. One that is asked for by
/// name needs no open loss, and then gets the last entry that it had.
fn requested_grants(ledger: &Ledger, request: &Request) -> Vec<EarlierGrant> {
    let incidents = match request {
        Request::Latest => ledger.latest_damage(Source::Aws),
        _ => {
            let incidents = ledger.state.open_incidents();
            Vec::from_iter(incidents.filter(|incident| incident.source == Source::Aws))
        }
    };
    let losses = incidents
        .into_iter()
        .flat_map(|incident| incident.restorable());
    let mut grants = Vec::from_iter(losses.map(|loss| loss.had.clone()));

    if let Request::Principals(arns) = request {
        let keys = Vec::from_iter(arns.iter().map(|arn| IamArn::new(arn).key()));
        grants.retain(|had| keys.contains(&had.key()));
        let earlier = keys.iter().filter_map(|key| ledger.earlier_entry(key));
        grants.extend(earlier.cloned().map(EarlierGrant::AccessEntry));
    }
    let mut seen = HashSet::new();
    grants.retain(|had| seen.insert(had.key()));
    grants
}

/// The hints are whole commands, since `rescue` prints them too and takes other flags.
fn why_left_alone(arn: &str, reason: NotRepaired) -> Text {
    let by_name = Text::command(restore_command(Source::Aws, arn));
    let accept = format!(
        "aws-auth-guard restore --aws --accept {}",
        shell_quoted(arn)
    );
    let why = match reason {
        NotRepaired::NotInIam => text![
            "IAM no longer has it.\n    If it is still needed, make it again in IAM, and then: ",
            by_name,
            "\n    If it was retired: ",
            Text::command(accept)
        ],
        NotRepaired::Recreated => text![
            "it was made again in IAM, and the new one may be someone else's. If it is not: ",
            by_name
        ],
        NotRepaired::HadNoEntry => text![
            "it got in by the map, so it has no access entry to put back. To see what it needs: ",
            Text::command("aws-auth-guard doctor")
        ],
        NotRepaired::Unsafe(why) => why.into(),
    };
    text![shown(arn), " is left alone: ", why]
}

/// An update resets any field that it leaves out, so every write names them all.
fn fields_of<'a>(wanted: &'a SavedEntry, groups: &'a [String]) -> EntryFields<'a> {
    EntryFields {
        entry_type: Some(&wanted.entry_type),
        groups,
        username: wanted.username_to_request(),
    }
}

fn as_command(place: &Place, wanted: &SavedEntry, write: &EntryWrite) -> String {
    let arn = wanted.arn();
    let groups = wanted.groups_to_request();
    let fields = fields_of(wanted, &groups);
    match write {
        EntryWrite::Delete => place.delete_entry(&arn),
        EntryWrite::Create => place.create_entry(&arn, &fields),
        EntryWrite::Update => place.update_entry(&arn, &fields),
        EntryWrite::Associate { policy, namespaces } => {
            let name = policy.rsplit('/').next().unwrap_or_default();
            place.attach_policy(&arn, name, namespaces)
        }
    }
}

impl EntryPlan {
    pub async fn write(mut self, aws: &Aws) -> Result<Report> {
        let total = self.report.aws.len();
        let mut done = 0;
        for EntryRepair { wanted, writes } in &self.repairs {
            for write in writes {
                if let Err(failure) = write_patiently(aws, wanted, write).await {
                    bail!(
                        "{failure}. {done} of {total} writes were made; it is safe to run this again"
                    );
                }
                done += 1;
            }
        }
        self.report.end(
            Ending::Restored,
            "Written. If a tool manages these entries, correct its source, or it will write the \
             loss again.",
        );
        Ok(self.report)
    }
}

/// Tries again for as long as a failure may only mean that AWS has not caught up.
async fn write_patiently(
    aws: &Aws,
    wanted: &SavedEntry,
    write: &EntryWrite,
) -> Result<(), Failure> {
    let mut for_eks = Waiting::new("EKS to catch up", EKS_PATIENCE, aws.voice);
    let mut for_iam = Waiting::new("EKS to find the principal in IAM", IAM_PATIENCE, aws.voice);
    loop {
        let Err(failure) = write_once(aws, wanted, write).await else {
            return Ok(());
        };
        let waiting = match (write, failure.cause) {
            (EntryWrite::Delete, Cause::NotFound) => return Ok(()),
            (EntryWrite::Create, _) if failure.is_invalid_principal() => &mut for_iam,
            (EntryWrite::Create, Cause::Conflict)
            | (EntryWrite::Associate { .. }, Cause::NotFound)
            | (_, Cause::Throttled) => &mut for_eks,
            _ => return Err(failure),
        };
        if waiting.is_over() {
            return Err(failure);
        }
        waiting.pause().await;
    }
}

async fn write_once(aws: &Aws, wanted: &SavedEntry, write: &EntryWrite) -> Result<(), Failure> {
    let arn = wanted.arn();
    let groups = wanted.groups_to_request();
    let fields = fields_of(wanted, &groups);
    match write {
        EntryWrite::Delete => aws.delete_entry(&arn).await,
        EntryWrite::Create => aws.create_entry(&arn, &fields).await,
        EntryWrite::Update => aws.update_entry(&arn, &fields).await,
        EntryWrite::Associate { policy, namespaces } => {
            aws.attach_policy(&arn, policy, namespaces).await
        }
    }
}
