//! What `Ref` and `Fn::GetAtt` give for a resource.
//!
//! A resource's identity is a marker made from its address and its replacing properties. So a
//! reference has the same value on both sides exactly when the resource is not replaced, and a
//! replacement spreads to whatever refers to it, as it does in CloudFormation.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Definition, Evaluator};
use crate::sources::cloudformation::resource_type::{
    NESTED_STACK, ResourceType, is_custom, property, without_service_token,
};
use crate::sources::cloudformation::scope::ScopeId;
use crate::sources::cloudformation::template::text_at;
use crate::sources::cloudformation::unknown::{Doubt, Unknown};
use crate::text::shown;

const MAX_NAME_BYTES: usize = 4096;

/// The key under which a resource's attributes hold its identity. No real attribute has this name.
const IDENTITY: &str = "(identity)";

impl Evaluator<'_, '_> {
    /// A resource's properties with every value resolved. They are `Null` if it has none.
    pub fn properties(&mut self, scope: ScopeId, logical_id: &str) -> Result<Value> {
        let resource = self.scope(scope)?.template.resource(logical_id);
        match resource.and_then(|resource| resource.get("Properties")) {
            Some(node) => self.evaluate(scope, node),
            None => Ok(Value::Null),
        }
    }

    /// A text that changes whenever the resource is replaced.
    pub fn identity(&mut self, scope: ScopeId, logical_id: &str) -> Result<String> {
        self.attribute_text(scope, logical_id, IDENTITY)
    }

    pub fn attribute_text(
        &mut self,
        scope: ScopeId,
        logical_id: &str,
        name: &str,
    ) -> Result<String> {
        let value = self.attribute(scope, logical_id, name)?;
        Ok(value.as_str().unwrap_or_default().to_owned())
    }

    /// `Fn::GetAtt`, or `Ref` if that is the attribute's name.
    pub(super) fn attribute(
        &mut self,
        scope: ScopeId,
        logical_id: &str,
        name: &str,
    ) -> Result<Value> {
        if let Some(output_id) = name.strip_prefix("Outputs.")
            && let Some(&nested) = self.scope(scope)?.nested.get(logical_id)
        {
            return self.resolve(nested, Definition::Output, output_id);
        }
        let mut attributes = self.resolve(scope, Definition::Resource, logical_id)?;
        if let Some(value) = attributes.get_mut(name) {
            return Ok(value.take());
        }
        let identity = attributes.get(IDENTITY).unwrap_or(&Value::Null);
        let doubt = self
            .unknowns()
            .doubt_in(identity)
            .max(Some(Doubt::Attribute));
        let label = match name {
            "Ref" => logical_id.to_owned(),
            _ => format!("{logical_id}.{name}"),
        };
        let unknown = Unknown::new(doubt.unwrap_or(Doubt::Attribute), label);
        Ok(self.unknown(json!(["attribute", identity, name]), unknown))
    }

    /// An object with the attributes that are known, and the identity from which the rest derive.
    pub(super) fn define_resource(&mut self, scope: ScopeId, logical_id: &str) -> Result<Value> {
        let stack = self.scope(scope)?;
        let type_name = stack
            .template
            .resource(logical_id)
            .and_then(|resource| text_at(resource, "/Type"))
            .unwrap_or_default();
        let place = json!([
            self.environment(scope)?,
            stack.address,
            logical_id,
            type_name
        ]);
        if let Some(resource_type) = ResourceType::named(type_name) {
            return self.define_known_resource(scope, logical_id, resource_type, place);
        }

        let mut attributes = json!({});
        let mut depends_on = Value::Null;
        let mut doubt = Doubt::Attribute;
        if type_name == "AWS::SSM::Parameter" {
            let properties = self.properties(scope, logical_id)?;
            attributes = json!({"Value": property(&properties, "Value")});
        } else if type_name == NESTED_STACK {
            doubt = Doubt::Input;
        } else if is_custom(type_name) {
            // Its handler may return anything whenever a property changes.
            depends_on = without_service_token(self.properties(scope, logical_id)?);
            doubt = Doubt::Unresolved;
        }
        let unknown = Unknown::new(doubt, format!("{logical_id}.id"));
        let identity = self.unknown(json!(["resource", place, depends_on]), unknown);
        if let Some(fields) = attributes.as_object_mut() {
            fields.insert(IDENTITY.to_owned(), identity);
        }
        Ok(attributes)
    }

    fn define_known_resource(
        &mut self,
        scope: ScopeId,
        logical_id: &str,
        resource_type: ResourceType,
        place: Value,
    ) -> Result<Value> {
        let properties = self.properties(scope, logical_id)?;
        let replacing: Vec<Value> = resource_type
            .replacing_properties()
            .iter()
            .map(|path| resource_type.replacing_value(&properties, path))
            .collect();
        let identity = self.shared.unknowns.marker(
            &json!(["resource", place, replacing]),
            Unknown::new(Doubt::Name, logical_id),
        );
        let Some(name_property) = resource_type.name_property() else {
            return Ok(json!({IDENTITY: identity}));
        };

        // The old side is evaluated first, and only there are addresses looked up.
        let address = self.scope(scope)?.address_of(logical_id);
        if let Some(physical_id) = self.shared.physical_ids.get(&address) {
            self.shared
                .physical_names
                .insert(identity.clone(), physical_id);
        }
        let name = match self.shared.physical_names.get(&identity) {
            Some(physical_id) => self.literal(physical_id)?,
            None => match property(&properties, name_property).as_str() {
                Some(name) => name.to_owned(),
                None => identity.clone(),
            },
        };
        // Every reference copies these, and AWS allows far less.
        let path = property(&properties, "Path").as_str().unwrap_or("/");
        ensure!(
            name.len() + path.len() <= MAX_NAME_BYTES,
            "the name of {} is past the limit of {MAX_NAME_BYTES} bytes",
            shown(logical_id)
        );
        let partition = self.pseudo_text(scope, "AWS::Partition")?;
        let account = self.pseudo_text(scope, "AWS::AccountId")?;
        let arn = match resource_type {
            ResourceType::Role => format!("arn:{partition}:iam::{account}:role{path}{name}"),
            ResourceType::User => format!("arn:{partition}:iam::{account}:user{path}{name}"),
            _ => {
                let region = self.pseudo_text(scope, "AWS::Region")?;
                format!("arn:{partition}:eks:{region}:{account}:cluster/{name}")
            }
        };
        Ok(json!({IDENTITY: identity, "Ref": name, "Name": name, "Arn": arn}))
    }
}
