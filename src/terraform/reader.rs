//! Streams `terraform show -json`, keeping only the few resources that bear on access.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::resource::{Kind, PlannedChange, Resource};
use crate::aws_auth::NAME;
use crate::text::{clipped, shown};

const RIGHT_COMMAND: &str =
    "Run: terraform plan -out=plan.out && terraform show -json plan.out | aws-auth-guard plan -";

pub struct Plan {
    /// Planned changes, then what only the prior state holds, as no-ops.
    pub resources: Vec<Resource>,
    /// False after `-target` or with deferred changes.
    pub is_complete: bool,
}

#[derive(Deserialize)]
struct File {
    format_version: Option<String>,
    resource_changes: Option<Relevant>,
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
    expressions: Option<Expressions>,
}

#[derive(Deserialize)]
struct Expressions {
    kubernetes_groups: Option<IgnoredAny>,
}

pub fn read(input: impl Read) -> Result<Plan> {
    let mut input = BufReader::with_capacity(1 << 16, input);
    let start = input.fill_buf()?;
    ensure!(!start.is_empty(), "it is empty; did the command before it fail? {RIGHT_COMMAND}");
    ensure!(!start.starts_with(b"PK"), "it is a binary plan. {RIGHT_COMMAND}");
    let mut json = serde_json::Deserializer::from_reader(input);
    let file = File::deserialize(&mut json).map_err(not_a_plan)?;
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
    ensure!(file.errored != Some(true), "planning errored, so the plan is incomplete; fix that first. {RIGHT_COMMAND}");
    ensure!(
        file.planned_values.is_some() || file.resource_changes.is_some(),
        "it shows a state, not a plan: `terraform show -json` was given no plan file. {RIGHT_COMMAND}"
    );

    let mut resources = file.resource_changes.unwrap_or_default().0;
    let planned: HashSet<String> = resources.iter().map(|resource| resource.address.clone()).collect();
    let mut modules: Vec<StateModule> =
        file.prior_state.and_then(|state| state.values?.root_module).into_iter().collect();
    while let Some(module) = modules.pop() {
        resources.extend(
            module.resources.unwrap_or_default().0.into_iter().filter(|resource| !planned.contains(&resource.address)),
        );
        modules.extend(module.child_modules.unwrap_or_default());
    }
    let configured = by_address(file.configuration.and_then(|configuration| configuration.root_module));
    for resource in &mut resources {
        if let Some(configured) = configured.get(&resource.configured_address()) {
            resource.provider = configured.provider_config_key.clone();
            resource.sets_groups = configured.expressions.as_ref().is_some_and(|all| all.kubernetes_groups.is_some());
        }
    }
    Ok(Plan { resources, is_complete: file.complete != Some(false) })
}

/// serde's own text may quote a value, and plans hold secrets.
fn not_a_plan(error: serde_json::Error) -> anyhow::Error {
    let what = match error.classify() {
        serde_json::error::Category::Io => return error.into(),
        serde_json::error::Category::Eof => "it is cut short",
        serde_json::error::Category::Syntax => "it is not one JSON document",
        serde_json::error::Category::Data => "it does not have the shape of a plan",
    };
    anyhow::anyhow!("{what} (line {}, column {}). {RIGHT_COMMAND}", error.line(), error.column())
}

fn by_address(root: Option<ConfiguredModule>) -> HashMap<String, Configured> {
    let mut all = HashMap::new();
    let mut modules: Vec<_> = root.into_iter().map(|root| (String::new(), root)).collect();
    while let Some((path, module)) = modules.pop() {
        let resources = module.resources.into_iter().flatten();
        let relevant = resources.filter(|resource| resource.address.split('.').any(|part| Kind::of(part).is_some()));
        all.extend(relevant.map(|resource| (format!("{path}{}", resource.address), resource)));
        let calls = module.module_calls.into_iter().flatten();
        modules.extend(calls.filter_map(|(name, call)| Some((format!("{path}module.{name}."), call.module?))));
    }
    all
}

/// A list of changes or of state resources, with the irrelevant ones dropped as they pass.
#[derive(Default)]
struct Relevant(Vec<Resource>);

impl<'de> Deserialize<'de> for Relevant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Relevant {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of resources")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Item>()? {
            self.0.extend(item.into_resource().map_err(serde::de::Error::custom)?);
        }
        Ok(self)
    }
}

#[derive(Default)]
struct Item {
    address: String,
    mode: String,
    type_name: Option<String>,
    action_reason: Option<String>,
    change: Option<Box<RawValue>>,
    values: Option<Box<RawValue>>,
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Item {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a resource")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(field) = fields.next_key::<String>()? {
            // Terraform writes the type first. After `jq -S` it comes late, and the body is held until then.
            let may_matter = self.type_name.as_deref().is_none_or(|name| Kind::of(name).is_some());
            match field.as_str() {
                "address" => self.address = fields.next_value()?,
                "mode" => self.mode = fields.next_value()?,
                "type" => self.type_name = fields.next_value()?,
                "action_reason" => self.action_reason = fields.next_value()?,
                "change" if may_matter => self.change = fields.next_value()?,
                "values" if may_matter => self.values = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

impl Item {
    fn into_resource(self) -> serde_json::Result<Option<Resource>> {
        let (Some(kind), Some(body)) =
            (self.type_name.as_deref().and_then(Kind::of), self.change.as_ref().or(self.values.as_ref()))
        else {
            return Ok(None);
        };
        if kind.is_kubernetes() && !body.get().contains(NAME) {
            return Ok(None);
        }
        let change = if self.change.is_some() {
            serde_json::from_str(body.get())?
        } else {
            PlannedChange::none(serde_json::from_str(body.get())?)
        };
        let is_data_source = self.mode == "data";
        Ok(Some(Resource {
            address: self.address,
            kind,
            is_data_source,
            action_reason: self.action_reason,
            change,
            provider: None,
            sets_groups: false,
        }))
    }
}
