//! The stacks of one side as a flat list, in which nested stacks and their parents name each other
//! by index.

use std::collections::HashMap;

use super::assembly::{Assembly, RootStack, Stack};
use super::template::{Template, text_at};

pub type ScopeId = usize;

/// One use of a template. The names in it have their meaning only here.
pub struct Scope<'a> {
    pub root: &'a RootStack,
    pub template: &'a Template,
    /// The root's key, and then the logical ID of each nested stack on the path down to this one.
    pub address: Vec<&'a str>,
    /// The parent stack, and the logical ID that this stack has there.
    pub parent: Option<(ScopeId, &'a str)>,
    pub nested: HashMap<&'a str, ScopeId>,
}

/// Each stack comes before the stacks nested in it.
pub fn scopes(assembly: &Assembly) -> Vec<Scope<'_>> {
    let mut scopes = Vec::new();
    for root in &assembly.roots {
        add(&mut scopes, root, &root.stack, vec![&root.key], None);
    }
    scopes
}

fn add<'a>(
    scopes: &mut Vec<Scope<'a>>,
    root: &'a RootStack,
    stack: &'a Stack,
    address: Vec<&'a str>,
    parent: Option<(ScopeId, &'a str)>,
) -> ScopeId {
    let id = scopes.len();
    scopes.push(Scope {
        root,
        template: &stack.template,
        address: address.clone(),
        parent,
        nested: HashMap::new(),
    });
    for (logical_id, nested) in &stack.nested {
        let below = [address.as_slice(), &[logical_id]].concat();
        let nested_id = add(scopes, root, nested, below, Some((id, logical_id)));
        if let Some(scope) = scopes.get_mut(id) {
            scope.nested.insert(logical_id, nested_id);
        }
    }
    id
}

impl Scope<'_> {
    /// A name for a resource that no other resource on this side has, such as `Eks.Inner.Admin`.
    pub fn address_of(&self, logical_id: &str) -> String {
        let stacks = self.address.iter().filter(|part| !part.is_empty());
        let parts: Vec<&str> = stacks.copied().chain([logical_id]).collect();
        parts.join(".")
    }

    /// Where a reader finds a resource: its construct's path if CDK made it, or else its address.
    pub fn origin_of(&self, logical_id: &str) -> String {
        let in_template = self
            .template
            .resource(logical_id)
            .and_then(|resource| text_at(resource, "/Metadata/aws:cdk:path"));
        let in_manifest = match self.root.construct_paths.get(logical_id).map(Vec::as_slice) {
            Some([only]) => Some(only.as_str()),
            _ => None,
        };
        match in_template.or(in_manifest) {
            Some(path) => format!("{path} ({logical_id})"),
            None => self.address_of(logical_id),
        }
    }
}
