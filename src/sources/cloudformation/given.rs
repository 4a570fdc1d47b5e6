//! What the user tells us beside the templates: parameter values, and the deployed resources.

use std::collections::{BTreeSet, HashMap};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::scope::Scope;
use crate::aws_auth::arn::is_account;
use crate::pattern::Pattern;
use crate::text::{listed, shown};
use crate::typed_text::{Text, text};

/// One `--parameter`. Its key is a parameter, `STACK:PARAMETER`, a pseudo parameter or an export.
#[derive(Clone)]
pub struct Parameter {
    pub key: String,
    pub value: String,
}

impl FromStr for Parameter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((key, value)) if !key.is_empty() => Ok(Self {
                key: key.to_owned(),
                value: value.to_owned(),
            }),
            _ => Err("expected KEY=VALUE"),
        }
    }
}

/// The output of `aws cloudformation list-stack-resources` or `describe-stack-resources`.
#[derive(Deserialize)]
pub struct StackResources {
    #[serde(rename = "StackResourceSummaries", alias = "StackResources")]
    resources: Vec<DeployedResource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeployedResource {
    logical_resource_id: String,
    physical_resource_id: Option<String>,
    /// These two come only from `describe-stack-resources`.
    stack_name: Option<String>,
    stack_id: Option<String>,
}

impl StackResources {
    pub fn read(text: &str) -> Result<Self> {
        serde_json::from_str(text).context(
            "it is not the output of aws cloudformation list-stack-resources --output json",
        )
    }

    /// A role's physical ID is only its name, but many other IDs are ARNs in the stack's account.
    pub(super) fn account(&self) -> Option<&str> {
        let ids = self.resources.iter().flat_map(|resource| {
            let ids = [&resource.stack_id, &resource.physical_resource_id];
            ids.into_iter().filter_map(Option::as_deref)
        });
        // An access entry's ID holds its principal, who may be in another account.
        let (of_entries, others): (Vec<&str>, Vec<&str>) = ids.partition(|id| id.contains('|'));
        only_account(others).or_else(|| only_account(of_entries))
    }

    /// The physical ID of each resource, by its logical ID.
    pub(super) fn physical_ids(&self) -> HashMap<&str, &str> {
        let mut ids = HashMap::new();
        for resource in &self.resources {
            if let Some(physical_id) = &resource.physical_resource_id {
                ids.insert(resource.logical_resource_id.as_str(), physical_id.as_str());
            }
        }
        ids
    }

    /// The stack that this lists. `list-stack-resources` does not say, so the logical IDs decide.
    pub(super) fn stack_among<'a, 's>(&self, scopes: &'s [Scope<'a>]) -> Result<&'s Scope<'a>> {
        let stack_name = self
            .resources
            .first()
            .and_then(|first| first.stack_name.as_ref());
        let fit = |scope: &Scope| {
            let ids = self.resources.iter().map(|it| &it.logical_resource_id);
            let shared = ids.filter(|id| scope.template.resource(id).is_some());
            let has_that_name = stack_name.is_some() && scope.root.name.as_ref() == stack_name;
            (shared.count(), has_that_name)
        };
        let best_fit = scopes.iter().map(fit).max().unwrap_or_default();
        ensure!(
            best_fit.0 > 0,
            "--resources lists no logical ID of the deployed template, so it is for another stack"
        );
        let best: Vec<&Scope> = scopes.iter().filter(|it| fit(it) == best_fit).collect();
        match best.as_slice() {
            [only] => Ok(only),
            several => {
                let stacks = listed(several.iter().map(|scope| scope.address.join(".")), 5);
                bail!(text![
                    format!(
                        "--resources fits several stacks ({stacks}). This output names its stack: "
                    ),
                    Text::command("aws cloudformation describe-stack-resources --stack-name STACK")
                ])
            }
        }
    }
}

/// The account of these ARNs, if they name exactly one.
pub fn only_account<'a>(arns: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let accounts: BTreeSet<&str> = arns
        .into_iter()
        .filter(|arn| arn.starts_with("arn:"))
        .filter_map(|arn| arn.split(':').nth(4))
        .filter(|account| is_account(account))
        .collect();
    if accounts.len() == 1 {
        accounts.first().copied()
    } else {
        None
    }
}

#[derive(Default)]
pub struct Given {
    pub parameters: Vec<Parameter>,
    pub resources: Vec<StackResources>,
    /// From `--protect`. An exact ARN among them can show which account the stack is in.
    pub protect: Vec<Pattern>,
}

impl Given {
    /// The last value given for one stack, or else the last one given for all stacks.
    pub(super) fn value(&self, stack: &str, key: &str) -> Option<&str> {
        let last_with = |key: &str| self.parameters.iter().rfind(|given| given.key == key);
        let given = last_with(&format!("{stack}:{key}")).or_else(|| last_with(key))?;
        Some(&given.value)
    }

    /// A misspelt key would leave the default in force, and the wrong change would be judged.
    pub(super) fn ensure_keys_among(&self, valid_keys: &BTreeSet<String>) -> Result<()> {
        for Parameter { key, .. } in &self.parameters {
            if valid_keys.contains(key) {
                continue;
            }
            let nearest = valid_keys.iter().find(|valid| {
                strsim::osa_distance(&valid.to_lowercase(), &key.to_lowercase()) <= 2
            });
            let hint = nearest.map(|valid| format!("; did you mean {}?", shown(valid)));
            bail!(
                "--parameter {} is no parameter or import of these templates{}",
                shown(key),
                hint.unwrap_or_default()
            );
        }
        Ok(())
    }
}
