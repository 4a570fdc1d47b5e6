//! The intrinsic functions that build strings and lists.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Definition, Evaluator, ensure_no_marker, size_of};
use crate::sources::cloudformation::scope::ScopeId;
use crate::sources::cloudformation::syntax::BYTES_PER_VALUE;
use crate::sources::cloudformation::template::{SubPiece, sub_pieces};
use crate::sources::cloudformation::unknown::{Doubt, Unknown, is_known};

impl Evaluator<'_, '_> {
    pub(super) fn call(
        &mut self,
        scope: ScopeId,
        function: &str,
        argument: &Value,
    ) -> Result<Value> {
        // These two must not evaluate all of their arguments first.
        match (function, argument.as_array().map(Vec::as_slice)) {
            ("Fn::If", Some([Value::String(condition), if_true, if_false])) => {
                return self.choose(scope, condition, if_true, if_false);
            }
            ("Fn::Sub", Some([Value::String(text), variables @ ..])) => {
                return self.substitute(scope, text, variables.first());
            }
            ("Fn::Sub", None) if argument.is_string() => {
                return self.substitute(scope, argument.as_str().unwrap_or_default(), None);
            }
            _ => {}
        }
        let argument = match argument {
            Value::Array(items) => Value::Array(self.each(scope, items)?),
            other => self.evaluate(scope, other)?,
        };
        match self.apply(scope, function, &argument)? {
            Some(value) => Ok(value),
            None => Ok(self.unresolved(function, argument)),
        }
    }

