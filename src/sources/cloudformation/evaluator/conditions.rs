//! Conditions. Each comes out as `"true"`, `"false"`, or a marker if it rests on something unknown.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Definition, Evaluator};
use crate::sources::cloudformation::resource_type::flag;
use crate::sources::cloudformation::scope::ScopeId;
use crate::sources::cloudformation::template::visit_strings;
use crate::sources::cloudformation::unknown::{Doubt, is_known, may_equal};

fn truth(holds: bool) -> Value {
    holds.to_string().into()
}

/// `Fn::And`, `Fn::Or` or `Fn::Not`. `None` if an unknown operand decides the result.
pub fn combine(function: &str, operands: &[Value]) -> Option<Value> {
    let operands: Vec<Option<bool>> = operands.iter().map(flag).collect();
    let deciding_value = match (function, operands.as_slice()) {
        ("Fn::Not", [operand]) => return Some(truth(!(*operand)?)),
        ("Fn::And", [_, ..]) => false,
        ("Fn::Or", [_, ..]) => true,
        _ => return None,
    };
    if operands.contains(&Some(deciding_value)) {
        Some(truth(deciding_value))
    } else if operands.contains(&None) {
        None
    } else {
        Some(truth(!deciding_value))
    }
}

impl Evaluator<'_, '_> {
    pub fn condition(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        self.resolve(scope, Definition::Condition, name)
    }

    pub(super) fn define_condition(&mut self, scope: ScopeId, name: &str) -> Result<Value> {
        let definition = self.scope(scope)?.template.section("Conditions").get(name);
        let value = match definition {
            Some(node) => self.evaluate(scope, node)?,
            // A transform in that section may generate it.
            None => self.resolve(scope, Definition::Section, "Conditions")?,
        };
        match flag(&value) {
            Some(holds) => Ok(truth(holds)),
            None if self.unknowns().doubt_in(&value) == Some(Doubt::Unresolved) => Ok(value),
            None => Ok(self.unresolved("Condition", json!([name, value]))),
        }
    }

    /// The value of a block that a transform expands, with the values of the conditions that it
    /// may name. A resource names its condition in a plain string, which nothing else resolves.
    pub fn with_its_conditions(&mut self, scope: ScopeId, block: &Value) -> Result<Value> {
        let conditions = self.scope(scope)?.template.section("Conditions");
        let mut names = Vec::new();
        visit_strings(block, &mut |text| names.push(text));
        let mut values = vec![self.evaluate(scope, block)?];
        for name in names {
            if conditions.contains_key(name) {
                values.push(self.condition(scope, name)?);
            }
        }
        Ok(Value::Array(values))
    }

    /// `Fn::If`.
    pub(super) fn choose(
        &mut self,
        scope: ScopeId,
        condition: &str,
        if_true: &Value,
        if_false: &Value,
    ) -> Result<Value> {
        let condition = self.condition(scope, condition)?;
        if let Some(holds) = flag(&condition) {
            return self.evaluate(scope, if holds { if_true } else { if_false });
        }
        let if_true = self.evaluate(scope, if_true)?;
        let if_false = self.evaluate(scope, if_false)?;
        if if_true == if_false {
            return Ok(if_true);
        }
        Ok(self.unresolved("Fn::If", json!([condition, if_true, if_false])))
    }

    /// `Fn::Equals`. `None` if that cannot be told.
    pub(super) fn equals(&self, left: &Value, right: &Value) -> Option<Value> {
        if left == right {
            return Some(truth(true));
        }
        let may_be_equal = match (left.as_str(), right.as_str()) {
            (Some(text), Some(known)) if is_known(known) => self.may_be(text, known),
            (Some(known), Some(text)) if is_known(known) => self.may_be(text, known),
            _ => [left, right]
                .iter()
                .any(|side| self.unknowns().doubt_in(side).is_some()),
        };
        if may_be_equal {
            None
        } else {
            Some(truth(false))
        }
    }

    fn may_be(&self, text: &str, known: &str) -> bool {
        // Nested templates often ask whether a parameter is empty, and what AWS generates never is.
        let mut unknowns = self.unknowns().in_text(text);
        let is_never_empty = unknowns.any(|unknown| unknown.doubt <= Doubt::Attribute);
        may_equal(text, known) && !(known.is_empty() && is_never_empty)
    }
}
