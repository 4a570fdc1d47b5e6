//! Streams a plan's list of resources, and keeps only the few that bear on access.
//!
//! A plan can run to hundreds of megabytes, so each resource is dropped as early as it can be: by
//! its type, then by a search of its text, and only then by its parsed values.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::change::PlannedChange;
use super::expressions::Expressions;
use super::helm::Release;
use super::kind::ResourceKind;
use super::principals::{PrincipalKind, Principals};
use super::resource::Resource;
use super::shape;
use crate::text::shown;

const WRONG_SHAPE: &str = "its values do not have the shape that Terraform gives them";

/// What is kept of a list of changes, or of the resources in a state.
#[derive(Default)]
pub struct Relevant {
    pub resources: Vec<Resource>,
    pub principals: Principals,
    pub releases: Vec<Release>,
    /// What is wrong with the first resource that is malformed.
    pub fault: Option<String>,
}

impl<'de> Deserialize<'de> for Relevant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Relevant {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of resources")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Item>()? {
            if let Err(fault) = self.keep(&item) {
                let address = match item.address.as_str() {
                    "" => "a resource".to_owned(),
                    address => shown(address),
                };
                self.fault
                    .get_or_insert_with(|| format!("{address} is malformed: {fault}"));
            }
        }
        Ok(self)
    }
}

/// One element of the list, with its values still unparsed.
#[derive(Default)]
struct Item {
    address: String,
    mode: Option<String>,
    type_name: Option<String>,
    is_deposed: bool,
    action_reason: Option<String>,
    /// A planned change has this.
    change: Option<Box<RawValue>>,
    /// A resource in a state has this instead.
    values: Option<Box<RawValue>>,
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Item {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a resource")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(field) = fields.next_key::<String>()? {
            // Terraform writes the type first. After `jq -S` it comes late, so the body is held until then.
            let may_matter = self
                .type_name
                .as_deref()
                .is_none_or(|name| ResourceKind::of(name).is_some());
            match field.as_str() {
                "address" => self.address = fields.next_value()?,
                "mode" => self.mode = fields.next_value()?,
                "type" => self.type_name = fields.next_value()?,
                "deposed" | "deposed_key" => {
                    let key: Option<String> = fields.next_value()?;
                    self.is_deposed = key.is_some_and(|key| !key.is_empty());
                }
                "action_reason" => self.action_reason = fields.next_value()?,
                "change" if may_matter => self.change = fields.next_value()?,
                "values" if may_matter => self.values = fields.next_value()?,
                _ => {
                    fields.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(self)
    }
}

impl Relevant {
    /// The error says what is wrong with the item. serde's own text may quote a secret, so it is
    /// never passed on.
    fn keep(&mut self, item: &Item) -> Result<(), String> {
        let type_name = item.type_name.as_deref().ok_or("it has no type")?;
        let Some(kind) = ResourceKind::of(type_name) else {
            return Ok(());
        };
        let is_data_source = match item.mode.as_deref() {
            None | Some("managed") => false,
            Some("data") => true,
            Some(_) => return Err("its mode is neither managed nor data".to_owned()),
        };
        if item.address.is_empty() {
            return Err("it has no address".to_owned());
        }
        let is_change = item.change.is_some();
        let body = item.change.as_ref().or(item.values.as_ref());
        let json = body.ok_or("it has no change and no values")?.get();

        if let Some(principal) = PrincipalKind::of(kind) {
            let kept = if is_change {
                self.principals.add_change(&item.address, principal, json)
            } else {
                self.principals.add_stored(json)
            };
            return kept.map_err(|fault| fault.unwrap_or(WRONG_SHAPE).to_owned());
        }
        // In a state, a deposed copy is only waiting for a later plan to delete it.
        if !kind.may_matter(json) || (item.is_deposed && !is_change) {
            return Ok(());
        }
        let parsed = if is_change {
            serde_json::from_str(json)
        } else {
            serde_json::from_str(json).map(PlannedChange::unchanged)
        };
        let mut change: PlannedChange = parsed.map_err(|_| WRONG_SHAPE)?;
        for values in [&mut change.before, &mut change.after] {
            // This is a second copy of `yaml_body`, and would double the memory that is held.
            if let Some(fields) = values.as_object_mut() {
                fields.remove("yaml_body_parsed");
            }
        }
        let resource = Resource {
            address: item.address.clone(),
            kind,
            is_awscc: type_name.starts_with("awscc_"),
            is_data_source,
            is_deposed: item.is_deposed,
            action_reason: item.action_reason.clone(),
            change,
            provider: None,
            provider_region: None,
            expressions: Expressions::default(),
            bodies: Default::default(),
        };
        if let Some(fault) = shape::fault(&resource) {
            return Err(fault);
        }
        if kind == ResourceKind::HelmRelease {
            self.releases.extend(Release::of(resource, json));
        } else if resource.bears_on_access() {
            self.resources.push(resource);
        }
        Ok(())
    }
}
