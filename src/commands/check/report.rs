//! The report on a manifest. It leads with the webhook's answer to the write, as kubectl would show
//! it, and then gives the findings about what no webhook sees.

use serde::Serialize;

use super::manifests::Form;
use crate::access::NotChecked;
use crate::aws_auth::{Key, NAME};
use crate::commands::gate::Report;
use crate::render::findings::{findings_text, learn_more};
use crate::render::markdown::Markdown;
use crate::render::views::of_a_change;
use crate::rules::gate::{Conclusion, JudgedWrite, about_refused_losses};
use crate::rules::{
    Change, Decision, Finding, HOW_TO_APPROVE_IN_GIT, Outcome, Policy, Rule, Severity, Verdict,
};
use crate::text::{fitted, listed};
use crate::typed_text::{Text, Tone, text};

const MAX_AWS_ADVICE_BYTES: usize = 6000;

/// What `check --output json` prints for manifests. Templates get the report of `plan`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Json<'a> {
    /// Whether the webhook would allow the write, whatever the gate makes of it.
    allowed: bool,
    passed: bool,
    verdict: Verdict,
    /// The webhook's findings.
    findings: Vec<&'a Finding>,
    #[serde(serialize_with = "of_a_change")]
    access_findings: &'a [Finding],
    warnings: Vec<String>,
    notes: Vec<&'a String>,
    changes: &'a [Change],
    message: Option<String>,
    command: Option<&'a String>,
    not_checked: &'a NotChecked,
}

/// The gravest of the webhook's verdicts.
fn verdict_of(writes: &[JudgedWrite]) -> Verdict {
    let gravest_first = [
        Verdict::Denied,
        Verdict::Warned,
        Verdict::Overridden,
        Verdict::Excused,
    ];
    gravest_first
        .into_iter()
        .find(|verdict| {
            writes
                .iter()
                .any(|write| write.decision.verdict == *verdict)
        })
        .unwrap_or(Verdict::Allowed)
}

pub struct ManifestReport {
    /// Its findings leave out those that only repeat the webhook's answer.
    report: Report,
    /// The webhook's denial, with the advice that only the command line can give.
    denial: Option<Text>,
    /// Whether that denial is what stops the change. It does not once it is ignored.
    is_denied: bool,
}

impl ManifestReport {
    pub fn new(mut report: Report, policy: &Policy, form: &Form) -> Self {
        let answers = [Rule::WriteDenied, Rule::WriteAllowed, Rule::LossApproved];
        let repeats_the_answer = |finding: &Finding| {
            answers.contains(&finding.rule) && finding.outcome == Outcome::Stands
        };
        let refusal = report
            .findings
            .iter()
            .find(|finding| finding.rule == Rule::WriteDenied && repeats_the_answer(finding));
        let is_denied = refusal.is_some();
        let remarks = refusal.iter().flat_map(|finding| &finding.remarks);
        let mut lines: Vec<Text> = remarks.map(Text::from).collect();
        report
            .findings
            .retain(|finding| !repeats_the_answer(finding));

        let denial = report.writes.first().and_then(|write| {
            let denial = write.decision.denial.as_ref()?;
            lines.extend(advice(write, policy, form, &report.not_checked));
            Some(denial.message_with(&lines))
        });
        Self {
            report,
            denial,
            is_denied,
        }
    }

    pub fn passed(&self) -> bool {
        self.report.passed
    }

