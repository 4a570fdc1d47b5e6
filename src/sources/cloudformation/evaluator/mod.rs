//! Works out the values in one side's templates, as CloudFormation would when it deploys them.
//!
//! A value is a tree of lists, objects and strings. `Null` is `AWS::NoValue`. What cannot be known
//! becomes a marker inside a string (see [`super::unknown`]).

mod attributes;
mod conditions;
mod functions;
mod inputs;
#[cfg(test)]
mod properties;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::given::Given;
use super::references::{MAX_REFERENCE_DEPTH, circle_error, depth_error};
use super::scope::{Scope, ScopeId};
use super::syntax::BYTES_PER_VALUE;
use super::template::Fields;
use super::unknown::{Doubt, Unknown, Unknowns, is_marker_char};

/// A few references that each join another one twice would otherwise fill any memory.
const MAX_RESOLVED_BYTES: usize = 256 << 20;
/// Counted through references, so that no input can overflow the call stack.
const MAX_NESTING: usize = 512;

/// What the evaluation of the old and the new side have in common.
pub struct Shared<'a> {
    pub given: &'a Given,
    pub unknowns: Unknowns,
    /// The partition to assume where neither the region nor `--parameter` shows it.
    pub partition: &'a str,
    /// The account to assume for a stack that does not state its own.
    pub account: Option<&'a str>,
    /// From `--resources`, by the address of each resource on the old side.
    pub physical_ids: HashMap<String, &'a str>,
    /// The same IDs, by the marker of each resource. The new side has that marker too unless the
    /// resource is replaced.
    pub physical_names: HashMap<String, &'a str>,
    /// The names of all imports that were met, each of which `--parameter` may give.
    pub imports: BTreeSet<String>,
}

impl<'a> Shared<'a> {
    pub fn new(given: &'a Given) -> Self {
        Self {
            given,
            unknowns: Unknowns::default(),
            partition: "aws",
            account: None,
            physical_ids: HashMap::new(),
            physical_names: HashMap::new(),
            imports: BTreeSet::new(),
        }
    }
}

/// Something that a template defines once and may refer to many times.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Definition {
    Parameter,
    Condition,
    Mapping,
    Section,
    Resource,
    Output,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Reference {
    scope: ScopeId,
    definition: Definition,
    name: String,
}

pub struct Evaluator<'a, 's> {
    scopes: &'a [Scope<'a>],
    shared: &'a mut Shared<'s>,
    /// The output behind each export, by [`Self::export_key`].
    exports: HashMap<String, (ScopeId, &'a str)>,
    resolved: HashMap<Reference, Value>,
    /// The references that led to the current one.
    chain: Vec<Reference>,
    nesting: usize,
    resolved_bytes: usize,
}

