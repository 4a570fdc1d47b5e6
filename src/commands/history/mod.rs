pub mod rows;

use anyhow::Result;

use self::rows::{StepRow, VersionRow};
use crate::commands::Exit;
use crate::commands::flags::cluster::{ClusterFlags, connect};
use crate::history::Source;
use crate::render::output::{OutputFlag, print};
use crate::text::{fitted, inert_json, listed, shown, shown_lines};

const MAX_LISTED_BYTES: usize = 4000;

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

/// `7`, or `v000007` as kubectl lists it.
pub fn version_number(text: &str) -> Result<u64, &'static str> {
    text.strip_prefix('v')
        .unwrap_or(text)
        .parse()
        .map_err(|_| "expected a version's number, as aws-auth-guard history lists them")
}

impl History {
    pub async fn run(self) -> Result<Exit> {
        let connection = connect(&self.cluster).await?;
        if let Some(number) = self.version {
            let manifest = rows::manifest(&connection, number).await?;
            let yaml = serde_yaml::to_string(&manifest)?;
            // Escaping for the terminal would change a block of YAML, and changes nothing in JSON.
            let is_inert = shown_lines(&yaml) == yaml.trim_end_matches('\n');
            print(&if is_inert && self.output.is_text() {
                shown_lines(&yaml)
            } else {
                inert_json(&format!("{manifest:#}"))
            })?;
        } else {
            let steps = rows::steps(&connection).await?;
            self.output.report(&steps, || {
                if steps.is_empty() {
                    "No saved versions.".to_owned()
                } else {
                    steps.iter().map(text).collect()
                }
            })?;
        }
        Ok(Exit::Passed)
    }
}

fn text(step: &VersionRow) -> String {
    let writer = step
        .field_manager
        .as_deref()
        .map(|name| format!("by {}", shown(name)))
        .unwrap_or_default();
    let what = if step.deleted { "deleted" } else { &writer };
    let heading = format!(
        "Version {}  {:.0}  {}  {what}",
        step.version, step.changed_at, step.outcome
    );
    let mut lines = fitted(step.changes.iter(), MAX_LISTED_BYTES);
    if lines.is_empty() {
        lines.push("no change in access".to_owned());
    }
    lines.extend(
        step.follows_gap
            .then(|| "(with the changes of the versions before it that are not kept)".to_owned()),
    );
    lines.extend(still_open(&step.open_losses));
    let own =
        (step.version > 0).then(|| format!("{}\n  {}\n", heading.trim_end(), lines.join("\n  ")));
    own.into_iter()
        .chain(step.afterwards.iter().map(step_text))
        .collect()
}

fn still_open(arns: &[String]) -> Option<String> {
    arns.first()
        .map(|_| format!("still open: {}", listed(arns, 10)))
}

fn step_text(step: &StepRow) -> String {
    let names = |sign, all: &[String]| {
        all.first()
            .map(|_| format!("{sign} admin: {}", listed(all, 10)))
    };
    let mut lines = fitted(step.changes.iter(), MAX_LISTED_BYTES);
    lines.extend(
        [
            names('+', &step.bound),
            names('-', &step.unbound),
            still_open(&step.open_losses),
        ]
        .into_iter()
        .flatten(),
    );
    lines.extend(
        step.lookup
            .iter()
            .map(|command| format!("to see who did it: {command}")),
    );
    format!(
        "{}  {:.0}\n  {}\n",
        if step.source == Source::Aws {
            "In AWS"
        } else {
            "In RBAC"
        },
        step.seen_at,
        lines.join("\n  ")
    )
}