    pub fn json(&self) -> Json<'_> {
        let report = &self.report;
        let verdict = verdict_of(&report.writes);
        // A script looks here for whatever fails `--strict`, so the access findings count too.
        let mut warnings = self.warnings();
        for finding in &report.findings {
            if finding.severity == Severity::Warning && finding.outcome == Outcome::Stands {
                warnings.push(finding.statement());
            }
        }
        let decisions = || self.decisions();
        let denial = decisions().find_map(|decision| decision.denial.as_ref());
        Json {
            allowed: verdict != Verdict::Denied,
            passed: report.passed,
            verdict,
            findings: decisions()
                .flat_map(|decision| &decision.violations)
                .collect(),
            access_findings: &report.findings,
            warnings,
            notes: self.notes(),
            changes: &report.changes,
            message: self.denial.as_ref().map(Text::to_string),
            command: denial.and_then(|denial| denial.command.as_ref()),
            not_checked: &report.not_checked,
        }
    }

    fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.report.writes.iter().map(|write| &write.decision)
    }

    /// The warnings that kubectl would print.
    fn warnings(&self) -> Vec<String> {
        let decisions = self.decisions();
        decisions
            .flat_map(|decision| decision.warnings.clone())
            .collect()
    }

    fn notes(&self) -> Vec<&String> {
        let approved = self.decisions().flat_map(|decision| &decision.notes);
        approved.chain(&self.report.notes).collect()
    }

    fn blocking_denial(&self) -> Option<&Text> {
        if self.is_denied {
            self.denial.as_ref()
        } else {
            None
        }
    }

    pub fn text(&self) -> Text {
        let report = &self.report;
        let mut findings = findings_text(&report.findings, "blocked");
        if !findings.is_empty() {
            findings = text!["\n", findings.trimmed(), "\n"];
        }
        if let Some(denial) = self.blocking_denial() {
            let denied = Text::label(Tone::Bad, "denied");
            return text![denied, ": ", denial, "\n", findings];
        }

        let heading = match verdict_of(&report.writes) {
            _ if report.conclusion == Conclusion::Blocked => Text::label(Tone::Bad, "blocked"),
            Verdict::Allowed => Text::label(Tone::Good, "allowed"),
            Verdict::Denied => Text::label(Tone::Warning, "ignored"),
            verdict => Text::label(Tone::Warning, verdict.name()),
        };
        let mut closing = Vec::from_iter(report.not_checked.text());
        if !report.passed {
            closing.push(report.verdict());
        }
        text![
            heading,
            "\n",
            report.access_section(),
            findings,
            Text::section(Text::label(Tone::Warning, "Warnings"), self.warnings()),
            Text::section("Notes", self.notes()),
            "\n",
            Text::join(closing, "\n"),
        ]
    }

    pub fn markdown(&self, settings_file: Option<&str>) -> String {
        let report = &self.report;
        let verdict = if self.is_denied {
            "Denied: the webhook would refuse this change.".into()
        } else {
            report.verdict()
        };
        Markdown::new("aws-auth-guard check", &verdict)
            .block("Settings", "text", settings_file)
            .block("Access", "diff", &report.changes)
            .block("Denied", "text", self.blocking_denial())
            .findings(&report.findings)
            .block("Warnings", "text", self.warnings())
            .block("Notes", "text", self.notes())
            .finish(report.not_checked.sentence())
    }
}

fn advice(
    write: &JudgedWrite,
    policy: &Policy,
    form: &Form,
    not_checked: &NotChecked,
) -> Vec<Text> {
    let from_aws = about_refused_losses(policy, write);
    let mut sentences = fitted(from_aws.iter(), MAX_AWS_ADVICE_BYTES);
    if !form.is_patch {
        sentences.extend(hint_at_patch(write, form));
    }
    if write.decision.is_approvable() {
        sentences.push(HOW_TO_APPROVE_IN_GIT.to_owned());
    }
    let mut advice: Vec<Text> = sentences.into_iter().map(Text::from).collect();
    if let Some(first) = write.decision.standing().next() {
        advice.push(learn_more(first.rule));
    }
    advice.extend(not_checked.text());
    advice
}

/// A partial file that was meant as a patch looks like the removal of all that it leaves out.
fn hint_at_patch(write: &JudgedWrite, form: &Form) -> Option<String> {
    let Some(new_map) = write.states.after.document() else {
        let objects = form.instead_of_the_map.as_ref()?;
        return Some(format!(
            "NEW holds no {NAME}, only {objects}. If it only adds to what is there, pass --patch."
        ));
    };
    let old_map = write.states.before.mapped();
    let held_a_loser = |key: Key| {
        let mut losers = write.decision.standing().filter_map(Finding::principal_key);
        losers.any(|loser| old_map.get(&loser).is_some_and(|entry| entry.key == key))
    };
    let left_out: Vec<&str> = Key::ALL
        .into_iter()
        .filter(|key| new_map.text(*key).is_none() && held_a_loser(*key))
        .map(Key::name)
        .collect();
    if left_out.is_empty() {
        return None;
    }
    Some(format!(
        "NEW has no {}. If it is a merge patch, which leaves other keys as they are, pass --patch.",
        listed(left_out, 3)
    ))
}
