//! The saved versions, with who gained and lost what.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::{NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::Saved;
use crate::commands::cluster::watched::cloudtrail_lookup;
use crate::history::{Incident, Ledger, Moment, Outcome, Past, Source, Step};
use crate::kube_api::causes;
use crate::rules::{Change, Comparison, Policy, Settings, Write, map_changes, resolved_changes};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionRow {
    pub version: u64,
    pub changed_at: Timestamp,
    pub outcome: &'static str,
    pub deleted: bool,
    pub field_manager: Option<String>,
    /// Against the last one kept before it; for the oldest, against nothing.
    pub changes: Vec<Change>,
    /// Versions before it are missing, so its changes are their sum.
    pub follows_gap: bool,
    pub open_losses: Vec<String>,
    /// Until the next version.
    pub afterwards: Vec<StepRow>,
}

/// A change to RBAC or in AWS.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepRow {
    pub source: Source,
    pub seen_at: Timestamp,
    pub changes: Vec<Change>,
    /// Users and groups that became admins, or stopped being so, whoever has those names.
    pub bound: Vec<String>,
    pub unbound: Vec<String>,
    pub open_losses: Vec<String>,
    /// The command that finds who made it, where that is not in the audit.
    pub lookup: Option<String>,
}

pub async fn steps(connection: &Connection) -> Result<Vec<VersionRow>> {
    let policy = connection.policy(Settings::default()).await;
    let saved = Saved::read(connection, &policy).await?;
    let (ledger, _) = saved.assessed(&policy).await?;
    let open = |is_own: &dyn Fn(&Incident) -> bool| -> Vec<String> {
        ledger
            .incidents
            .iter()
            .filter(|own| is_own(own))
            .flat_map(Incident::open)
            .map(|loss| loss.had.name())
            .collect()
    };
    let mut steps = ledger.known_steps().peekable();
    let mut rows_up_to = |number: u64, map: &Facts| -> Vec<StepRow> {
        let due = std::iter::from_fn(|| steps.next_if(|step| step.after_version < number));
        let rows = due.map(|step| {
            StepRow::of(
                step,
                &ledger,
                map,
                &policy,
                open(&|own| own.source == step.source && own.after.step == step.number),
            )
        });
        rows.filter(|row| {
            !(row.changes.is_empty() && row.bound.is_empty() && row.unbound.is_empty())
        })
        .collect()
    };
    let (mut rows, mut before) = (
        vec![VersionRow::before_any()],
        Facts::default().with_map(None),
    );
    for version in saved.versions.values() {
        let after = match version.document() {
            Ok(document) => before.with_map(document),
            Err(error) => {
                (connection.remark)(&format!("note: skipped: {}", causes(&error)));
                continue;
            }
        };
        rows.last_mut()
            .into_iter()
            .for_each(|last| last.afterwards = rows_up_to(version.number, &before));
        rows.push(VersionRow {
            version: version.number,
            changed_at: version.changed_at,
            outcome: version.outcome.name(),
            deleted: version.deleted,
            changes: map_changes(before.mapped(), after.mapped()).collect(),
            follows_gap: rows
                .last()
                .is_some_and(|last| last.version > 0 && last.version + 1 != version.number),
            field_manager: version.field_manager.clone(),
            open_losses: open(&|own| {
                own.source == Source::Map && own.after.version == version.number
            }),
            afterwards: Vec::new(),
        });
        before = after;
    }
    rows.last_mut()
        .into_iter()
        .for_each(|last| last.afterwards = rows_up_to(u64::MAX, &before));
    rows.retain(|row| row.version > 0 || !row.afterwards.is_empty());
    rows.iter_mut()
        .filter(|row| row.version == 0)
        .for_each(|row| {
            row.changed_at = row
                .afterwards
                .first()
                .map_or(row.changed_at, |own| own.seen_at)
        });
    Ok(rows)
}

impl VersionRow {
    /// Holds the steps that come before every version that is kept, as where there is no map.
    fn before_any() -> Self {
        Self {
            version: 0,
            changed_at: Timestamp::UNIX_EPOCH,
            outcome: Outcome::Harmless.name(),
            deleted: true,
            field_manager: None,
            changes: Vec::new(),
            follows_gap: false,
            open_losses: Vec::new(),
            afterwards: Vec::new(),
        }
    }
}

impl StepRow {
    fn of(
        step: &Step,
        ledger: &Ledger,
        map: &Facts,
        policy: &Policy,
        open_losses: Vec<String>,
    ) -> Self {
        let states = BeforeAfter::new(step.number - 1, step.number).map(|number| Facts {
            map: map.map.clone(),
            ..ledger.facts_at(number)
        });
        let beyond = |own: &Facts, other: &Facts| -> Vec<String> {
            let all = own
                .rbac
                .seen()
                .zip(other.rbac.seen())
                .into_iter()
                .flat_map(|(own, other)| own.admins_beyond(other));
            all.map(|own| format!("{own} by ClusterRoleBinding {}", own.binding))
                .collect()
        };
        let BeforeAfter { before, after } = &states;
        Self {
            source: step.source,
            seen_at: step.at,
            changes: resolved_changes(&Comparison::new(policy, &Write::between(&states, step.at))),
            bound: beyond(after, before),
            unbound: beyond(before, after),
            open_losses,
            lookup: step.since.map(|since| cloudtrail_lookup(since, step.at)),
        }
    }
}

/// The cluster as it was, under today's settings.
pub async fn past(
    connection: &Connection,
    settings: Settings,
    moment: Moment,
) -> Result<(Policy, Past)> {
    let policy = connection.policy(settings).await;
    let saved = Saved::read(connection, &policy).await?;
    Ok((policy, saved.ledger.past(moment, &saved.versions)?))
}

pub async fn manifest(connection: &Connection, number: u64) -> Result<Value> {
    let document = Saved::read(connection, &Policy::default())
        .await?
        .get(number)?
        .document()?;
    let data = document
        .with_context(|| format!("version {number} is the map's deletion"))?
        .data;
    Ok(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME, "namespace": NAMESPACE}, "data": data}),
    )
}
