//! One resource instance of a plan, and the helpers that read its values.

use std::cell::OnceCell;

use serde_json::Value;

use super::change::{Action, PlannedChange};
use super::expressions::Expressions;
use super::kind::ResourceKind;
use crate::access::BeforeAfter;
use crate::sources::manifest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

pub const SIDES: BeforeAfter<Side> = BeforeAfter {
    before: Side::Before,
    after: Side::After,
};

pub struct Resource {
    pub address: String,
    pub kind: ResourceKind,
    pub is_awscc: bool,
    pub is_data_source: bool,
    /// An earlier `create_before_destroy` left this old copy behind, under its successor's address.
    pub is_deposed: bool,
    pub action_reason: Option<String>,
    pub change: PlannedChange,
    /// The key of its provider configuration. A resource that has left the configuration has none.
    pub provider: Option<String>,
    /// The region that its provider's configuration states.
    pub provider_region: Option<String>,
    pub expressions: Expressions,
    /// The objects in `yaml_body`, which are parsed when they are first needed.
    pub bodies: BeforeAfter<OnceCell<Vec<Value>>>,
}

impl Resource {
    pub fn action(&self) -> Action {
        self.change.action
    }

    /// Gives null where the resource does not exist. One that Terraform only forgets still exists.
    pub fn values(&self, side: Side) -> &Value {
        let change = &self.change;
        let uses_before = if self.is_data_source {
            // A data source may be read again during the apply, and what it gave last is the best guide.
            !change.before.is_null()
        } else {
            side == Side::Before || change.action == Action::Forget
        };
        if uses_before {
            &change.before
        } else {
            &change.after
        }
    }

    /// This is false for a manifest that turns out to hold nothing of interest.
    pub fn bears_on_access(&self) -> bool {
        let matters = |object: &Value| {
            manifest::is_namesake(object)
                || manifest::kind(object).is_some_and(|kind| kind.ends_with("NodeClass"))
                || matches!(manifest::rbac_object(object), Some(Ok(rbac)) if rbac.may_make_admins())
        };
        self.kind != ResourceKind::KubectlManifest
            || SIDES
                .iter()
                .any(|&side| self.objects(side).iter().any(matters))
    }

    /// The Kubernetes objects in a manifest resource. A body that is not valid fails the apply, and
    /// so harms nothing.
    pub fn objects(&self, side: Side) -> &[Value] {
        match self.kind {
            ResourceKind::Manifest => self
                .values(side)
                .get("manifest")
                .map_or(&[], std::slice::from_ref),
            ResourceKind::KubectlManifest => {
                let body = |side| text(self.values(side), "/yaml_body");
                let parsed = if body(side) == body(Side::Before) {
                    &self.bodies.before
                } else {
                    &self.bodies.after
                };
                parsed.get_or_init(|| {
                    body(side)
                        .and_then(|body| manifest::objects(body).ok())
                        .unwrap_or_default()
                })
            }
            _ => &[],
        }
    }

    /// Whether the apply deletes the Kubernetes object. With `apply_only`, kubectl leaves it there.
    pub fn deletes_object(&self) -> bool {
        self.action().deletes() && self.change.before.get("apply_only") != Some(&Value::Bool(true))
    }

    /// The address as the configuration spells it, without `count` and `for_each` keys.
    pub fn configured_address(&self) -> String {
        let mut address = String::new();
        let mut in_key = false;
        let mut in_quotes = false;
        let mut is_escaped = false;
        for c in self.address.chars() {
            match c {
                _ if is_escaped => is_escaped = false,
                '\\' => is_escaped = true,
                '"' => in_quotes = !in_quotes,
                '[' | ']' if !in_quotes => in_key = c == '[',
                _ if !in_key => address.push(c),
                _ => {}
            }
        }
        address
    }

    /// The root module's call that this resource is under.
    pub fn top_module(&self) -> Option<&str> {
        self.address.strip_prefix("module.")?.split('.').next()
    }

    pub fn is_managed_cluster(&self) -> bool {
        self.kind == ResourceKind::Cluster && !self.is_data_source
    }
}

pub fn text<'a>(values: &'a Value, pointer: &str) -> Option<&'a str> {
    values.pointer(pointer)?.as_str()
}

/// The `aws` provider spells a nested object as a list of one, and `awscc` does not.
pub fn block<'a>(values: &'a Value, name: &str) -> Option<&'a Value> {
    let value = values.get(name)?;
    let block = value.get(0).unwrap_or(value);
    block.is_object().then_some(block)
}

pub fn items(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub fn strings(list: Option<&Value>) -> Vec<String> {
    items(list)
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}
