//! The resources that one side deploys, with their values resolved. Only those that may bear on
//! access are kept.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::contents::Contents;
use super::evaluator::{Evaluator, Shared};
use super::existence::Existence;
use super::resource_type::{ResourceType, flag, property};
use super::scope::{Scope, ScopeId};
use super::template::text_at;
use super::unreadable::{self, Unreadable};
use crate::text::shown;

#[derive(Default)]
pub struct Deployment {
    /// By address.
    pub resources: BTreeMap<String, Resource>,
    /// What may decide access and cannot be read, by address.
    pub unreadable: BTreeMap<String, Unreadable>,
    /// The addresses of the nested stacks that exist.
    pub nested_stacks: HashSet<String>,
}

pub struct Resource {
    pub resource_type: ResourceType,
    pub logical_id: String,
    pub address: String,
    pub origin: String,
    pub properties: Value,
    /// This differs between the two sides if the resource is replaced.
    pub identity: String,
    /// What `Ref` gives. For a cluster, a role or a user, that is its name.
    pub name: String,
    pub arn: String,
    /// Its account and its region.
    pub environment: String,
    pub existence: Existence,
    /// What a CDK manifest holds. It is read once every principal has a name.
    pub manifest: Contents,
}

impl Resource {
    pub fn property(&self, path: &str) -> &Value {
        property(&self.properties, path)
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.property(path).as_str()
    }
}

impl Deployment {
    pub fn evaluate(scopes: &[Scope], shared: &mut Shared) -> Result<Self> {
        let mut reader = Reader {
            scopes,
            evaluator: Evaluator::new(scopes, shared)?,
            deployment: Self::default(),
        };
        for (id, scope) in scopes.iter().enumerate() {
            if scope.parent.is_none() {
                reader.add_stack(id, &Existence::default())?;
            }
        }
        Ok(reader.deployment)
    }
}

struct Reader<'a, 's> {
    scopes: &'a [Scope<'a>],
    evaluator: Evaluator<'a, 's>,
    deployment: Deployment,
}

impl Reader<'_, '_> {
    fn add_stack(&mut self, id: ScopeId, around: &Existence) -> Result<()> {
        let Some(scope) = self.scopes.get(id) else {
            return Ok(());
        };
        if let Some(transform) = unreadable::transform(&mut self.evaluator, id, scope)? {
            let address = scope.address_of("(Transform)");
            self.deployment.unreadable.insert(address, transform);
        }
        for (logical_id, node) in scope.template.section("Resources") {
            self.add_resource(id, scope, logical_id, node, around)
                .with_context(|| format!("in {}", shown(&scope.address_of(logical_id))))?;
        }
        Ok(())
    }

    fn add_resource(
        &mut self,
        id: ScopeId,
        scope: &Scope,
        logical_id: &str,
        node: &Value,
        around: &Existence,
    ) -> Result<()> {
        let Some(mut existence) = self.existence(id, node, around)? else {
            return Ok(());
        };
        let address = scope.address_of(logical_id);
        if let Some(&nested) = scope.nested.get(logical_id) {
            if existence.is_retained_on_delete {
                existence.retained_stacks.push(address.clone());
            }
            self.deployment.nested_stacks.insert(address);
            return self.add_stack(nested, &existence);
        }
        if let Some(mut unreadable) =
            unreadable::resource(&mut self.evaluator, id, scope, logical_id, node)?
        {
            unreadable.content = json!([unreadable.content, existence.open_conditions]);
            unreadable.existence = existence;
            self.deployment.unreadable.insert(address, unreadable);
            return Ok(());
        }
        let Some(resource_type) = text_at(node, "/Type").and_then(ResourceType::named) else {
            return Ok(());
        };
        let resource = Resource {
            resource_type,
            logical_id: logical_id.to_owned(),
            address: address.clone(),
            origin: scope.origin_of(logical_id),
            properties: self.evaluator.properties(id, logical_id)?,
            identity: self.evaluator.identity(id, logical_id)?,
            name: self.evaluator.attribute_text(id, logical_id, "Ref")?,
            arn: self
                .evaluator
                .attribute_text(id, logical_id, resource_type.arn_attribute())?,
            environment: self.evaluator.environment(id)?,
            existence,
            manifest: Contents::default(),
        };
        self.deployment.resources.insert(address, resource);
        Ok(())
    }

    /// `None` if the resource's condition is false.
    fn existence(
        &mut self,
        id: ScopeId,
        node: &Value,
        around: &Existence,
    ) -> Result<Option<Existence>> {
        let mut existence = around.clone();
        if let Some(name) = text_at(node, "/Condition") {
            let condition = self.evaluator.condition(id, name)?;
            match flag(&condition) {
                Some(true) => {}
                Some(false) => return Ok(None),
                None => existence.open_conditions.push(condition),
            }
        }
        existence.is_retained_on_delete = self.retains(id, node.get("DeletionPolicy"))?;
        existence.is_retained_on_replace = self.retains(id, node.get("UpdateReplacePolicy"))?;
        Ok(Some(existence))
    }

    /// A policy that cannot be worked out may be `Delete`.
    fn retains(&mut self, id: ScopeId, policy: Option<&Value>) -> Result<bool> {
        let policy = self
            .evaluator
            .evaluate(id, policy.unwrap_or(&Value::Null))?;
        Ok(policy == "Retain" || policy == "RetainExceptOnCreate")
    }
}
