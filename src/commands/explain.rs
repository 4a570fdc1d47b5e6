//! `explain` says what a rule means, or lists the rules.

use anyhow::Result;
use serde::Serialize;

use crate::commands::Exit;
use crate::render::output::ReviewOutputFlag;
use crate::rules::{Family, Rule, Severity};
use crate::typed_text::{Text, text};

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
    heading: &'static str,
    severity: &'static str,
    meaning: &'static str,
    detail: &'static str,
    remedy: &'static str,
}

impl Explain {
    pub fn run(self) -> Result<Exit> {
        let entries: Vec<Entry> = match self.rule {
            Some(rule) => vec![Entry::of(rule)],
            None => Rule::ALL.iter().copied().map(Entry::of).collect(),
        };
        let text = || match entries.as_slice() {
            [only] => only.in_full(),
            all => list(all),
        };
        self.output.report(&entries, text, || markdown(&entries))?;
        Ok(Exit::Passed)
    }
}

impl Entry {
    fn of(rule: Rule) -> Self {
        let definition = rule.definition();
        let (heading, word_for_error) = match definition.family {
            Family::Write => ("Of a write, by the webhook", "denied"),
            Family::State => ("Of a cluster, by doctor, watch and show", "error"),
            Family::Change => ("Of a change, by plan and check", "blocked"),
        };
        Self {
            rule,
            heading,
            severity: match definition.severity {
                Severity::Error => word_for_error,
                Severity::Warning => "warning",
                Severity::Note => "note",
            },
            meaning: definition.meaning,
            detail: definition.detail,
            remedy: definition.remedy,
        }
    }

    fn in_full(&self) -> Text {
        text![
            format!("{}\n{}. ", self.rule, self.heading),
            format!("Severity: {}.\n\n", self.severity),
            format!("{} {}\n\n", self.meaning, self.detail),
            format!("Fix: {}", self.remedy),
        ]
    }
}

fn by_family(
    entries: &[Entry],
    heading: impl Fn(&str) -> String,
    line: impl Fn(&Entry) -> String,
) -> String {
    let mut text = String::new();
    let mut current = None;
    for entry in entries {
        if current != Some(entry.heading) {
            if current.is_some() {
                text.push('\n');
            }
            text += &heading(entry.heading);
            current = Some(entry.heading);
        }
        text += &line(entry);
    }
    text
}

fn list(entries: &[Entry]) -> Text {
    let line = |entry: &Entry| {
        format!(
            "  {} ({})\n    {}\n",
            entry.rule, entry.severity, entry.meaning
        )
    };
    text![
        by_family(entries, |heading| format!("{heading}:\n"), line),
        "\nFor the rest: ",
        Text::command("aws-auth-guard explain RULE"),
    ]
}

fn markdown(entries: &[Entry]) -> String {
    let heading =
        |heading: &str| format!("### {heading}\n\n| Rule | Severity | Meaning |\n|---|---|---|\n");
    let row = |entry: &Entry| {
        format!(
            "| `{}` | {} | {} |\n",
            entry.rule, entry.severity, entry.meaning
        )
    };
    by_family(entries, heading, row)
}
