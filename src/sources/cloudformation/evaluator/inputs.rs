//! Values that come into a stack from outside it: parameters, imports and dynamic references.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Definition, Evaluator};
use crate::sources::cloudformation::resource_type::{flag, property};
use crate::sources::cloudformation::scope::ScopeId;
use crate::sources::cloudformation::syntax::BYTES_PER_VALUE;
use crate::sources::cloudformation::template::text_at;
use crate::sources::cloudformation::unknown::{Doubt, Unknown, is_known};

const DYNAMIC_REFERENCE: &str = "{{resolve:";

fn partition_of(region: &str) -> &'static str {
    let prefixes = [
        ("cn-", "aws-cn"),
        ("us-gov-", "aws-us-gov"),
        ("eusc-", "aws-eusc"),
        ("us-iso-", "aws-iso"),
        ("us-isob-", "aws-iso-b"),
        ("eu-isoe-", "aws-iso-e"),
        ("us-isof-", "aws-iso-f"),
    ];
    let found = prefixes.iter().find(|(start, _)| region.starts_with(start));
    found.map_or("aws", |(_, partition)| partition)
}

impl Evaluator<'_, '_> {
    /// `Ref`.
    pub fn reference(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let parameters = self.scope(scope)?.template.section("Parameters");
        if name.starts_with("AWS::") || parameters.contains_key(name) {
            self.resolve(scope, Definition::Parameter, name)
        } else {
            self.attribute(scope, name, "Ref")
        }
    }

    /// A pseudo parameter that is a string, such as `AWS::AccountId`.
    pub fn pseudo_text(&mut self, scope: ScopeId, name: &str) -> Result<String> {
        let value = self.reference(scope, name)?;
        Ok(value.as_str().unwrap_or_default().to_owned())
    }

    pub(super) fn define_parameter(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let stack = self.scope(scope)?;
        let Some(declaration) = stack.template.section("Parameters").get(name) else {
            return self.pseudo_parameter(scope, name);
        };
        let passed = match stack.parent {
            Some((parent, logical_id)) => self.passed_parameter(parent, logical_id, name)?,
            None => match self.shared.given.value(&stack.root.key, name) {
                Some(value) => self.literal(value)?.into(),
                None => Value::Null,
            },
        };
        let value = match (passed, declaration.get("Default")) {
            (Value::Null, Some(default)) => self.evaluate(scope, default)?,
            (passed, _) => passed,
        };
        if value.is_null() {
            let unknown = Unknown::new(Doubt::Input, name).given_by(name);
            return Ok(self.unknown(json!(["parameter", stack.address, name]), unknown));
        }

        let parameter_type = text_at(declaration, "/Type").unwrap_or_default();
        if parameter_type.starts_with("AWS::SSM::Parameter::Value") {
            // The value is the name of a parameter in Systems Manager, which holds the real one.
            let unknown = Unknown::new(Doubt::Input, format!("ssm:{name}"));
            return Ok(self.unknown(json!(["ssm", value]), unknown));
        }
        let is_list = parameter_type == "CommaDelimitedList" || parameter_type.starts_with("List<");
        match value.as_str() {
            Some(text) if is_list => self.split_list(text),
            _ => Ok(value),
        }
    }

    fn split_list(&mut self, text: &str) -> Result<Value> {
        if self.unknowns().doubt_in(&text.into()) > Some(Doubt::Name) {
            return self.split(",", text);
        }
        self.spend(text.matches(',').count() * BYTES_PER_VALUE)?;
        Ok(text.split(',').map(str::trim).collect())
    }

    /// What a parent passes to a nested stack, or `Null`.
    fn passed_parameter(&mut self, parent: ScopeId, logical_id: &str, name: &str) -> Result<Value> {
        let resource = self.scope(parent)?.template.resource(logical_id);
        let Some(passed) = resource.and_then(|stack| stack.pointer("/Properties/Parameters"))
        else {
            return Ok(Value::Null);
        };
        if let Some(node) = passed.get(name) {
            return self.evaluate(parent, node);
        }
        let is_computed = passed
            .as_object()
            .is_some_and(|fields| fields.keys().any(|key| key.starts_with("Fn::")));
        if !is_computed {
            return Ok(Value::Null);
        }
        match self.evaluate(parent, passed)? {
            all @ Value::String(_) => Ok(self.unresolved(name, all)),
            all => Ok(property(&all, name).clone()),
        }
    }

