//! Decodes an AdmissionReview, keeping only what a verdict and its record need.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::access::{BeforeAfter, Caller, Facts, RbacObject};
use crate::aws_auth::{
    Annotations, Document, Key, Manager, NAME, NAMESPACE, RecentReadings, Takeover,
};
use crate::rules::{RbacWrite, Write};

pub const API_VERSION: &str = "admission.k8s.io/v1";
/// This leaves room for the real keys, and for a few misspellings of them to warn about.
const MAX_KEPT_KEYS: usize = 16;

pub struct Review {
    pub uid: String,
    /// `None` for a write that cannot bear on access.
    pub attempt: Option<Attempt>,
}

/// A write that someone has asked the API server to make.
#[derive(Default)]
pub struct Attempt {
    pub old: Option<Document>,
    pub new: Option<Document>,
    pub object_uid: Option<String>,
    pub caller: Caller,
    pub dry_run: bool,
    pub field_manager: Option<String>,
    pub takeover: Option<Takeover>,
    /// A write to RBAC has this, and neither `old` nor `new`.
    pub rbac: Option<RbacWrite>,
}

impl Attempt {
    /// Returns the cluster before and after this write. `old` and `new` move into the result.
    pub fn take_states(
        &mut self,
        facts: &Facts,
        are_current: bool,
        recent: &RecentReadings,
    ) -> BeforeAfter {
        match &self.rbac {
            Some(write) => write.states(facts, are_current),
            None => facts.around_write_after(recent, self.old.take(), self.new.take()),
        }
    }

