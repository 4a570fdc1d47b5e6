//! Streams a list of resources, keeping only the few that bear on access.

use std::collections::HashSet;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::identities::{Names, PlannedIdentity};
use super::resource::{ConfiguredFields, PlannedChange, Resource, ResourceKind};
use crate::access::IamArn;

/// A list of changes or of state resources, with the irrelevant ones dropped as they pass.
#[derive(Default)]
pub struct Relevant {
    pub resources: Vec<Resource>,
    pub identities: Vec<PlannedIdentity>,
    pub roles_with_path: HashSet<IamArn>,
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
            self.keep(item).map_err(serde::de::Error::custom)?;
        }
        Ok(self)
    }
}

#[derive(Default)]
struct Item {
    address: String,
    mode: String,
    type_name: Option<String>,
    action_reason: Option<String>,
    change: Option<Box<RawValue>>,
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
            // Terraform writes the type first. After `jq -S` it comes late, and the body is held until then.
            let may_matter = self
                .type_name
                .as_deref()
                .is_none_or(|name| ResourceKind::of(name).is_some());
            match field.as_str() {
                "address" => self.address = fields.next_value()?,
                "mode" => self.mode = fields.next_value()?,
                "type" => self.type_name = fields.next_value()?,
                "action_reason" => self.action_reason = fields.next_value()?,
                "change" if may_matter => self.change = fields.next_value()?,
                "values" if may_matter => self.values = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

impl Relevant {
    fn keep(&mut self, item: Item) -> serde_json::Result<()> {
        let (type_name, is_change) = (item.type_name.unwrap_or_default(), item.change.is_some());
        let (Some(kind), Some(body)) = (ResourceKind::of(&type_name), item.change.or(item.values))
        else {
            return Ok(());
        };
        let (json, address, is_data_source) = (body.get(), item.address, item.mode == "data");
        if matches!(kind, ResourceKind::Role | ResourceKind::User) {
            let changing = if is_change {
                serde_json::from_str::<PlannedIdentity>(json)?.if_changing()
            } else {
                Err(serde_json::from_str(json)?)
            };
            match changing {
                Ok(mut identity) => {
                    (identity.address, identity.is_role) = (address, kind == ResourceKind::Role);
                    self.identities.push(identity);
                }
                Err(names) => self
                    .roles_with_path
                    .extend(names.and_then(Names::arn_with_path)),
            }
        } else if kind.may_matter(json) {
            let mut change: PlannedChange = if is_change {
                serde_json::from_str(json)?
            } else {
                PlannedChange::none(serde_json::from_str(json)?)
            };
            for values in [&mut change.before, &mut change.after]
                .into_iter()
                .filter_map(|values| values.as_object_mut())
            {
                values.remove("yaml_body_parsed");
            }
            let resource = Resource {
                address,
                kind,
                is_awscc: type_name.starts_with("awscc_"),
                is_data_source,
                action_reason: item.action_reason,
                change,
                provider: None,
                provider_region: None,
                configured: ConfiguredFields::default(),
                bodies: Default::default(),
            };
            self.resources
                .extend(Some(resource).filter(Resource::bears_on_access));
        }
        Ok(())
    }
}