    fn pseudo_parameter(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let stack = self.scope(scope)?;
        let given = self.shared.given.value(&stack.root.key, name);
        let known = match name {
            "AWS::NoValue" => return Ok(Value::Null),
            "AWS::AccountId" => stack
                .root
                .account
                .as_deref()
                .or(given)
                .or(self.shared.account),
            "AWS::Region" => stack.root.region.as_deref().or(given),
            "AWS::StackName" if stack.parent.is_none() => stack.root.name.as_deref().or(given),
            "AWS::Partition" if given.is_none() => {
                let region = self.pseudo_text(scope, "AWS::Region")?;
                if is_known(&region) {
                    Some(partition_of(&region))
                } else {
                    Some(self.shared.partition)
                }
            }
            "AWS::Partition" | "AWS::URLSuffix" => given,
            _ => None,
        };
        if let Some(value) = known {
            return Ok(self.literal(value)?.into());
        }
        Ok(match name {
            // Stacks that state no environment are deployed to the same one.
            "AWS::AccountId" | "AWS::Region" | "AWS::URLSuffix" => self.unknown(
                json!([name]),
                Unknown::new(Doubt::Name, name).given_by(name),
            ),
            "AWS::StackName" => {
                let unknown = Unknown::new(Doubt::Name, name).given_by(name);
                self.unknown(json!([name, stack.address]), unknown)
            }
            _ => {
                let unknown = Unknown::new(Doubt::Attribute, name);
                self.unknown(json!([name, stack.address]), unknown)
            }
        })
    }

    /// The values of all of a stack's parameters.
    pub fn parameter_values(&mut self, scope: ScopeId) -> Result<Vec<Value>> {
        let names = self.scope(scope)?.template.section("Parameters").keys();
        names.map(|name| self.reference(scope, name)).collect()
    }

    /// The account and the region of a stack, as one text.
    pub fn environment(&mut self, scope: ScopeId) -> Result<String> {
        let account = self.pseudo_text(scope, "AWS::AccountId")?;
        let region = self.pseudo_text(scope, "AWS::Region")?;
        Ok(format!("{account}/{region}"))
    }

    /// An export's name is unique in one account and region.
    fn export_key(&mut self, scope: ScopeId, name: &str) -> Result<String> {
        Ok(format!("{}/{name}", self.environment(scope)?))
    }

    pub(super) fn find_exports(&mut self) -> Result<()> {
        for (id, scope) in self.scopes.iter().enumerate() {
            for (output_id, output) in scope.template.section("Outputs") {
                let Some(name) = output.pointer("/Export/Name") else {
                    continue;
                };
                if let Some(condition) = text_at(output, "/Condition")
                    && flag(&self.condition(id, condition)?) == Some(false)
                {
                    continue;
                }
                if let Value::String(name) = self.evaluate(id, name)? {
                    let key = self.export_key(id, &name)?;
                    self.exports.insert(key, (id, output_id));
                }
            }
        }
        // What was worked out so far may have missed an export that was found later.
        self.resolved.clear();
        Ok(())
    }

    /// `Fn::ImportValue`. It is known if one of these stacks exports it, or `--parameter` gives it.
    pub(super) fn import(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let key = self.export_key(scope, name)?;
        if let Some(&(exporter, output_id)) = self.exports.get(&key) {
            return self.resolve(exporter, Definition::Output, output_id);
        }
        let spelt = self.unknowns().spell(name);
        self.shared.imports.insert(spelt.clone());
        if let Some(value) = self.shared.given.value("", &spelt) {
            return Ok(self.literal(value)?.into());
        }
        let unknown = Unknown::new(Doubt::Input, format!("ImportValue:{spelt}")).given_by(&spelt);
        Ok(self.unknown(json!(["import", key]), unknown))
    }

    /// `Fn::GetStackOutput`, which CDK uses for weak references between stacks.
    pub(super) fn stack_output(&mut self, scope: ScopeId, request: &Value) -> Result<Value> {
        let stack_name = text_at(request, "/StackName");
        let output_id = text_at(request, "/OutputName").unwrap_or_default();
        let here = self.scope(scope)?.root;
        let region = text_at(request, "/Region").or(here.region.as_deref());
        let mut candidates = self.scopes.iter().enumerate().filter(|(_, candidate)| {
            let there = candidate.root;
            let is_in_reach = there.account == here.account || request.get("RoleArn").is_some();
            candidate.parent.is_none()
                && there.name.is_some()
                && there.name.as_deref() == stack_name
                && there.region.as_deref() == region
                && is_in_reach
        });
        if let (Some((only, _)), None) = (candidates.next(), candidates.next()) {
            return self.resolve(only, Definition::Output, output_id);
        }
        let unknown = Unknown::new(Doubt::Input, format!("GetStackOutput:{output_id}"));
        Ok(self.unknown(json!(["output", request]), unknown))
    }

    pub(super) fn define_output(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let stack = self.scope(scope)?;
        let output = stack.template.section("Outputs").get(name);
        match output.and_then(|output| output.get("Value")) {
            Some(node) => self.evaluate(scope, node),
            None => Ok(self.unresolved("Outputs", json!([stack.address, name]))),
        }
    }

    /// The text with a marker in place of each `{{resolve:...}}`.
    pub(super) fn with_dynamic_references(&mut self, text: &str) -> String {
        let mut result = String::with_capacity(text.len());
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once(DYNAMIC_REFERENCE)
            && let Some((reference, after)) = opened.split_once("}}")
        {
            let unknown = Unknown::new(Doubt::Input, format!("resolve:{reference}"));
            let identity = json!(["dynamic", reference]);
            result.push_str(before);
            result.push_str(&self.shared.unknowns.marker(&identity, unknown));
            rest = after;
        }
        result + rest
    }
}
