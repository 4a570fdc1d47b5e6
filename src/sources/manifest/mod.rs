//! Fills in facts from files as users keep them: manifests, rendered folders, patches, eksctl
//! configs and the bare text of a key.

mod config_map;
mod eksctl;
mod entries;
mod objects;
mod placeholders;
mod template;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub use config_map::{document, is_namesake};
pub use objects::{kind, metadata, objects};
pub use placeholders::Placeholders;

use super::foreign;
use crate::access::{BeforeAfter, Fact, Facts, IamArn, Map, Proposal, Rbac, RbacObject};
use crate::aws_auth::{AuthMap, Document, Key, NAME, NAMESPACE, Unreadable};
use crate::text::listed;
use entries::Stated;
use objects::api_version;
use placeholders::filled_from;

pub const MAX_BYTES: u64 = 32 << 20;

pub struct Manifest {
    content: Content,
    rbac: Vec<Arc<RbacObject>>,
    stated: Stated,
    /// Objects that bear on access, and are not read.
    pub unread: Vec<String>,
    /// What it holds, for a message that says what it lacks.
    described: Vec<String>,
}

enum Content {
    Map(Value),
    /// With no key where the list is empty.
    Bare(Option<Key>, String),
    Eksctl(Value),
    /// An object with no kind.
    Fragment(Value),
    OtherObjects,
    Nothing,
}

/// A state of the cluster that a manifest may be applied to.
#[derive(Default)]
pub struct Base {
    pub facts: Facts,
    pub placeholders: Placeholders,
    /// Whether the RBAC objects and access entries that the new manifest leaves out are deleted.
    is_from_file: bool,
    stated: Stated,
}

impl Base {
    pub fn live(facts: Facts) -> Self {
        Self {
            facts,
            ..Self::default()
        }
    }

    /// Fills in what the file does not hold from the live cluster.
    pub fn with_live(mut self, live: Facts) -> Self {
        let from_file = std::mem::replace(&mut self.facts, live);
        if from_file.map.is_whole() || !self.facts.map.is_whole() {
            self.facts.map = from_file.map;
        }
        self
    }

    pub fn states_entries(&self) -> bool {
        !self.stated.is_empty()
    }

    pub fn named_principals(&self) -> Vec<IamArn> {
        self.facts
            .named_principals()
            .chain(self.stated.principals())
            .collect()
    }

    /// With what its file states on top of what was read from EKS.
    pub fn as_stated(&self) -> Facts {
        let [_, eks] = self.stated.around(&self.stated, &self.facts.eks, false);
        Facts {
            eks,
            ..self.facts.clone()
        }
    }
}

/// A manifest, applied to a base.
pub struct Applied {
    pub proposal: Proposal,
    pub placeholders: Placeholders,
    /// Their access entries leave the file, and stay in EKS.
    pub left_in_eks: Vec<IamArn>,
}

impl Manifest {
    pub fn read(text: &str) -> Result<Self> {
        if let Some(key) = bare_key(text) {
            return Ok(Self {
                content: Content::Bare(key, text.to_owned()),
                rbac: Vec::new(),
                stated: Stated::default(),
                unread: Vec::new(),
                described: Vec::new(),
            });
        }
        let mut objects = objects(text).or_else(|error| foreign::refuse(text).and(Err(error)))?;
        let is_crossplanes = |object: &&Value| {
            kind(object).is_some_and(|kind| kind.starts_with("Access"))
                && api_version(object).is_some_and(|version| foreign::refuse(version).is_err())
        };
        let unread = objects
            .iter()
            .filter(is_crossplanes)
            .map(described)
            .collect();
        let rbac = objects
            .iter()
            .filter_map(rbac_object)
            .collect::<Result<_>>()?;
        let described = objects.iter().map(described).collect();
        // A manifest may leave its namespace to `kubectl -n` or Kustomize.
        let is_here =
            |object: &Value| metadata(object, "namespace").is_none_or(|own| own == NAMESPACE);
        let mut the_one = |what: &str, is_wanted: &dyn Fn(&Value) -> bool| {
            let mut found: Vec<Value> =
                objects.extract_if(.., |object| is_wanted(object)).collect();
            ensure!(
                found.len() <= 1,
                "it holds {} {what}; keep one",
                found.len()
            );
            Ok(found.pop())
        };
        let is_eksctl = |object: &Value| {
            let version = api_version(object);
            kind(object) == Some("ClusterConfig")
                && version.is_none_or(|version| version.starts_with("eksctl.io/"))
        };
        let is_fragment = |object: &Value| {
            kind(object).is_none() && metadata(object, "name").is_none_or(|name| name == NAME)
        };
        let content = if let Some(map) = the_one("aws-auth ConfigMaps", &|object| {
            is_namesake(object) && is_here(object)
        })? {
            Content::Map(map)
        } else if let Some(config) = the_one("ClusterConfigs", &is_eksctl)? {
            Content::Eksctl(config)
        } else if let Some(fragment) = the_one("objects with no kind", &is_fragment)? {
            Content::Fragment(fragment)
        } else if objects.iter().any(|object| kind(object).is_some()) {
            Content::OtherObjects
        } else {
            Content::Nothing
        };
        let stated = Stated::read(
            &objects,
            if let Content::Eksctl(config) = &content {
                Some(config)
            } else {
                None
            },
        )?;
        let has_nothing_to_judge = match &content {
            Content::Fragment(fragment) => {
                fragment.get("data").or(fragment.get("metadata")).is_none()
            }
            Content::OtherObjects | Content::Nothing => stated.is_empty(),
            Content::Map(_) | Content::Bare(..) | Content::Eksctl(_) => false,
        };
        if has_nothing_to_judge {
            foreign::refuse(text)?;
        }
        Ok(Self {
            content,
            rbac,
            stated,
            unread,
            described,
        })
    }

