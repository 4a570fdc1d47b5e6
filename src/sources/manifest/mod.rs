//! Fills in facts from files as users keep them: manifests, rendered folders, patches, eksctl
//! configs, ACK's objects and the bare text of a key.
//!
//! A [`Manifest`] is one file. The old file or the live cluster becomes a [`Base`], and applying
//! the new file to that gives a proposal for the rules to judge.

mod ack;
mod apply;
mod bare_key;
mod base;
mod config_map;
mod eks_change;
mod eksctl;
mod entry;
mod forms;
mod mappings;
mod node_group;
mod objects;
mod placeholders;
mod stated;
mod unread;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub use base::Base;
pub use config_map::{document, is_namesake};
pub use objects::{kind, metadata, objects};
pub use placeholders::Placeholders;

use crate::access::{RbacObject, RoleUse};
use crate::aws_auth::{NAME, NAMESPACE};
use crate::sources::foreign::with_command;
use crate::text::{listed, shown};
use bare_key::BareKey;
use stated::Stated;
use unread::Unread;

pub const MAX_BYTES: u64 = 32 << 20;

/// What one file holds that bears on access.
#[derive(Default)]
pub struct Manifest {
    map: MapPart,
    rbac: Vec<Arc<RbacObject>>,
    stated: Stated,
    /// The roles that Karpenter's and Auto Mode's node classes use.
    role_uses: Vec<RoleUse>,
    unread: Vec<Unread>,
    /// The kind and name of each object, for a message that says what the file lacks.
    descriptions: Vec<String>,
    /// The command that renders the file, if an object in it only points at other files.
    renderer: Option<&'static str>,
}

/// What a file holds of aws-auth itself.
#[derive(Default)]
enum MapPart {
    Whole(Value),
    BareKey(BareKey),
    /// A document with no kind, which can only be a merge patch.
    Fragment(Value),
    #[default]
    Absent,
}

impl Manifest {
    pub fn read(text: &str) -> Result<Self> {
        if let Some(key) = BareKey::recognize(text) {
            return Ok(Self {
                map: MapPart::BareKey(key),
                ..Self::default()
            });
        }
        let mut objects = objects(text).or_else(|error| {
            forms::refuse_text(text)?;
            Err(error)
        })?;
        let mut manifest = Self::default();
        for object in objects.iter().filter(|object| kind(object).is_some()) {
            manifest.descriptions.push(described(object));
            manifest.renderer = manifest.renderer.or(renderer_of(object));
            manifest.rbac.extend(rbac_object(object).transpose()?);
            manifest.role_uses.extend(node_class_use(object));
        }
        if let Some(map) = take_one(&mut objects, "aws-auth ConfigMaps", is_the_map)? {
            manifest.map = MapPart::Whole(map);
        }
        if let Some(config) = take_one(&mut objects, "ClusterConfigs", eksctl::is_cluster_config)? {
            manifest.stated = eksctl::read(&config)?;
        }
        let of_ack: Vec<Value> = objects.extract_if(.., |it| ack::is_read(it)).collect();
        ack::read_into(&mut manifest.stated, &of_ack)?;

        if matches!(manifest.map, MapPart::Absent) && !manifest.stated.has_cluster_config {
            manifest.take_fragment(&mut objects, text)?;
        }
        manifest.unread = objects.iter().flat_map(unread::parts_of).collect();
        if matches!(manifest.map, MapPart::Absent) && manifest.stated.is_empty() {
            manifest.refuse_other_forms(text)?;
        }
        Ok(manifest)
    }

    /// Fails if the file is for another cluster.
    pub fn is_of(&mut self, cluster: Option<&str>) -> Result<()> {
        self.stated.ensure_is_for(cluster)
    }

    /// Lists what the file holds, if that is objects and none of them is or adds to the map.
    pub fn instead_of_the_map(&self) -> Option<String> {
        let lacks_the_map = matches!(self.map, MapPart::Absent) && !self.stated.has_cluster_config;
        (lacks_the_map && !self.descriptions.is_empty()).then(|| listed(&self.descriptions, 3))
    }

