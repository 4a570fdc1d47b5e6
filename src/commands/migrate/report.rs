//! How far a cluster is on its way from aws-auth to access entries. It writes nothing.

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::access::{AuthMode, IamArn, NotChecked};
use crate::aws_auth::PrincipalKey;
use crate::commands::cluster::site::Site;
use crate::repair::migration::{MigrateOptions, Migration, NextStep, Row, Status, Wanted};
use crate::rules::{Rule, Settings, Severity};
use crate::sources::aws::Place;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cluster: String,
    pub mode: Option<&'static str>,
    /// Nobody who was seen would lose access at the switch to `API`.
    pub ready: bool,
    pub principals: Vec<Row>,
    pub next: NextStep,
    pub message: String,
    pub command: Option<String>,
    pub notes: Vec<String>,
    pub not_checked: NotChecked,
}

pub async fn migrate(site: &Site, settings: Settings, wishes: &MigrateOptions) -> Result<Report> {
    let (state, _) = site.survey(settings).await?;
    let (access, facts) = (state.protection(), &state.facts);
    ensure!(
        facts.map.is_whole() || !facts.map_may_count(),
        "cannot say who would lose access without reading aws-auth; if you are locked out, run aws-auth-guard rescue"
    );
    let Migration { rows, next } = access.migration(wishes);
    // The switch does not cause these, but it ends the chance to mend them in the map.
    let stranded = access.diagnosis().into_iter().filter(|finding| {
        let is_error = finding.severity == Severity::Error;
        (is_error && matches!(finding.rule, Rule::NodeWithoutAccess | Rule::MapDefect))
            || finding.rule == Rule::FargateByEntryAlone
    });
    let (mut message, command) = advice(next, &site.aws.place);
    if next == NextStep::TurnOnEntries
        && rows
            .iter()
            .any(|row| row.blocks_switch && row.status == Status::CannotMove)
    {
        message = "Not ready: access entries are off. Turning them on cannot be undone and may cost those who cannot move, so \
                   read their notes first.";
    } else if next == NextStep::Switch
        && rows
            .iter()
            .any(|row| row.accepted && row.status != Status::Covered)
    {
        message = "Ready: nobody would lose access but by the differences that you accepted. Switching the map off cannot be undone.";
    }
    Ok(Report {
        cluster: site.aws.place.arn.clone(),
        mode: facts.mode().map(AuthMode::name),
        ready: matches!(next, NextStep::Switch | NextStep::Done),
        principals: rows,
        next,
        message: message.to_owned(),
        command,
        notes: stranded.map(|finding| finding.in_words()).collect(),
        not_checked: NotChecked::of([facts]),
    })
}

fn advice(next: NextStep, place: &Place) -> (&'static str, Option<String>) {
    match next {
        NextStep::MendMap => (
            "Not ready: part of aws-auth is unreadable, so who is in it is unknown. Mend it first.",
            None,
        ),
        NextStep::TurnOnEntries => (
            "Not ready: access entries are off. Turn them on beside the map, which cannot be undone, then run this again.",
            Some(place.change_mode(AuthMode::Both)),
        ),
        NextStep::CreateEntries => (
            "Not ready: some principals would lose access. Apply what --emit terraform, eksctl or aws-cli prints, then run this again.",
            None,
        ),
        NextStep::ResolveByHand => (
            "Not ready: some principals would lose access. Follow the note on each, remove it from the map, or name it with --accept.",
            None,
        ),
        NextStep::CheckWhatWasNot => (
            "Not known: an entry, or that an admin gets in by one, could not be confirmed. Run this as such an admin, with the rights that it names.",
            None,
        ),
        NextStep::AddAdmin => (
            "Not ready: no access entry is seen to make an admin, so nobody would be one. Add one first.",
            None,
        ),
        NextStep::Switch => (
            "Ready: everyone who gets in by aws-auth has an equivalent access entry. Switching the map off cannot be undone.",
            Some(place.change_mode(AuthMode::Api)),
        ),
        NextStep::Done => (
            "Done: the mode is API, so aws-auth no longer counts. Retire the guard.",
            None,
        ),
    }
}

impl Report {
    /// Those that name nobody in the map.
    pub fn strangers<'a>(&'a self, wishes: &'a MigrateOptions) -> impl Iterator<Item = &'a str> {
        let is_listed = |key: &PrincipalKey| {
            self.principals
                .iter()
                .any(|row| IamArn::new(&row.arn).key() == *key)
        };
        wishes
            .accepted
            .iter()
            .chain(&wishes.raised)
            .filter(move |key| !is_listed(key))
            .map(PrincipalKey::as_str)
    }

    pub fn count(&self, status: Status) -> usize {
        self.principals
            .iter()
            .filter(|row| row.status == status)
            .count()
    }

    /// In an order that is safe to apply. An admin has no rights between its entry and its policy,
    /// so those come last, once everything simpler has worked.
    pub fn entries(&self) -> Vec<(&Row, &Wanted)> {
        let mut entries: Vec<_> = self
            .principals
            .iter()
            .filter_map(|row| Some((row, row.entry.as_ref()?)))
            .collect();
        entries.sort_by_key(|(_, entry)| (entry.needs_policy(), entry.changes_anything()));
        entries
    }
}
