//! Reads the `configuration` of a plan, which shows each resource's provider and what its
//! attributes refer to.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::expressions::Expressions;
use super::kind::ResourceKind;
use super::resource::{Resource, text};

#[derive(Default, Deserialize)]
pub struct Configuration {
    root_module: Option<Module>,
    provider_config: Option<HashMap<String, Provider>>,
}

#[derive(Deserialize)]
struct Provider {
    expressions: Option<ProviderSettings>,
}

#[derive(Deserialize)]
struct ProviderSettings {
    region: Option<Value>,
}

#[derive(Deserialize)]
struct Module {
    resources: Option<Vec<ResourceBlock>>,
    module_calls: Option<HashMap<String, ModuleCall>>,
}

#[derive(Deserialize)]
struct ModuleCall {
    module: Option<Module>,
}

#[derive(Deserialize)]
struct ResourceBlock {
    address: String,
    provider_config_key: Option<String>,
    expressions: Option<Expressions>,
}

impl Configuration {
    /// Gives each resource what its block in the configuration says.
    pub fn describe(self, resources: &mut [Resource]) {
        let providers = self.provider_config.unwrap_or_default();
        let region_of = |provider: &String| {
            let settings = providers.get(provider)?.expressions.as_ref()?;
            text(settings.region.as_ref()?, "/constant_value").map(str::to_owned)
        };
        let blocks = blocks_by_address(self.root_module);
        for resource in resources {
            if let Some(block) = blocks.get(&resource.configured_address()) {
                resource.provider = block.provider_config_key.clone();
                resource.provider_region = resource.provider.as_ref().and_then(region_of);
                resource.expressions = block.expressions.unwrap_or_default();
            }
        }
    }
}

fn blocks_by_address(root: Option<Module>) -> HashMap<String, ResourceBlock> {
    let mut blocks = HashMap::new();
    let mut modules = Vec::from_iter(root.map(|root| (String::new(), root)));
    while let Some((path, module)) = modules.pop() {
        for block in module.resources.unwrap_or_default() {
            let mut parts = block.address.split('.');
            if parts.any(|part| ResourceKind::of(part).is_some()) {
                blocks.insert(format!("{path}{}", block.address), block);
            }
        }
        for (name, call) in module.module_calls.unwrap_or_default() {
            if let Some(child) = call.module {
                modules.push((format!("{path}module.{name}."), child));
            }
        }
    }
    blocks
}