    /// `None` for a function that is not known, or for arguments that it does not take.
    fn apply(&mut self, scope: ScopeId, function: &str, argument: &Value) -> Result<Option<Value>> {
        use Value::String as Text;
        let arguments = match argument {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let value = match (function, arguments) {
            ("Ref", [Text(name)]) => self.reference(scope, name)?,
            ("Fn::GetAtt", [Text(path)]) => self.variable(scope, path)?,
            ("Fn::GetAtt", [Text(id), Text(attribute)]) => self.attribute(scope, id, attribute)?,
            ("Fn::ImportValue", [Text(name)]) => self.import(scope, name)?,
            ("Fn::GetStackOutput", [request]) => self.stack_output(scope, request)?,
            ("Fn::FindInMap", [_, _, _, ..]) => self.find_in_map(scope, arguments)?,
            ("Fn::Join", [Text(delimiter), list]) => self.join(delimiter, list)?,
            ("Fn::Split", [Text(delimiter), Text(text)]) => self.split(delimiter, text)?,
            ("Fn::Select", [Text(index), list]) => self.select(index, list),
            ("Condition", [Text(name)]) => self.condition(scope, name)?,
            ("Fn::Equals", [left, right]) => return Ok(self.equals(left, right)),
            ("Fn::And" | "Fn::Or" | "Fn::Not", _) => {
                return Ok(super::conditions::combine(function, arguments));
            }
            ("Fn::Base64" | "Fn::Cidr" | "Fn::GetAZs", _) => {
                self.derived(function, argument.clone())
            }
            ("Fn::ToJsonString", _) => {
                let text = argument.to_string();
                self.spend(text.len())?;
                text.into()
            }
            _ => return Ok(None),
        };
        Ok(Some(value))
    }

    /// What `${name}` means in `Fn::Sub`.
    fn variable(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        match name.split_once('.') {
            Some((logical_id, attribute)) => self.attribute(scope, logical_id, attribute),
            None => self.reference(scope, name),
        }
    }

    fn substitute(
        &mut self,
        scope: ScopeId,
        text: &str,
        variables: Option<&Value>,
    ) -> Result<Value> {
        ensure_no_marker(text)?;
        let mut values = serde_json::Map::new();
        for (name, node) in variables.and_then(Value::as_object).into_iter().flatten() {
            values.insert(name.clone(), self.evaluate(scope, node)?);
        }
        let mut result = String::new();
        for piece in sub_pieces(text) {
            let value = match piece {
                SubPiece::Text(text) => {
                    result.push_str(text);
                    continue;
                }
                SubPiece::Variable(name) => match values.get(name) {
                    Some(value) => value.clone(),
                    None => self.variable(scope, name)?,
                },
            };
            self.spend(size_of(&value))?;
            result.push_str(&self.as_text("Fn::Sub", value));
        }
        Ok(self.with_dynamic_references(&result).into())
    }

    /// CloudFormation refuses a list or an object where it needs a string.
    fn as_text(&mut self, function: &str, value: Value) -> String {
        match value {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => {
                let marker = self.unresolved(function, other);
                marker.as_str().unwrap_or_default().to_owned()
            }
        }
    }

    fn join(&mut self, delimiter: &str, list: &Value) -> Result<Value> {
        let Value::Array(items) = list else {
            return Ok(self.of_unknown_list("Fn::Join", delimiter, list));
        };
        self.spend(delimiter.len().saturating_mul(items.len()))?;
        let mut texts = Vec::with_capacity(items.len());
        for item in items {
            texts.push(self.as_text("Fn::Join", item.clone()));
        }
        Ok(self.with_dynamic_references(&texts.join(delimiter)).into())
    }

    pub(super) fn split(&mut self, delimiter: &str, text: &str) -> Result<Value> {
        // CDK splits ARNs to get at a role's name, which works while only names are unknown.
        let is_in_no_name = matches!(delimiter, ":" | "/");
        let may_hide_delimiter = |unknown: &Unknown| unknown.doubt > Doubt::Name || !is_in_no_name;
        if delimiter.is_empty()
            || !is_known(delimiter)
            || self.unknowns().in_text(text).any(may_hide_delimiter)
        {
            return Ok(self.derived("Fn::Split", json!([delimiter, text])));
        }
        self.spend(text.matches(delimiter).count() * BYTES_PER_VALUE)?;
        Ok(text.split(delimiter).collect())
    }

    fn select(&mut self, index: &str, list: &Value) -> Value {
        let Value::Array(items) = list else {
            return self.of_unknown_list("Fn::Select", index, list);
        };
        match index.parse().ok().and_then(|index: usize| items.get(index)) {
            Some(item) => item.clone(),
            None => self.unresolved("Fn::Select", json!([index, list])),
        }
    }

    fn of_unknown_list(&mut self, function: &str, first_argument: &str, list: &Value) -> Value {
        let arguments = json!([first_argument, list]);
        if self.unknowns().doubt_in(list).is_some() {
            self.derived(function, arguments)
        } else {
            self.unresolved(function, arguments)
        }
    }

    fn find_in_map(&mut self, scope: ScopeId, arguments: &[Value]) -> Result<Value> {
        let keys: Vec<&str> = arguments.iter().take(3).filter_map(Value::as_str).collect();
        let mut found = self.scope(scope)?.template.body().get("Mappings");
        let mut is_certain = keys.len() == 3 && keys.iter().all(|key| is_known(key));
        for key in &keys {
            let names = found.and_then(Value::as_object);
            found = names.and_then(|names| names.get(*key));
            // A transform may add the key that is missing.
            if found.is_none() && names.is_some_and(has_transform) {
                is_certain = false;
            }
        }
        let default = arguments.get(3).and_then(|extra| extra.get("DefaultValue"));
        match (found, default) {
            (Some(node), _) if is_certain => {
                self.spend(size_of(node))?;
                self.evaluate(scope, node)
            }
            (None, Some(default)) if is_certain => Ok(default.clone()),
            _ => {
                let name = keys.first().copied().unwrap_or_default();
                let mappings = self.scope(scope)?.template.section("Mappings");
                let mapping = if mappings.contains_key(name) {
                    self.resolve(scope, Definition::Mapping, name)?
                } else {
                    self.resolve(scope, Definition::Section, "Mappings")?
                };
                Ok(self.unresolved("Fn::FindInMap", json!([mapping, arguments])))
            }
        }
    }

    /// One marker for a whole mapping, so that a lookup with an unknown key changes whenever any
    /// of its possible results does.
    pub(super) fn define_mapping(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let mapping = self.scope(scope)?.template.section("Mappings").get(name);
        Ok(self.unresolved("Mappings", json!(mapping)))
    }

    /// The same for a whole section, where it is not known which part of it is meant.
    pub(super) fn define_section(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let section = self.scope(scope)?.template.section(name);
        let parameters = self.parameter_values(scope)?;
        Ok(self.unresolved(name, json!([section, parameters])))
    }
}

fn has_transform(fields: &serde_json::Map<String, Value>) -> bool {
    fields.keys().any(|name| name.starts_with("Fn::"))
}
