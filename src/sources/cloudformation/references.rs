//! Checks that the references in one template form no circle, and no chain past the limit.
//!
//! The evaluator follows only the references that bear on access. This check covers all of them,
//! because CloudFormation refuses a template with a circle anywhere in it.

use std::collections::HashMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::template::{SubPiece, Template, sub_pieces};
use crate::text::shown;

pub const MAX_REFERENCE_DEPTH: usize = 64;

/// Conditions have names of their own, so one may share its name with a resource.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target<'a> {
    Resource(&'a str),
    Condition(&'a str),
}

impl<'a> Target<'a> {
    fn name(self) -> &'a str {
        match self {
            Self::Resource(name) | Self::Condition(name) => name,
        }
    }
}

pub fn check(template: &Template) -> Result<()> {
    let mut walk = Walk {
        template,
        depths: HashMap::new(),
        chain: Vec::new(),
    };
    for name in template.section("Conditions").keys() {
        walk.depth_of(Target::Condition(name))?;
    }
    for name in template.section("Resources").keys() {
        walk.depth_of(Target::Resource(name))?;
    }
    Ok(())
}

pub fn circle_error<'a>(names: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let mut names: Vec<String> = names.map(shown).collect();
    names.extend(names.first().cloned());
    anyhow::anyhow!(
        "its references form a circle, which CloudFormation refuses: {}",
        names.join(" -> ")
    )
}

pub fn depth_error(name: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "the references from {} are past the limit of {MAX_REFERENCE_DEPTH} deep",
        shown(name)
    )
}

struct Walk<'a> {
    template: &'a Template,
    /// The longest chain of references that starts at each target.
    depths: HashMap<Target<'a>, usize>,
    /// The targets that led to the current one.
    chain: Vec<Target<'a>>,
}

impl<'a> Walk<'a> {
    /// `None` for a name that is a parameter, or that the template does not define.
    fn depth_of(&mut self, target: Target<'a>) -> Result<Option<usize>> {
        if let Some(depth) = self.depths.get(&target) {
            return Ok(Some(*depth));
        }
        let definition = match target {
            Target::Resource(name) => self.template.resource(name),
            Target::Condition(name) => self.template.section("Conditions").get(name),
        };
        let Some(definition) = definition else {
            return Ok(None);
        };
        if let Some(start) = self.chain.iter().position(|earlier| *earlier == target) {
            bail!(circle_error(
                self.chain.iter().skip(start).map(|link| link.name())
            ));
        }
        if self.chain.len() > MAX_REFERENCE_DEPTH {
            bail!(depth_error(self.chain.first().unwrap_or(&target).name()));
        }

        let mut referred = Vec::new();
        collect_targets(definition, &mut referred);
        self.chain.push(target);
        let mut depth = 0;
        for next in referred {
            if let Some(below) = self.depth_of(next)? {
                depth = depth.max(below + 1);
            }
        }
        self.chain.pop();
        if depth > MAX_REFERENCE_DEPTH {
            bail!(depth_error(target.name()));
        }
        self.depths.insert(target, depth);
        Ok(Some(depth))
    }
}

fn collect_targets<'a>(node: &'a Value, targets: &mut Vec<Target<'a>>) {
    let resource = |name: &'a str| Target::Resource(name.split('.').next().unwrap_or(name));
    match node {
        Value::Array(items) => {
            for item in items {
                collect_targets(item, targets);
            }
        }
        Value::Object(fields) => {
            for (key, argument) in fields {
                let first = argument.get(0).unwrap_or(argument).as_str();
                match (key.as_str(), first) {
                    // Metadata is free-form, and cfn-init's often names its own resource.
                    ("Metadata", _) => continue,
                    ("Ref" | "Fn::GetAtt", Some(name)) => targets.push(resource(name)),
                    ("Condition" | "Fn::If", Some(name)) => targets.push(Target::Condition(name)),
                    ("Fn::Sub", Some(text)) => {
                        let variables = argument.get(1).unwrap_or(&Value::Null);
                        for piece in sub_pieces(text) {
                            if let SubPiece::Variable(name) = piece
                                && variables.get(name).is_none()
                            {
                                targets.push(resource(name));
                            }
                        }
                    }
                    _ => {}
                }
                collect_targets(argument, targets);
            }
        }
        _ => {}
    }
}
