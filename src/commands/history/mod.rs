//! `history`: lists the saved versions of aws-auth, or prints one of them.

pub mod cloudtrail;
pub mod rows;

use anyhow::Result;
use serde_json::Value;

use self::rows::{StepRow, VersionRow};
use crate::commands::Exit;
use crate::commands::flags::cluster::{ClusterFlags, connect};
use crate::history::Source;
use crate::render::output::{OutputFlag, print};
use crate::rules::Change;
use crate::text::{fitted, inert_json, listed, shown, shown_lines};
use crate::typed_text::{Text, Tone, text};

const MAX_LISTED_BYTES: usize = 4000;
const MOST_NAMED: usize = 10;

#[derive(clap::Args)]
pub struct History {
    /// Print this version as a manifest
    #[arg(value_parser = version_number)]
    version: Option<u64>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

/// Takes `7`, or `v000007` as kubectl lists it.
pub fn version_number(text: &str) -> Result<u64, &'static str> {
    let digits = text.strip_prefix('v').unwrap_or(text);
    digits
        .parse()
        .map_err(|_| "expected a version's number, as aws-auth-guard history lists them")
}

impl History {
    pub async fn run(self) -> Result<Exit> {
        let connection = connect(&self.cluster).await?;
        if let Some(number) = self.version {
            print(&self.manifest_text(&rows::manifest(&connection, number).await?)?)?;
        } else {
            let versions = rows::list(&connection).await?;
            self.output.report(&versions, || list_text(&versions))?;
        }
        Ok(Exit::Passed)
    }

    /// Escaping a control character for the terminal would change a block of YAML. In JSON it changes nothing.
    fn manifest_text(&self, manifest: &Value) -> Result<String> {
        let yaml = serde_yaml::to_string(manifest)?;
        let escaped = shown_lines(&yaml);
        let needs_no_escape = escaped == yaml.trim_end_matches('\n');
        Ok(if needs_no_escape && self.output.is_text() {
            escaped
        } else {
            inert_json(&format!("{manifest:#}"))
        })
    }
}

fn list_text(versions: &[VersionRow]) -> Text {
    if versions.is_empty() {
        return "No saved versions.".into();
    }
    let mut text = Text::default();
    for version in versions {
        if version.version > 0 {
            text += version_text(version);
        }
        for step in &version.afterwards {
            text += step_text(step);
        }
    }
    text
}

fn version_text(row: &VersionRow) -> Text {
    let mut heading = format!(
        "Version {}  {:.0}  {}",
        row.version,
        row.changed_at,
        row.outcome.name()
    );
    if row.deleted {
        heading += "  deleted";
    } else if let Some(name) = &row.field_manager {
        heading += &format!("  by {}", shown(name));
    }
    let mut lines = change_lines(&row.changes);
    if lines.is_empty() {
        lines.push("no change in access".into());
    }
    if row.follows_gap {
        lines.push("(with the changes of the versions before it that are not kept)".into());
    }
    if row.from_another_cluster {
        lines.push("(saved in another cluster)".into());
    }
    if !row.saved {
        lines.push("(the live map, which the guard has not saved yet)".into());
    }
    lines.extend(still_open(&row.open_losses));
    paragraph(heading, lines)
}

fn step_text(row: &StepRow) -> Text {
    let place = if row.source == Source::Aws {
        "In AWS"
    } else {
        "In RBAC"
    };
    let mut lines = change_lines(&row.changes);
    for (sign, subjects) in [('+', &row.bound), ('-', &row.unbound)] {
        if !subjects.is_empty() {
            lines.push(format!("{sign} admin: {}", listed(subjects, MOST_NAMED)).into());
        }
    }
    lines.extend(still_open(&row.open_losses));
    if let Some(commands) = &row.lookup {
        lines.push("to see who did it, in EKS and in IAM:".into());
        lines.extend(commands.typed_lines());
    }
    paragraph(format!("{place}  {:.0}", row.seen_at), lines)
}

fn change_lines(changes: &[Change]) -> Vec<Text> {
    fitted(changes.iter(), MAX_LISTED_BYTES)
        .into_iter()
        .map(Text::from)
        .collect()
}

fn still_open(arns: &[String]) -> Option<Text> {
    if arns.is_empty() {
        None
    } else {
        Some(text![
            Text::label(Tone::Bad, "still open"),
            ": ",
            listed(arns, MOST_NAMED)
        ])
    }
}

fn paragraph(heading: String, lines: Vec<Text>) -> Text {
    text![heading, "\n  ", Text::join(lines, "\n  "), "\n"]
}