impl<'a, 's> Evaluator<'a, 's> {
    pub fn new(scopes: &'a [Scope<'a>], shared: &'a mut Shared<'s>) -> Result<Self> {
        let mut evaluator = Self {
            scopes,
            shared,
            exports: HashMap::new(),
            resolved: HashMap::new(),
            chain: Vec::new(),
            nesting: 0,
            resolved_bytes: 0,
        };
        evaluator.find_exports()?;
        Ok(evaluator)
    }

    pub fn unknowns(&self) -> &Unknowns {
        &self.shared.unknowns
    }

    fn scope(&self, id: ScopeId) -> Result<&'a Scope<'a>> {
        self.scopes.get(id).context("a nested stack is missing")
    }

    pub fn evaluate(&mut self, scope: ScopeId, node: &Value) -> Result<Value> {
        ensure!(
            self.nesting < MAX_NESTING,
            "its functions and references are nested past the limit of {MAX_NESTING} levels"
        );
        self.nesting += 1;
        let value = match node {
            Value::String(text) => self.literal(text).map(Value::from),
            Value::Array(items) => self.list(scope, items),
            Value::Object(fields) => self.object(scope, fields),
            other => Ok(other.clone()),
        };
        self.nesting -= 1;
        value
    }

    fn literal(&mut self, text: &str) -> Result<String> {
        ensure_no_marker(text)?;
        Ok(self.with_dynamic_references(text))
    }

    fn list(&mut self, scope: ScopeId, items: &[Value]) -> Result<Value> {
        let mut values = self.each(scope, items)?;
        values.retain(|value| !value.is_null());
        Ok(Value::Array(values))
    }

    fn each(&mut self, scope: ScopeId, items: &[Value]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.push(self.evaluate(scope, item)?);
        }
        Ok(values)
    }

    fn object(&mut self, scope: ScopeId, fields: &Fields) -> Result<Value> {
        if fields.len() == 1
            && let Some((name, argument)) = fields.iter().next()
            && is_function(name, argument)
        {
            return self.call(scope, name, argument);
        }
        let mut values = Fields::new();
        for (name, field) in fields {
            let value = self.evaluate(scope, field)?;
            if !value.is_null() {
                values.insert(name.clone(), value);
            }
        }
        // Fn::Transform and Fn::ForEach may rewrite whatever stands beside them.
        match fields.keys().find(|name| name.starts_with("Fn::")) {
            Some(function) => Ok(self.unresolved(function, Value::Object(values))),
            None => Ok(Value::Object(values)),
        }
    }

    /// Works a definition out once, however often it is referred to.
    fn resolve(&mut self, scope: ScopeId, definition: Definition, name: &str) -> Result<Value> {
        let reference = Reference {
            scope,
            definition,
            name: name.to_owned(),
        };
        if let Some(value) = self.resolved.get(&reference) {
            let value = value.clone();
            self.spend(size_of(&value))?;
            return Ok(value);
        }
        // Each template was checked when it was read, but references also run between stacks.
        if let Some(start) = self.chain.iter().position(|link| *link == reference) {
            let circle = self.chain.iter().skip(start);
            bail!(circle_error(circle.map(|link| link.name.as_str())));
        }
        // The last link may be a parameter, which refers to nothing.
        if self.chain.len() > MAX_REFERENCE_DEPTH + 1 {
            bail!(depth_error(&self.chain.first().unwrap_or(&reference).name));
        }
        self.chain.push(reference.clone());
        let value = match definition {
            Definition::Parameter => self.define_parameter(scope, name),
            Definition::Condition => self.define_condition(scope, name),
            Definition::Mapping => self.define_mapping(scope, name),
            Definition::Section => self.define_section(scope, name),
            Definition::Resource => self.define_resource(scope, name),
            Definition::Output => self.define_output(scope, name),
        }?;
        self.chain.pop();
        self.resolved.insert(reference, value.clone());
        Ok(value)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.resolved_bytes = self.resolved_bytes.saturating_add(bytes);
        ensure!(
            self.resolved_bytes <= MAX_RESOLVED_BYTES,
            "its values grow past the limit of {} MiB when they are resolved",
            MAX_RESOLVED_BYTES >> 20
        );
        Ok(())
    }

    fn unknown(&mut self, identity: Value, unknown: Unknown) -> Value {
        self.shared.unknowns.marker(&identity, unknown).into()
    }

    /// The result of a function that could not be worked out. It equals the result of the same
    /// function on the same values.
    fn unresolved(&mut self, function: &str, arguments: Value) -> Value {
        self.result_of(function, arguments, Doubt::Unresolved)
    }

    /// The same, for a function that adds no doubt of its own, such as splitting an import.
    fn derived(&mut self, function: &str, arguments: Value) -> Value {
        let doubt = self.unknowns().doubt_in(&arguments);
        let doubt = doubt.map_or(Doubt::Attribute, |doubt| doubt.max(Doubt::Attribute));
        self.result_of(function, arguments, doubt)
    }

    fn result_of(&mut self, function: &str, arguments: Value, doubt: Doubt) -> Value {
        let cause = self.unknowns().worst_in(&arguments);
        let unknown = Unknown {
            parameter: cause.and_then(|cause| cause.parameter.clone()),
            ..Unknown::new(doubt, function)
        };
        self.unknown(json!(["result", function, arguments]), unknown)
    }
}

fn is_function(name: &str, argument: &Value) -> bool {
    // In an IAM policy, Condition is an object.
    name == "Ref" || name.starts_with("Fn::") || (name == "Condition" && argument.is_string())
}

fn ensure_no_marker(text: &str) -> Result<()> {
    ensure!(
        text.is_ascii() || !text.contains(is_marker_char),
        "it holds a Unicode noncharacter between U+FDD0 and U+FDE1"
    );
    Ok(())
}

/// Roughly the bytes that a copy takes.
fn size_of(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| name.len() + size_of(field))
            .sum(),
        _ => 0,
    };
    BYTES_PER_VALUE + content
}
