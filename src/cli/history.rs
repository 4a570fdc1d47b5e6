use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::Exit;
use super::cluster_flags::{ClusterFlags, connect};
use super::output::OutputFlag;
use crate::audit::Version;
use crate::aws_auth::{AuthMap, NAME, NAMESPACE};
use crate::policy::{Change, changes};
use crate::text::{fitted, shown};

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

pub fn find(versions: &[Version], number: u64) -> Result<&Version> {
    let found = versions.iter().find(|version| version.number == number);
    found.with_context(|| format!("there is no saved version {number}; aws-auth-guard history lists them"))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step<'a> {
    version: u64,
    changed_at: Timestamp,
    outcome: &'static str,
    deleted: bool,
    field_manager: Option<&'a str>,
    /// Against the version before; for the oldest one kept, against nothing.
    changes: Vec<Change>,
}

impl History {
    pub async fn run(self) -> Result<Exit> {
        let versions = connect(&self.cluster).await?.versions().await?;
        if let Some(number) = self.version {
            let document = find(&versions, number)?
                .document()?
                .with_context(|| format!("version {number} is the map's deletion"))?;
            let metadata = serde_json::json!({"name": NAME, "namespace": NAMESPACE});
            let manifest = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": document.data});
            let yaml = serde_yaml::to_string(&manifest)?;
            // Escaping for the terminal would change a block of YAML, and changes nothing in JSON.
            let is_inert = crate::text::shown_lines(&yaml) == yaml.trim_end_matches('\n');
            self.output.report(&manifest, || {
                if is_inert { yaml } else { crate::text::inert_json(&format!("{manifest:#}")) }
            })?;
            return Ok(Exit::Passed);
        }
        let mut steps = Vec::new();
        let mut before = AuthMap::default();
        for version in &versions {
            let after = AuthMap::of(version.document()?.as_ref());
            steps.push(Step {
                version: version.number,
                changed_at: version.changed_at,
                outcome: version.outcome.name(),
                deleted: version.deleted,
                field_manager: version.field_manager.as_deref(),
                changes: changes(&before, &after).collect(),
            });
            before = after;
        }
        self.output.report(&steps, || {
            if steps.is_empty() { "No saved versions.".to_owned() } else { steps.iter().map(Step::text).collect() }
        })?;
        Ok(Exit::Passed)
    }
}

impl Step<'_> {
    fn text(&self) -> String {
        let what = if self.deleted {
            "deleted".to_owned()
        } else {
            self.field_manager.map(|name| format!("by {}", shown(name))).unwrap_or_default()
        };
        let heading = format!("Version {}  {:.0}  {}  {what}", self.version, self.changed_at, self.outcome);
        let mut lines = fitted(self.changes.iter(), MAX_LISTED_BYTES);
        if lines.is_empty() {
            lines.push("no change in access".to_owned());
        }
        format!("{}\n  {}\n", heading.trim_end(), lines.join("\n  "))
    }
}
