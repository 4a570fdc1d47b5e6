//! Reads a cluster, and says what the next step is on the way from aws-auth to access entries.

use anyhow::{Result, bail};
use serde::Serialize;

use crate::access::{AuthMode, IamArn, NotChecked};
use crate::aws_auth::PrincipalKey;
use crate::commands::cluster::site::Site;
use crate::repair::migration::{MigrateOptions, Migration, NextStep, Row, Status, Wanted};
use crate::rules::{Protection, Rule, Settings, Severity};
use crate::typed_text::{Text, Tone, text};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cluster: String,
    pub mode: Option<&'static str>,
    /// Nobody who was seen would lose access at the switch to `API`.
    pub ready: bool,
    pub principals: Vec<Row>,
    pub next: NextStep,
    pub message: Text,
    /// The command for the next step, if one command does it.
    pub command: Option<String>,
    pub notes: Vec<Text>,
    pub not_checked: NotChecked,
}

impl Report {
    pub fn lists(&self, key: &PrincipalKey) -> bool {
        self.principals
            .iter()
            .any(|row| IamArn::new(&row.arn).key() == *key)
    }

    pub fn count(&self, status: Status) -> usize {
        self.principals
            .iter()
            .filter(|row| row.status == status)
            .count()
    }

    /// The access entries, in an order that is safe to apply.
    ///
    /// An admin has no rights between getting its entry and getting its policy. So those entries
    /// come last, once everything simpler has worked.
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

pub async fn migrate(site: &Site, settings: Settings, options: &MigrateOptions) -> Result<Report> {
    let (state, _) = site.survey(settings).await?;
    let facts = &state.facts;
    if facts.map_may_count() && !facts.map.is_whole() {
        bail!(text![
            "cannot say who would lose access without reading aws-auth; \
             if you are locked out, run ",
            Text::command("aws-auth-guard rescue"),
        ]);
    }
    let Migration { rows, next } = state.protection().migration(options);
    let place = &site.aws.place;
    Ok(Report {
        cluster: place.arn.clone(),
        mode: facts.mode().map(AuthMode::name),
        ready: matches!(next, NextStep::Switch | NextStep::Done),
        message: message(next, &rows),
        command: match next {
            NextStep::TurnOnEntries => Some(place.change_mode(AuthMode::Both)),
            NextStep::Switch => Some(place.change_mode(AuthMode::Api)),
            _ => None,
        },
        principals: rows,
        next,
        notes: problems_to_mend_first(state.protection()),
        not_checked: NotChecked::of([facts]),
    })
}

/// The switch does not cause these problems, but afterwards the map can no longer mend them.
fn problems_to_mend_first(protection: Protection) -> Vec<Text> {
    let findings = protection
        .diagnosis()
        .into_iter()
        .filter(|finding| match finding.rule {
            Rule::NodeWithoutAccess | Rule::MapDefect => finding.severity == Severity::Error,
            Rule::FargateByEntryAlone => true,
            _ => false,
        });
    findings.map(|finding| finding.full_text()).collect()
}

fn message(next: NextStep, rows: &[Row]) -> Text {
    let not_ready = |why: &str| text![Text::label(Tone::Bad, "Not ready"), ": ", why];
    let ready = |why: &str| {
        text![
            Text::label(Tone::Good, "Ready"),
            ": ",
            why,
            " Switching the map off cannot be undone."
        ]
    };
    let some_cannot_move = rows
        .iter()
        .any(|row| row.blocks_switch && row.status == Status::CannotMove);
    let has_accepted_difference = rows
        .iter()
        .any(|row| row.accepted && row.status != Status::Covered);
    match next {
        NextStep::MendMap => {
            not_ready("part of aws-auth is unreadable, so who is in it is unknown. Mend it first.")
        }
        NextStep::TurnOnEntries if some_cannot_move => not_ready(
            "access entries are off. Turning them on cannot be undone and may cost those who \
             cannot move, so read their notes first.",
        ),
        NextStep::TurnOnEntries => not_ready(
            "access entries are off. Turn them on beside the map, which cannot be undone, then \
             run this again.",
        ),
        NextStep::CreateEntries => not_ready(
            "some principals would lose access. Apply what --emit terraform, eksctl or aws-cli \
             prints, then run this again.",
        ),
        NextStep::ResolveByHand => not_ready(
            "some principals would lose access. Follow the note on each, remove it from the map, \
             or name it with --accept.",
        ),
        NextStep::AddAdmin => not_ready(
            "no access entry is seen to make an admin, so nobody would be one. Add one first.",
        ),
        NextStep::CheckWhatWasNot => text![
            Text::label(Tone::Warning, "Not known"),
            ": an entry, or that an admin gets in by one, could not be confirmed. Run this as such \
             an admin, with the rights that it names.",
        ],
        NextStep::Switch if has_accepted_difference => {
            ready("nobody would lose access but by the differences that you accepted.")
        }
        NextStep::Switch => {
            ready("everyone who gets in by aws-auth has an equivalent access entry.")
        }
        NextStep::Done => text![
            Text::label(Tone::Good, "Done"),
            ": the mode is API, so aws-auth no longer counts. No webhook sees access entries, so \
             run the watcher, which alerts when one is lost and saves them for a restore. Set \
             watch.enabled=true in the chart, as docs/watch.md describes.",
        ],
    }
}
