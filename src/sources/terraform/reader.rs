//! Reads `terraform show -json`, and says what to run where it is something else.

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Read};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::identities::PlannedIdentity;
use super::resource::{ConfiguredFields, Resource, ResourceKind, text};
use super::stream::Relevant;
use crate::access::IamArn;
use crate::sources::foreign;
use crate::text::{clipped, shown};

const RIGHT_COMMAND: &str =
    "Run: terraform plan -out=plan.out && terraform show -json plan.out | aws-auth-guard plan -";

pub struct Plan {
    /// Planned changes, then what only the prior state holds, as no-ops.
    pub resources: Vec<Resource>,
    pub identities: Vec<PlannedIdentity>,
    pub roles_with_path: HashSet<IamArn>,
    /// What changed outside Terraform since the last apply.
    pub drift: Vec<Resource>,
    /// False after `-target` or with deferred changes.
    pub is_complete: bool,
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
    #[serde(rename = "@level")]
    event_level: Option<IgnoredAny>,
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

#[derive(Deserialize)]
struct Configuration {
    root_module: Option<ConfiguredModule>,
    provider_config: Option<HashMap<String, Provider>>,
}

#[derive(Deserialize)]
struct Provider {
    expressions: Option<ProviderSettings>,
}

#[derive(Deserialize)]
struct ProviderSettings {
    region: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct ConfiguredModule {
    resources: Option<Vec<Configured>>,
    module_calls: Option<HashMap<String, ModuleCall>>,
}

#[derive(Deserialize)]
struct ModuleCall {
    module: Option<ConfiguredModule>,
}

#[derive(Deserialize)]
struct Configured {
    address: String,
    provider_config_key: Option<String>,
    expressions: Option<ConfiguredFields>,
}

pub fn read(mut input: impl Read) -> Result<Plan> {
    let mut start = Vec::new();
    input.by_ref().take(1 << 16).read_to_end(&mut start)?;
    ensure!(
        !start.is_empty(),
        "it is empty; did the command before it fail? {RIGHT_COMMAND}"
    );
    ensure!(
        !start.starts_with(b"PK"),
        "it is a binary plan. {RIGHT_COMMAND}"
    );
    let head = String::from_utf8_lossy(&start);
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(
        1 << 16,
        start.as_slice().chain(input),
    ));
    let file = File::deserialize(&mut json);
    if !file
        .as_ref()
        .is_ok_and(|file| file.format_version.is_some() || file.lineage.is_some())
        && !head.contains("\"format_version\"")
    {
        foreign::refuse(&head)?;
    }
    let file = file.map_err(not_a_plan)?;
    ensure!(
        file.event_level.is_none(),
        "it is the event stream of `terraform plan -json`, which holds no values. {RIGHT_COMMAND}"
    );
    json.end().map_err(not_a_plan)?;
    match file.format_version.as_deref() {
        None if file.lineage.is_some() => bail!("it is a state file, not a plan. {RIGHT_COMMAND}"),
        None => bail!("it has no format_version, so it is not a plan. {RIGHT_COMMAND}"),
        Some(version) if !matches!(version.split('.').next(), Some("0" | "1")) => bail!(
            "its format version {} is newer than the 1.x that this release reads; upgrade aws-auth-guard. {RIGHT_COMMAND}",
            shown(&clipped(version, 20))
        ),
        Some(_) => {}
    }
    ensure!(
        file.errored != Some(true),
        "planning errored, so the plan is incomplete; fix that first. {RIGHT_COMMAND}"
    );
    ensure!(
        file.planned_values.is_some() || file.resource_changes.is_some(),
        "it shows a state, not a plan: `terraform show -json` was given no plan file. {RIGHT_COMMAND}"
    );

    let Relevant {
        mut resources,
        identities,
        mut roles_with_path,
    } = file.resource_changes.unwrap_or_default();
    let planned: HashSet<String> = resources
        .iter()
        .map(|resource| resource.address.clone())
        .collect();
    let mut modules: Vec<StateModule> = file
        .prior_state
        .and_then(|state| state.values?.root_module)
        .into_iter()
        .collect();
    while let Some(module) = modules.pop() {
        let state = module.resources.unwrap_or_default();
        resources.extend(
            state
                .resources
                .into_iter()
                .filter(|resource| !planned.contains(&resource.address)),
        );
        for arn in state.roles_with_path {
            roles_with_path.insert(arn);
        }
        modules.extend(module.child_modules.unwrap_or_default());
    }
    let (root, providers) = file
        .configuration
        .map(|all| (all.root_module, all.provider_config.unwrap_or_default()))
        .unwrap_or_default();
    let region_of = |key: &String| {
        text(
            providers.get(key)?.expressions.as_ref()?.region.as_ref()?,
            "/constant_value",
        )
        .map(str::to_owned)
    };
    let configured = by_address(root);
    for resource in &mut resources {
        if let Some(configured) = configured.get(&resource.configured_address()) {
            resource.provider = configured.provider_config_key.clone();
            resource.provider_region = resource.provider.as_ref().and_then(region_of);
            resource.configured = configured.expressions.unwrap_or_default();
        }
    }
    let drift = file.resource_drift.unwrap_or_default().resources;
    Ok(Plan {
        resources,
        identities,
        roles_with_path,
        drift,
        is_complete: file.complete != Some(false),
    })
}

/// serde's own text may quote a value, and plans hold secrets.
fn not_a_plan(error: serde_json::Error) -> anyhow::Error {
    let what = match error.classify() {
        serde_json::error::Category::Io => return error.into(),
        serde_json::error::Category::Eof => "it is cut short",
        serde_json::error::Category::Syntax => "it is not one JSON document in UTF-8",
        serde_json::error::Category::Data => "it does not have the shape of a plan",
    };
    anyhow::anyhow!(
        "{what} (line {}, column {}). {RIGHT_COMMAND}",
        error.line(),
        error.column()
    )
}

fn by_address(root: Option<ConfiguredModule>) -> HashMap<String, Configured> {
    let mut all = HashMap::new();
    let mut modules: Vec<_> = root.into_iter().map(|root| (String::new(), root)).collect();
    while let Some((path, module)) = modules.pop() {
        let resources = module.resources.into_iter().flatten();
        let relevant = resources.filter(|resource| {
            resource
                .address
                .split('.')
                .any(|part| ResourceKind::of(part).is_some())
        });
        all.extend(relevant.map(|resource| (format!("{path}{}", resource.address), resource)));
        let calls = module.module_calls.into_iter().flatten();
        modules.extend(
            calls.filter_map(|(name, call)| Some((format!("{path}module.{name}."), call.module?))),
        );
    }
    all
}