    pub fn write<'a>(&'a self, states: &'a BeforeAfter, time: jiff::Timestamp) -> Write<'a> {
        Write {
            caller: &self.caller,
            field_manager: self.field_manager.as_deref(),
            takeover: self.takeover.as_ref(),
            object: self.rbac.as_ref(),
            ..Write::between(states, time)
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    api_version: String,
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    operation: String,
    kind: Option<ObjectKind>,
    name: Option<String>,
    namespace: Option<String>,
    user_info: Option<UserInfo>,
    object: Option<Object>,
    old_object: Option<Object>,
    dry_run: Option<bool>,
    options: Option<Options>,
}

#[derive(Deserialize)]
struct ObjectKind {
    kind: String,
}

#[derive(Default, Deserialize)]
struct UserInfo {
    username: Option<String>,
    groups: Option<Vec<String>>,
    extra: Option<Extra>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Extra {
    canonical_arn: Option<Vec<String>>,
    session_name: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

#[derive(Deserialize)]
struct Object {
    #[serde(default)]
    metadata: Metadata,
    data: Option<KeptData>,
    immutable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    annotations: Option<Annotations>,
    managed_fields: Option<Vec<Manager>>,
}

/// The keys of a ConfigMap's data that bear on access. A legal one can hold a hundred thousand others.
#[derive(Default)]
struct KeptData(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for KeptData {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for KeptData {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a ConfigMap's data")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            let has_room = self.0.len() < MAX_KEPT_KEYS;
            let is_kept = Key::resembling(&name).is_some_and(|key| key.name() == name || has_room);
            if is_kept {
                self.0.insert(name, map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl Review {
    pub fn decode(body: &[u8]) -> Result<Self, String> {
        let Envelope {
            api_version,
            mut request,
        } = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        if api_version != API_VERSION {
            return Err(format!("apiVersion must be {API_VERSION}"));
        }
        let uid = std::mem::take(&mut request.uid);
        if uid.is_empty() {
            return Err("request.uid is empty".to_owned());
        }
        let attempt = match request.kind.as_ref().map(|kind| kind.kind.as_str()) {
            Some(kind @ ("ClusterRole" | "ClusterRoleBinding")) => {
                rbac_write(body, kind).map(|write| Attempt {
                    rbac: Some(write),
                    ..request.into_bare_attempt()
                })
            }
            _ if request.is_for_aws_auth() => Some(request.into_attempt()?),
            _ => None,
        };
        Ok(Self { uid, attempt })
    }
}

/// Returns `None` for an object that makes no admin. One that cannot be read is let through too,
/// as it would be if the guard were down.
fn rbac_write(body: &[u8], kind: &str) -> Option<RbacWrite> {
    let mut review: serde_json::Value = serde_json::from_slice(body).ok()?;
    let mut read = |pointer: &str| {
        let object = review.pointer_mut(pointer)?.as_object_mut()?;
        object.insert("kind".to_owned(), kind.into());
        Some(RbacObject::read(&std::mem::take(object).into()).map(Arc::new))
    };
    let old = read("/request/oldObject").transpose().ok()?;
    let new = read("/request/object").transpose().ok()?;
    let may_make_admins = old
        .iter()
        .chain(&new)
        .any(|object| object.may_make_admins());
    if !may_make_admins {
        return None;
    }
    RbacWrite::between(old, new)
}

fn first_non_empty<'a>(values: impl Iterator<Item = &'a Option<String>>) -> Option<&'a str> {
    values
        .flatten()
        .map(String::as_str)
        .find(|value| !value.is_empty())
}

impl Request {
    /// Deleting a collection sends no `request.name`, so the objects are asked too.
    fn is_for_aws_auth(&self) -> bool {
        let objects = || self.object.iter().chain(&self.old_object);
        let names = objects().map(|object| &object.metadata.name);
        let namespaces = objects().map(|object| &object.metadata.namespace);
        let is_config_map = self
            .kind
            .as_ref()
            .is_none_or(|kind| kind.kind == "ConfigMap");
        is_config_map
            && first_non_empty(names.chain([&self.name])) == Some(NAME)
            && first_non_empty(namespaces.chain([&self.namespace])) == Some(NAMESPACE)
    }

    fn into_attempt(mut self) -> Result<Attempt, String> {
        let (mut old, new) = match (
            self.operation.as_str(),
            self.old_object.take(),
            self.object.take(),
        ) {
            ("CREATE", _, new @ Some(_)) => (None, new),
            ("UPDATE", old @ Some(_), new @ Some(_)) => (old, new),
            ("DELETE", old @ Some(_), _) => (old, None),
            ("CREATE" | "UPDATE" | "DELETE", ..) => {
                return Err(format!(
                    "this {} lacks request.object or request.oldObject",
                    self.operation
                ));
            }
            _ => return Err("request.operation must be CREATE, UPDATE or DELETE".to_owned()),
        };
        let object_uid = old.as_mut().and_then(|old| old.metadata.uid.take());
        let old = old.map(Object::into_document);
        let new = new.map(Object::into_document);
        let mut attempt = self.into_bare_attempt();
        if let Some(new) = &new {
            let empty = Document::default();
            let old = old.as_ref().unwrap_or(&empty);
            if attempt.field_manager.is_none() {
                attempt.field_manager = new.writer_after(old).map(str::to_owned);
            }
            attempt.takeover = new.takeover_from(old, attempt.field_manager.as_deref());
        }
        Ok(Attempt {
            old,
            new,
            object_uid,
            ..attempt
        })
    }

    /// Keeps who writes and how, and leaves out the objects.
    fn into_bare_attempt(self) -> Attempt {
        let user = self.user_info.unwrap_or_default();
        let extra = user.extra.unwrap_or_default();
        let first = |values: Option<Vec<String>>| values?.into_iter().next();
        let caller = Caller {
            username: user.username.unwrap_or_default(),
            groups: user.groups.unwrap_or_default(),
            arn: first(extra.canonical_arn),
            session: first(extra.session_name),
        };
        let field_manager = self
            .options
            .and_then(|options| options.field_manager)
            .filter(|name| !name.is_empty());
        Attempt {
            caller,
            dry_run: self.dry_run.unwrap_or_default(),
            field_manager,
            ..Attempt::default()
        }
    }
}

impl Object {
    fn into_document(self) -> Document {
        let document = Document {
            data: self.data.unwrap_or_default().0,
            immutable: self.immutable.unwrap_or_default(),
            annotations: self.metadata.annotations.unwrap_or_default(),
            resource_version: self.metadata.resource_version,
            ..Document::default()
        };
        document.managed_by(self.metadata.managed_fields.unwrap_or_default())
    }
}
