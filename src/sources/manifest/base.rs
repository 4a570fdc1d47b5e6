//! The state of a cluster before a change, as the old file or the live cluster shows it.

use std::sync::Arc;

use anyhow::Result;

use super::eks_change::{self, Omitted};
use super::stated::Stated;
use super::unread::Unread;
use super::{Manifest, MapPart, Placeholders, config_map, mappings};
use crate::access::{BeforeAfter, Fact, Facts, IamArn, Map, RbacObject};
use crate::aws_auth::Document;

/// A state of the cluster that a manifest can be applied to.
#[derive(Default)]
pub struct Base {
    pub facts: Facts,
    pub placeholders: Placeholders,
    pub(super) source: BaseSource,
    /// The rest is what the old file holds. Only that can be deleted by being left out.
    pub(super) rbac: Vec<Arc<RbacObject>>,
    pub(super) stated: Stated,
    pub(super) unread: Vec<Unread>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum BaseSource {
    #[default]
    LiveCluster,
    FileWithMap,
    FileWithoutMap,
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
        let knows_more = from_file.map.is_whole() || self.facts.map.seen().is_none();
        if knows_more {
            self.facts.map = from_file.map;
        }
        if !self.rbac.is_empty() {
            self.facts.rbac = self.facts.rbac.changed([], self.rbac.iter().cloned());
        }
        self
    }

    pub fn named_principals(&self) -> Vec<IamArn> {
        self.facts
            .named_principals()
            .chain(self.stated.principals())
            .collect()
    }

    /// Gives the facts with what the file states on top of what was read from EKS.
    pub fn as_stated(&self) -> Facts {
        let files = BeforeAfter::new(&self.stated, &self.stated);
        let change = eks_change::between(files, &self.facts, Omitted::Untouched);
        Facts {
            eks: change.states.after,
            ..self.facts.clone()
        }
    }

    /// Gives the kind and name of each object in the file that decides access and is not read.
    pub fn unread_objects(&self) -> impl Iterator<Item = &str> {
        self.unread.iter().filter_map(Unread::label)
    }
}

impl Manifest {
    /// Takes the map as a cluster stores it, with nothing left to render.
    pub fn as_stored(&self) -> Result<Facts> {
        let map = self.stated_map()?;
        let mut facts = Facts {
            map: Fact::new(Map::of(Some(map)), self.holds_whole_map()),
            ..Facts::default()
        };
        if !self.rbac.is_empty() {
            facts.rbac = facts.rbac.changed([], self.rbac.iter().cloned());
        }
        Ok(facts)
    }

    pub fn into_base(self) -> Result<Base> {
        let has_only_eks = matches!(self.map, MapPart::Absent) && !self.stated.is_empty();
        let mut base = Base {
            source: BaseSource::FileWithoutMap,
            stated: self.stated.clone(),
            ..Base::default()
        };
        if !has_only_eks {
            base.source = BaseSource::FileWithMap;
            base.facts = self.as_stored()?;
        }
        // A map that comes from a cluster has no placeholders, only broken ARNs.
        if let Some(map) = base.facts.document().cloned()
            && map.resource_version.is_none()
        {
            base.placeholders = Placeholders::of_map(&map);
            base.facts.map = Fact::new(base.placeholders.map(Some(map)), self.holds_whole_map());
            config_map::refuse_templates(&base.facts, None)?;
        }
        let known: Vec<IamArn> = base.facts.named_principals().collect();
        base.stated.identify(&known);
        base.placeholders.learn_all(&base.stated.principals());
        if base.stated.has_cluster_config {
            let map = base.facts.document().cloned().unwrap_or_default();
            let map = mappings::append(&map, &base.stated.mappings)?.map;
            base.facts.map = Fact::new(base.placeholders.map(Some(map)), self.holds_whole_map());
        }
        if !self.rbac.is_empty() {
            base.facts.rbac = Fact::Unknown.changed([], self.rbac.iter().cloned());
        }
        base.rbac = self.rbac;
        base.unread = self.unread;
        Ok(base)
    }

    fn holds_whole_map(&self) -> bool {
        matches!(self.map, MapPart::Whole(_))
    }

    fn stated_map(&self) -> Result<Document> {
        match &self.map {
            MapPart::Whole(object) => config_map::document(object),
            MapPart::BareKey(bare) if bare.key.is_some() => bare.applied_to(&Facts::default()),
            _ => Err(self.lacks_the_map()),
        }
    }
}
