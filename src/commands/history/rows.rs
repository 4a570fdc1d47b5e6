//! Lists the saved versions, with who gained and lost what.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::cloudtrail;
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::{NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::{Assessed, Saved};
use crate::history::{Ledger, Moment, Outcome, Past, Source, Step, Version};
use crate::kube_api::causes;
use crate::rules::{
    Change, ClusterState, Comparison, Policy, Settings, Write, map_changes, resolved_changes,
};
use crate::typed_text::Text;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionRow {
    pub version: u64,
    pub changed_at: Timestamp,
    pub outcome: Outcome,
    pub deleted: bool,
    pub field_manager: Option<String>,
    /// The difference from the last version that is kept before it, or from an empty map.
    pub changes: Vec<Change>,
    /// Versions before it are missing, so its changes are their sum.
    pub follows_gap: bool,
    /// It came with a backup, and opens no loss here.
    pub from_another_cluster: bool,
    /// False for the live map where no guard has saved it yet.
    pub saved: bool,
    pub open_losses: Vec<String>,
    /// The changes to RBAC and in AWS that came before the next version.
    pub afterwards: Vec<StepRow>,
}

/// A change to RBAC or in AWS.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepRow {
    pub source: Source,
    pub seen_at: Timestamp,
    pub changes: Vec<Change>,
    /// The users and groups that became admins, whoever has those names.
    pub bound: Vec<String>,
    /// Those that stopped being admins.
    pub unbound: Vec<String>,
    pub open_losses: Vec<String>,
    /// The commands that find who made a change in AWS, one a line.
    pub lookup: Option<Text>,
}

pub async fn list(connection: &Connection) -> Result<Vec<VersionRow>> {
    let policy = connection.policy(Settings::default()).await;
    let state = ClusterState {
        policy: policy.into(),
        ..ClusterState::default()
    };
    let Some(Assessed {
        saved,
        ledger,
        unsaved,
        ..
    }) = Assessed::read_if_any(connection, &state).await?
    else {
        return Ok(Vec::new());
    };
    let mut steps = ledger.known_steps().peekable();
    let mut rows = Vec::new();
    // What came before every version that is kept goes under a version 0.
    let mut row = VersionRow::before_any();
    let mut map = Facts::default().with_map(None);
    for version in saved.all_versions().values() {
        let next_map = match version.document() {
            Ok(document) => map.with_map(document),
            Err(error) => {
                (connection.remark)(&format!("note: skipped: {}", causes(&error)));
                continue;
            }
        };
        while let Some(step) = steps.next_if(|step| step.after_version < version.number) {
            row.afterwards
                .extend(StepRow::of(step, &ledger, &map, &state.policy));
        }
        let mut next_row = VersionRow::of(version, &ledger, BeforeAfter::new(&map, &next_map));
        next_row.follows_gap = row.version > 0 && row.version + 1 != version.number;
        if unsaved
            .as_ref()
            .is_some_and(|unsaved| unsaved.number == version.number)
        {
            next_row.saved = false;
            next_row.outcome = Outcome::Pending;
        }
        rows.push(std::mem::replace(&mut row, next_row));
        map = next_map;
    }
    row.afterwards
        .extend(steps.filter_map(|step| StepRow::of(step, &ledger, &map, &state.policy)));
    rows.push(row);

    rows.retain(|row| row.version > 0 || !row.afterwards.is_empty());
    if let Some(first) = rows.first_mut().filter(|row| row.version == 0)
        && let Some(step) = first.afterwards.first()
    {
        first.changed_at = step.seen_at;
    }
    Ok(rows)
}

/// The names of those whose loss by one version or one step is still open.
fn open_losses(ledger: &Ledger, source: Source, number: u64) -> Vec<String> {
    let incidents = ledger.state.open_incidents().filter(|incident| {
        let number_of_change = if source == Source::Map {
            incident.after.version
        } else {
            incident.after.step
        };
        incident.source == source && number_of_change == number
    });
    incidents
        .flat_map(|incident| incident.open())
        .map(|loss| loss.had.name())
        .collect()
}

impl VersionRow {
    fn of(version: &Version, ledger: &Ledger, maps: BeforeAfter<&Facts>) -> Self {
        Self {
            version: version.number,
            changed_at: version.changed_at,
            outcome: version.outcome,
            deleted: version.deleted,
            field_manager: version.field_manager.clone(),
            changes: map_changes(maps.before.mapped(), maps.after.mapped()).collect(),
            from_another_cluster: !version.belongs_to(ledger),
            open_losses: open_losses(ledger, Source::Map, version.number),
            ..Self::before_any()
        }
    }

    fn before_any() -> Self {
        Self {
            version: 0,
            changed_at: Timestamp::UNIX_EPOCH,
            outcome: Outcome::Harmless,
            deleted: true,
            field_manager: None,
            changes: Vec::new(),
            follows_gap: false,
            from_another_cluster: false,
            saved: true,
            open_losses: Vec::new(),
            afterwards: Vec::new(),
        }
    }
}

impl StepRow {
    /// Gives `None` for a step that changed nobody's access. `map` holds the map of that time.
    fn of(step: &Step, ledger: &Ledger, map: &Facts, policy: &Policy) -> Option<Self> {
        let states = BeforeAfter::new(step.number - 1, step.number).map(|number| Facts {
            map: map.map.clone(),
            ..ledger.facts_at(number)
        });
        let lookup = match (step.source, step.since) {
            (Source::Aws, Some(since)) => Some(cloudtrail::lookups(
                since,
                step.at,
                ledger.eks_cluster.as_deref(),
            )),
            _ => None,
        };
        let row = Self {
            source: step.source,
            seen_at: step.at,
            changes: resolved_changes(&Comparison::new(policy, &Write::between(&states, step.at))),
            bound: admins_only_in(&states.after, &states.before),
            unbound: admins_only_in(&states.before, &states.after),
            open_losses: open_losses(ledger, step.source, step.number),
            lookup,
        };
        let is_empty = row.changes.is_empty() && row.bound.is_empty() && row.unbound.is_empty();
        if is_empty { None } else { Some(row) }
    }
}

fn admins_only_in(facts: &Facts, other: &Facts) -> Vec<String> {
    let (Some(rbac), Some(other)) = (facts.rbac.seen(), other.rbac.seen()) else {
        return Vec::new();
    };
    let subjects = rbac.admins_beyond(other);
    subjects
        .iter()
        .map(|subject| format!("{subject} by ClusterRoleBinding {}", subject.binding))
        .collect()
}

/// The cluster as it was, under today's settings.
pub async fn past(
    connection: &Connection,
    settings: Settings,
    moment: Moment,
) -> Result<(Policy, Past)> {
    let policy = connection.policy(settings).await;
    let saved = Saved::read(connection, &policy).await?;
    let past = saved.ledger.past(moment, &saved.all_versions())?;
    Ok((policy, past))
}

pub async fn manifest(connection: &Connection, number: u64) -> Result<Value> {
    let saved = Saved::read(connection, &Policy::default()).await?;
    let version = saved.get(number)?;
    let map = version
        .document()?
        .with_context(|| format!("version {number} is the map's deletion"))?;
    let metadata = json!({"name": NAME, "namespace": NAMESPACE});
    Ok(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": map.data}))
}
