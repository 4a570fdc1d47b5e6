//! What decides whether a resource exists, and whether it outlives its place in the template.

use std::collections::HashSet;

use serde_json::Value;

#[derive(Clone, Default)]
pub struct Existence {
    /// Those of its own and its stacks' conditions that could not be worked out.
    pub open_conditions: Vec<Value>,
    pub is_retained_on_delete: bool,
    pub is_retained_on_replace: bool,
    /// The nested stacks around it that are retained on delete, by address.
    pub retained_stacks: Vec<String>,
}

impl Existence {
    /// Whether CloudFormation leaves the resource as it is once no template holds it.
    /// `remaining_stacks` are the addresses of the nested stacks that exist by then.
    pub fn outlives_removal(&self, remaining_stacks: &HashSet<String>) -> bool {
        let is_removed = |stack: &String| !remaining_stacks.contains(stack);
        self.is_retained_on_delete || self.retained_stacks.iter().any(is_removed)
    }
}
