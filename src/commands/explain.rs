use anyhow::Result;
use serde::Serialize;

use crate::commands::Exit;
use crate::render::output::ReviewOutputFlag;
use crate::rules::{Family, Rule, Severity};

const FAMILIES: [(Family, &str, &str); 3] = [
    (Family::Write, "Of a write, by the webhook", "denied"),
    (
        Family::State,
        "Of a cluster, by doctor, watch and show",
        "error",
    ),
    (Family::Change, "Of a change, by plan and check", "blocked"),
];

#[derive(clap::Args)]
pub struct Explain {
    /// As a finding names it [default: list them all]
    #[arg(value_enum, hide_possible_values = true)]
    rule: Option<Rule>,
    #[command(flatten)]
    output: ReviewOutputFlag,
}

#[derive(Serialize)]
struct Entry {
    rule: Rule,
    #[serde(skip)]
    family: &'static str,
    severity: &'static str,
    meaning: &'static str,
    detail: &'static str,
    remedy: &'static str,
}

impl Explain {
    pub fn run(self) -> Result<Exit> {
        let entries: Vec<Entry> = entries()
            .filter(|entry| self.rule.is_none_or(|own| own == entry.rule))
            .collect();
        let text = || {
            if self.rule.is_some() {
                entries.iter().map(in_full).collect()
            } else {
                list(&entries)
            }
        };
        self.output.report(&entries, text, || markdown(&entries))?;
        Ok(Exit::Passed)
    }
}

fn entries() -> impl Iterator<Item = Entry> {
    FAMILIES.into_iter().flat_map(|(own, family, error)| {
        Rule::ALL
            .iter()
            .filter(move |rule| rule.family() == own)
            .map(move |&rule| {
                let severity = match rule.severity() {
                    Severity::Error => error,
                    Severity::Warning => "warning",
                    Severity::Note => "note",
                };
                let more = rule.explanation();
                Entry {
                    rule,
                    family,
                    severity,
                    meaning: rule.meaning(),
                    detail: more.detail,
                    remedy: more.remedy,
                }
            })
    })
}

fn in_full(
    Entry {
        rule,
        family,
        severity,
        meaning,
        detail,
        remedy,
    }: &Entry,
) -> String {
    format!("{rule}\n{family}. Severity: {severity}.\n\n{meaning} {detail}\n\nFix: {remedy}")
}

fn by_family(
    entries: &[Entry],
    heading: impl Fn(&str) -> String,
    line: impl Fn(&Entry) -> String,
) -> String {
    let families = entries.chunk_by(|a, b| a.family == b.family);
    let parts = families.map(|all| {
        all.first()
            .map(|own| heading(own.family))
            .into_iter()
            .chain(all.iter().map(&line))
            .collect()
    });
    parts.collect::<Vec<String>>().join("\n")
}

fn list(entries: &[Entry]) -> String {
    let line = |own: &Entry| format!("  {} ({})\n    {}\n", own.rule, own.severity, own.meaning);
    by_family(entries, |family| format!("{family}:\n"), line)
        + "\nFor the rest: aws-auth-guard explain RULE"
}

fn markdown(entries: &[Entry]) -> String {
    let heading =
        |family: &str| format!("### {family}\n\n| Rule | Severity | Meaning |\n|---|---|---|\n");
    let row = |own: &Entry| {
        format!(
            "| `{}` | {} | {} {} |\n",
            own.rule,
            own.severity,
            own.meaning,
            own.detail.replace('*', "\\*")
        )
    };
    by_family(entries, heading, row)
}