    /// The map as a cluster stores it, with nothing left to render.
    pub fn as_stored(&self) -> Result<Facts> {
        let (document, is_whole) = self.own_map()?;
        Ok(Facts {
            map: Fact::new(Map::of(Some(document)), is_whole),
            rbac: self.own_rbac(),
            ..Facts::default()
        })
    }

    pub fn into_base(self) -> Result<Base> {
        let mut base = Base {
            is_from_file: true,
            stated: self.stated.clone(),
            ..Base::default()
        };
        match &self.content {
            Content::OtherObjects if !self.stated.is_empty() => {}
            Content::Eksctl(config) => {
                let document = eksctl::applied(&Document::default(), config, |_| None)?;
                (base.placeholders, base.facts.map) = Placeholders::learn_from(document, false);
            }
            _ => match self.own_map()? {
                (document, _) if document.resource_version.is_some() => {
                    base.facts = self.as_stored()?
                }
                (document, is_whole) => {
                    (base.placeholders, base.facts.map) =
                        Placeholders::learn_from(document, is_whole);
                    refuse_templates(&base.facts, None)?;
                }
            },
        }
        base.facts.rbac = self.own_rbac();
        let known: Vec<IamArn> = base.facts.named_principals().collect();
        base.stated.respell(|arn| filled_from(&known, arn));
        base.placeholders.learn_all(
            Vec::from_iter(base.stated.principals())
                .iter()
                .map(IamArn::as_str),
        );
        Ok(base)
    }

    /// This manifest replaces the base, or patches it.
    pub fn applied_to(&self, base: &Base, is_patch: bool) -> Result<Applied> {
        let (old, known, mut placeholders, mut stated) = (
            &base.facts,
            base.named_principals(),
            base.placeholders.clone(),
            self.stated.clone(),
        );
        if !(stated.is_empty() || base.stated.is_empty()) {
            stated.is_of(base.stated.cluster.as_deref())?;
        }
        stated.respell(|arn| filled_from(&known, arn));
        placeholders.learn_all(
            Vec::from_iter(stated.principals())
                .iter()
                .map(IamArn::as_str),
        );
        let has_entries = !stated.is_empty() || base.states_entries();
        let existing = || {
            old.document().with_context(|| {
                format!("{NAMESPACE}/{NAME} does not exist, so it cannot be patched")
            })
        };
        let (map, is_replacement) = match &self.content {
            Content::Map(patch) | Content::Fragment(patch) if is_patch => {
                (Some(config_map::patched(existing()?, patch)?), false)
            }
            Content::Map(object) => (Some(document(object)?), true),
            Content::Eksctl(config) => {
                placeholders.learn_all(eksctl::arns(config));
                let map = eksctl::applied(
                    &old.document().cloned().unwrap_or_default(),
                    config,
                    |arn| filled_from(&known, arn),
                )?;
                (
                    Some(map).filter(|map| old.document().is_some() || !map.data.is_empty()),
                    false,
                )
            }
            Content::Bare(key, text) => (Some(with_key(old, *key, text)?), false),
            Content::OtherObjects if is_patch && !(self.rbac.is_empty() && stated.is_empty()) => {
                (old.document().cloned(), false)
            }
            Content::OtherObjects if !base.is_from_file && !stated.is_empty() => {
                (old.document().cloned(), false)
            }
            Content::OtherObjects if !is_patch && has_entries && old.document().is_none() => {
                (None, true)
            }
            Content::OtherObjects if !is_patch && old.document().is_some() => (None, true),
            Content::Fragment(_) => bail!("it has no kind. If it is a merge patch, pass --patch"),
            Content::OtherObjects | Content::Nothing => return Err(self.lacks_the_map()),
        };
        let prunes = is_replacement && base.is_from_file;
        let rbac = match prunes {
            true => self.own_rbac(),
            false if self.rbac.is_empty() => old.rbac.clone(),
            false => old.rbac.changed([], self.rbac.iter().cloned()),
        };
        let map = match map {
            None if old.document().is_none() => old.map.clone(),
            map => Fact::new(placeholders.map(map), is_replacement || old.map.is_whole()),
        };
        let [eks_before, eks] = base.stated.around(&stated, &old.eks, prunes);
        let states = BeforeAfter::new(
            Facts {
                eks: eks_before,
                ..old.clone()
            },
            Facts {
                map,
                rbac,
                eks,
                ..old.clone()
            },
        );
        refuse_templates(&states.after, old.document())?;
        let is_whole_file = prunes || (!is_patch && matches!(self.content, Content::Eksctl(_)));
        let left_in_eks = base
            .stated
            .left_by(&stated)
            .filter(|_| is_whole_file)
            .collect();
        Ok(Applied {
            proposal: Proposal {
                states,
                ..Proposal::default()
            },
            placeholders,
            left_in_eks,
        })
    }

