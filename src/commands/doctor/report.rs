//! The report of `doctor` and of one pass of `watch`: who gets in, what is wrong, and one verdict.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use crate::access::{AuthMode, NotChecked};
use crate::commands::cluster::open_losses::OpenLosses;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::Summary;
use crate::commands::restore::report::open_losses_text;
use crate::render::access_sheet;
use crate::render::findings::{findings_text, table_of_ways};
use crate::render::views::{WayIn, of_a_state, ways_in};
use crate::rules::{ClusterState, Finding, Severity};
use crate::sources::aws::Place;
use crate::typed_text::{Text, Tone, text};

pub const FLEET_COLUMNS: [&str; 4] = ["PASSED", "MODE", "ERRORS", "WARNINGS"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cluster: String,
    mode: Option<&'static str>,
    passed: bool,
    pub principals: Vec<WayIn>,
    /// The accounts in `mapAccounts`, whose principals get in with no groups.
    accounts: BTreeSet<String>,
    #[serde(serialize_with = "of_a_state")]
    pub findings: Vec<Finding>,
    pub open_losses: OpenLosses,
    /// Too little was seen to pass or to fail.
    inconclusive: bool,
    pub not_checked: NotChecked,
    #[serde(skip)]
    verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    PassedWithWarnings,
    LossIsOpen,
    AccessIsBroken,
    AdminIsNotAllowed,
    FailedByStrict,
    /// The map was not seen, and without it an admin or a node role has no way in.
    MapNotSeen,
    /// A pass of `watch` found nothing wrong, and could not do its job.
    NothingStored,
}

impl Verdict {
    fn passes(self) -> bool {
        matches!(self, Self::Passed | Self::PassedWithWarnings)
    }
}

impl Report {
    pub fn new(
        place: &Place,
        state: &ClusterState,
        mut findings: Vec<Finding>,
        open_losses: OpenLosses,
        is_strict: bool,
    ) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        let has = |severity| findings.iter().any(|finding| finding.severity == severity);
        let breaks_access =
            |finding: &Finding| finding.severity == Severity::Error && !finding.is_grant();
        let has_warnings = has(Severity::Warning) || open_losses.why_not_read().is_some();
        let verdict = if !open_losses.known().is_empty() {
            Verdict::LossIsOpen
        } else if state.protection().is_inconclusive() {
            Verdict::MapNotSeen
        } else if findings.iter().any(breaks_access) {
            Verdict::AccessIsBroken
        } else if has(Severity::Error) {
            Verdict::AdminIsNotAllowed
        } else if has_warnings && is_strict {
            Verdict::FailedByStrict
        } else if has_warnings {
            Verdict::PassedWithWarnings
        } else {
            Verdict::Passed
        };

        let facts = &state.facts;
        let accounts = if facts.map_may_count() {
            facts.mapped().accounts.clone()
        } else {
            BTreeSet::new()
        };
        Self {
            cluster: place.arn.clone(),
            mode: facts.mode().map(AuthMode::name),
            passed: verdict.passes(),
            principals: ways_in(state.protection()),
            accounts,
            findings,
            open_losses,
            inconclusive: verdict == Verdict::MapNotSeen,
            not_checked: NotChecked::of([facts]),
            verdict,
        }
    }

    /// A watcher that stores nothing would miss the next loss, so such a pass never passes.
    pub fn with_nothing_stored(self) -> Self {
        if !self.passed {
            return self;
        }
        Self {
            passed: false,
            inconclusive: true,
            verdict: Verdict::NothingStored,
            ..self
        }
    }

    pub fn findings_of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        let findings = self.findings.iter();
        findings.filter(move |finding| finding.severity == severity)
    }

    pub fn summary(&self, rules: &RuleFlags) -> Result<Summary> {
        let passed = if self.passed {
            "yes"
        } else if self.inconclusive {
            "NOT KNOWN"
        } else {
            "NO"
        };
        let cells = vec![
            passed.to_owned(),
            self.mode.unwrap_or("unknown").to_owned(),
            self.findings_of(Severity::Error).count().to_string(),
            self.findings_of(Severity::Warning).count().to_string(),
        ];
        let mut advice = Vec::from_iter(self.open_losses.advice());
        for finding in &self.findings {
            if finding.severity != Severity::Note {
                advice.push(Text::join(finding.full_text().typed_lines(), " "));
            }
        }
        advice.extend(self.what_was_not_checked());
        let rows = access_sheet::rows(&self.principals, &self.findings, &self.not_checked);
        let mut summary = Summary::of(&rules.in_json(self), self.passed)?
            .with_text(rules.in_text(self.text()))
            .with_cells(cells)
            .with_advice(advice)
            .with_rows(rows);
        summary.is_inconclusive = self.inconclusive;
        Ok(summary)
    }

    fn text(&self) -> Text {
        let mode = self.mode.unwrap_or("unknown");
        let mut closing = self.what_was_not_checked();
        closing.push(self.verdict_in_words());
        text![
            format!("{}, authentication mode {mode}\n\n", self.cluster),
            table_of_ways(&self.principals),
            Text::section(
                "Accounts, whose principals get in with no groups",
                &self.accounts
            ),
            open_losses_text("Open losses", self.open_losses.known()),
            "\n",
            findings_text(&self.findings, "error"),
            Text::join(closing, "\n")
        ]
    }

    fn what_was_not_checked(&self) -> Vec<Text> {
        let mut sentences = Vec::from_iter(self.not_checked.text());
        if let Some(why) = self.open_losses.why_not_read() {
            sentences.push(text![
                Text::label(Tone::Warning, "Not checked"),
                format!(": whether a loss is open: {why}")
            ]);
        }
        sentences
    }

    fn verdict_in_words(&self) -> Text {
        let failed = Text::label(Tone::Bad, "Failed");
        let not_known = Text::label(Tone::Warning, "Not known");
        match self.verdict {
            Verdict::Passed => {
                Text::label(Tone::Good, "Passed") + ": no node or admin was seen to lack a way in."
            }
            Verdict::PassedWithWarnings => Text::label(Tone::Warning, "Passed with warnings") + ".",
            Verdict::LossIsOpen => failed + ": " + self.open_losses.advice().unwrap_or_default(),
            Verdict::AccessIsBroken => failed + ": a node or an admin has no working way in.",
            Verdict::AdminIsNotAllowed => {
                failed + ": an admin is not on the list of allowed admins."
            }
            Verdict::FailedByStrict => failed + ": --strict allows no warnings.",
            Verdict::MapNotSeen => text![
                not_known,
                ": the cluster did not show aws-auth, and without it an admin or a node role has \
                 no way in. If you are locked out, run: ",
                Text::command("aws-auth-guard rescue")
            ],
            Verdict::NothingStored => text![
                not_known,
                ": nothing was stored, so a loss would go unseen. The notes say what could not be \
                 read."
            ],
        }
    }
}
