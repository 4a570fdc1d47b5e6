//! Reads the output of `terraform show -json`. For anything else, it says what to run.

use std::collections::HashSet;
use std::io::{BufReader, Read};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::error::Category;

use super::configuration::Configuration;
use super::helm::Release;
use super::principals::Principals;
use super::resource::Resource;
use super::stream::Relevant;
use crate::sources::foreign;
use crate::text::{clipped, shown};

/// This much of a file is enough to tell what else it may be.
const HEAD_BYTES: usize = 1 << 16;

/// What a plan holds that bears on access.
pub struct Plan {
    /// The planned changes, and then what only the prior state holds, as no-ops.
    pub(super) resources: Vec<Resource>,
    pub(super) principals: Principals,
    pub(super) releases: Vec<Release>,
    /// What changed outside Terraform since the last apply.
    pub(super) drift: Vec<Resource>,
    /// This is false after `-target`, or with deferred changes.
    pub(super) is_complete: bool,
}

#[derive(Deserialize)]
struct File {
    format_version: Option<String>,
    resource_changes: Option<Relevant>,
    resource_drift: Option<Relevant>,
    prior_state: Option<State>,
    configuration: Option<Configuration>,
    planned_values: Option<IgnoredAny>,
    errored: Option<bool>,
    complete: Option<bool>,
    /// Only an event of `terraform plan -json` has this.
    #[serde(rename = "@level")]
    event_level: Option<IgnoredAny>,
    /// Only a state file has this.
    lineage: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct State {
    values: Option<StateValues>,
}

#[derive(Deserialize)]
struct StateValues {
    root_module: Option<StateModule>,
}

#[derive(Deserialize)]
struct StateModule {
    resources: Option<Relevant>,
    child_modules: Option<Vec<StateModule>>,
}

pub fn read(input: impl Read) -> Result<Plan> {
    let file = parse(input)?;
    file.ensure_is_a_plan()?;
    let changes = well_formed(file.resource_changes)?;
    let mut plan = Plan {
        resources: changes.resources,
        principals: changes.principals,
        releases: changes.releases,
        drift: well_formed(file.resource_drift)?.resources,
        is_complete: file.complete != Some(false),
    };
    if let Some(root) = file.prior_state.and_then(|state| state.values?.root_module) {
        plan.add_prior_state(root)?;
    }
    let configuration = file.configuration.unwrap_or_default();
    configuration.describe(&mut plan.resources);
    Ok(plan)
}

fn parse(mut input: impl Read) -> Result<File> {
    let mut head = Vec::new();
    input
        .by_ref()
        .take(HEAD_BYTES as u64)
        .read_to_end(&mut head)?;
    ensure!(
        !head.is_empty(),
        refusal("it is empty, so the command before it may have failed")
    );
    ensure!(!head.starts_with(b"PK"), refusal("it is a binary plan"));
    let whole = BufReader::with_capacity(HEAD_BYTES, head.as_slice().chain(input));
    let mut json = serde_json::Deserializer::from_reader(whole);
    let file = File::deserialize(&mut json);

    let head = String::from_utf8_lossy(&head);
    let is_terraforms = head.contains("\"format_version\"")
        || file
            .as_ref()
            .is_ok_and(|file| file.format_version.is_some() || file.lineage.is_some());
    if !is_terraforms {
        foreign::refuse(&head)?;
    }
    let file = file.map_err(not_a_plan)?;
    ensure!(
        file.event_level.is_none(),
        refusal("it is the event stream of `terraform plan -json`, which holds no values")
    );
    json.end().map_err(not_a_plan)?;
    Ok(file)
}

fn refusal(problem: &str) -> anyhow::Error {
    foreign::with_command(&format!("{problem}. Run"), foreign::CHECK_A_PLAN)
}

/// serde's own text may quote a value, and plans hold secrets.
fn not_a_plan(error: serde_json::Error) -> anyhow::Error {
    let what = match error.classify() {
        Category::Io => return error.into(),
        Category::Eof => "it is cut short",
        Category::Syntax => "it is not one JSON document in UTF-8",
        Category::Data => "it does not have the shape of a plan",
    };
    refusal(&format!(
        "{what} (line {}, column {})",
        error.line(),
        error.column()
    ))
}

fn well_formed(list: Option<Relevant>) -> Result<Relevant> {
    let list = list.unwrap_or_default();
    match &list.fault {
        Some(fault) => Err(refusal(fault)),
        None => Ok(list),
    }
}

impl File {
    fn ensure_is_a_plan(&self) -> Result<()> {
        let Some(version) = &self.format_version else {
            if self.lineage.is_some() {
                bail!(refusal("it is a state file, not a plan"));
            }
            bail!(refusal("it has no format_version, so it is not a plan"));
        };
        ensure!(
            matches!(version.split('.').next(), Some("0" | "1")),
            refusal(&format!(
                "its format version {} is newer than the 1.x that this release reads; upgrade aws-auth-guard",
                shown(&clipped(version, 20))
            ))
        );
        ensure!(
            self.errored != Some(true),
            refusal("planning errored, so the plan is incomplete; fix that first")
        );
        ensure!(
            self.planned_values.is_some() || self.resource_changes.is_some(),
            refusal("it shows a state, not a plan: `terraform show -json` was given no plan file")
        );
        Ok(())
    }
}

impl Plan {
    /// Adds data sources, and the resources that `-target` left out of the changes.
    fn add_prior_state(&mut self, root: StateModule) -> Result<()> {
        let planned: HashSet<String> = self
            .resources
            .iter()
            .filter(|resource| !resource.is_deposed)
            .map(|resource| resource.address.clone())
            .collect();
        let mut modules = vec![root];
        while let Some(module) = modules.pop() {
            let stored = well_formed(module.resources)?;
            for resource in stored.resources {
                if !planned.contains(&resource.address) {
                    self.resources.push(resource);
                }
            }
            for role in stored.principals.roles_with_path {
                self.principals.roles_with_path.insert(role);
            }
            modules.extend(module.child_modules.unwrap_or_default());
        }
        Ok(())
    }
}