    fn take_fragment(&mut self, objects: &mut Vec<Value>, text: &str) -> Result<()> {
        let is_fragment = |object: &Value| {
            kind(object).is_none() && metadata(object, "name").is_none_or(|name| name == NAME)
        };
        for object in objects.iter().filter(|object| is_fragment(object)) {
            if !config_map::may_be_a_patch(object) {
                forms::refuse_text(text)?;
                forms::refuse_kindless(object)?;
            }
        }
        if let Some(fragment) = take_one(objects, "objects with no kind", is_fragment)? {
            self.map = MapPart::Fragment(fragment);
        }
        Ok(())
    }

    /// For a file with nothing to judge, this names what it is instead, if anything shows that.
    fn refuse_other_forms(&self, text: &str) -> Result<()> {
        forms::refuse_text(text)?;
        match self.unread.iter().find_map(Unread::refusal) {
            Some(refusal) => bail!("{}", refusal.trim_end_matches('.')),
            None => Ok(()),
        }
    }

    fn lacks_the_map(&self) -> anyhow::Error {
        if matches!(self.map, MapPart::Fragment(_)) {
            return with_command(
                "it has no kind, so it may be a patch or a chart's values, and the whole ConfigMap \
                 is needed here. To get it",
                forms::GET_THE_MAP,
            );
        }
        let mut message = format!("it holds no ConfigMap named {NAME} in {NAMESPACE}");
        if !self.descriptions.is_empty() {
            message += &format!(", only {}", listed(&self.descriptions, 3));
        }
        if let Some(command) = self.renderer {
            message += &format!(". Render it first: {command}");
        }
        with_command(
            &format!("{message}. To get the live map"),
            forms::GET_THE_MAP,
        )
    }
}

/// Gives the command that renders an object which only points at other files.
fn renderer_of(object: &Value) -> Option<&'static str> {
    match kind(object)? {
        "Kustomization" | "Component" => Some("kubectl kustomize FOLDER"),
        "HelmRelease" => Some("helm template"),
        "Application" => Some("argocd app manifests NAME"),
        _ => None,
    }
}

/// A manifest may leave its namespace to `kubectl -n` or to Kustomize.
fn is_the_map(object: &Value) -> bool {
    is_namesake(object) && metadata(object, "namespace").is_none_or(|name| name == NAMESPACE)
}

fn take_one(
    objects: &mut Vec<Value>,
    plural: &str,
    is_wanted: impl Fn(&Value) -> bool,
) -> Result<Option<Value>> {
    let mut found: Vec<Value> = objects.extract_if(.., |object| is_wanted(object)).collect();
    ensure!(
        found.len() <= 1,
        "it holds {} {plural}; keep one",
        found.len()
    );
    Ok(found.pop())
}

/// Gives `None` for an object that is no ClusterRole or ClusterRoleBinding.
pub fn rbac_object(object: &Value) -> Option<Result<Arc<RbacObject>>> {
    let is_rbac = matches!(kind(object)?, "ClusterRole" | "ClusterRoleBinding");
    if !is_rbac || metadata(object, "name").is_none() {
        return None;
    }
    let read = RbacObject::read(object).map(Arc::new);
    Some(read.with_context(|| format!("{} is not valid", shown(&described(object)))))
}

/// Whether this is a node class of Karpenter or of Auto Mode.
pub fn is_node_class(object: &Value) -> bool {
    matches!(kind(object), Some("EC2NodeClass" | "NodeClass"))
}

fn node_class_use(object: &Value) -> Option<RoleUse> {
    if !is_node_class(object) {
        return None;
    }
    let role = object.pointer("/spec/role")?.as_str()?;
    Some(RoleUse {
        origin: format!("{} {}", kind(object)?, metadata(object, "name")?),
        role_name: role.rsplit('/').next()?.to_owned(),
    })
}

fn described(object: &Value) -> String {
    let mut description = format!("kind \"{}\"", kind(object).unwrap_or_default());
    if let Some(name) = metadata(object, "name") {
        description += &format!(" named \"{name}\"");
    }
    if let Some(namespace) = metadata(object, "namespace") {
        description += &format!(" in namespace {namespace}");
    }
    description
}