    /// Fails if it states access entries for another cluster.
    pub fn is_of(&mut self, cluster: Option<&str>) -> Result<()> {
        if self.stated.is_empty() {
            Ok(())
        } else {
            self.stated.is_of(cluster)
        }
    }

    /// What it holds, if that is objects and none of them is the map.
    pub fn instead_of_the_map(&self) -> Option<String> {
        matches!(self.content, Content::OtherObjects).then(|| listed(&self.described, 3))
    }

    /// And whether that is all of the map.
    fn own_map(&self) -> Result<(Document, bool)> {
        match &self.content {
            Content::Map(object) => Ok((document(object)?, true)),
            Content::Bare(Some(key), text) => {
                Ok((with_key(&Facts::default(), Some(*key), text)?, false))
            }
            _ => Err(self.lacks_the_map()),
        }
    }

    fn own_rbac(&self) -> Fact<Rbac> {
        if self.rbac.is_empty() {
            Fact::Unknown
        } else {
            Fact::Unknown.changed([], self.rbac.iter().cloned())
        }
    }

    fn lacks_the_map(&self) -> anyhow::Error {
        let only = if self.described.is_empty() {
            String::new()
        } else {
            format!(", only {}", listed(&self.described, 3))
        };
        anyhow::anyhow!(
            "it holds no ConfigMap named {NAME} in {NAMESPACE}{only}. To get it: kubectl get configmap {NAME} -n {NAMESPACE} -o yaml"
        )
    }
}

/// `None` for an object of another kind.
pub fn rbac_object(object: &Value) -> Option<Result<Arc<RbacObject>>> {
    matches!(kind(object)?, "ClusterRole" | "ClusterRoleBinding").then_some(())?;
    metadata(object, "name")?;
    let read = RbacObject::read(object).map(Arc::new);
    Some(read.with_context(|| format!("{} is not valid", crate::text::shown(&described(object)))))
}

/// Judged by its words, since the authenticator's reading is what says whether it parses.
fn bare_key(text: &str) -> Option<Option<Key>> {
    let lines = || {
        text.lines()
            .map(str::trim)
            .filter(|line| !matches!(*line, "" | "---") && !line.starts_with('#'))
    };
    let first = lines().next()?;
    if first == "[]" && lines().count() == 1 {
        return Some(None);
    }
    if !(first == "-" || first.starts_with("- ") || first.starts_with('[')) {
        return None;
    }
    let words = [
        ("rolearn", Key::Roles),
        ("permissionsetname", Key::Roles),
        ("userarn", Key::Users),
    ];
    let key_of = |line: String| {
        words
            .iter()
            .filter_map(|(word, key)| Some((line.find(word)?, *key)))
            .min()
    };
    let is_wrapped = ["mapRoles", "mapUsers"]
        .iter()
        .any(|name| lines().any(|line| line.contains(name) && !line.contains('#')));
    lines()
        .map(str::to_ascii_lowercase)
        .find_map(key_of)
        .filter(|_| !is_wrapped)
        .map(|(_, key)| Some(key))
}

fn with_key(old: &Facts, key: Option<Key>, text: &str) -> Result<Document> {
    let mut map = old.document().cloned().unwrap_or_default();
    let only_key = map
        .data
        .keys()
        .next()
        .filter(|_| !old.map.is_whole())
        .cloned();
    let key = key.map(|key| key.name().to_owned()).or(only_key);
    map.data.insert(
        key.context("it is an empty list, which could be mapRoles or mapUsers")?,
        text.to_owned(),
    );
    Ok(map)
}

/// Text that was there before is no reason to refuse its repair.
fn refuse_templates(facts: &Facts, old: Option<&Document>) -> Result<()> {
    let grants: &AuthMap = facts.mapped();
    for key in Key::ALL {
        let text = facts.document().and_then(|map| map.text(key));
        if let Some((why, text)) = grants
            .unreadable(key)
            .zip(text.filter(|_| text != old.and_then(|old| old.text(key))))
        {
            let line = if let Unreadable::Syntax(at, _) = why {
                Some(at.line as usize)
            } else {
                None
            };
            template::refuse(text, line, &format!(" of {key}"))?;
        }
    }
    Ok(())
}

fn described(object: &Value) -> String {
    let (kind, name) = (
        kind(object).unwrap_or_default(),
        metadata(object, "name").unwrap_or_default(),
    );
    let place = metadata(object, "namespace")
        .map(|namespace| format!(" in namespace {namespace}"))
        .unwrap_or_default();
    format!("kind \"{kind}\" named \"{name}\"{place}")
}
