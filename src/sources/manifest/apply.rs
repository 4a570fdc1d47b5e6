//! Applies the new file to a base, as its tool would, and gives the change for the rules to judge.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::base::{Base, BaseSource};
use super::eks_change::{self, Omitted};
use super::stated::Stated;
use super::{Manifest, MapPart, Placeholders, config_map, mappings, unread};
use crate::access::{AuthMode, BeforeAfter, Circumstance, Fact, Facts, Iam, Proposal, Rbac, Tool};
use crate::aws_auth::{Document, NAME, NAMESPACE};

pub struct Applied {
    pub proposal: Proposal,
    pub placeholders: Placeholders,
}

/// How the new file is applied.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    Replace,
    MergePatch,
}

/// What the new file does to aws-auth, before eksctl adds its mappings.
enum MapEffect {
    Untouched,
    Edited(Document),
    Replaced(Document),
    Deleted,
}

impl Manifest {
    /// This file replaces the base, or is a merge patch to it.
    pub fn applied_to(&self, base: &Base, is_patch: bool) -> Result<Applied> {
        let method = if is_patch {
            Method::MergePatch
        } else {
            Method::Replace
        };
        let old = &base.facts;
        let known = base.named_principals();
        let mut stated = BeforeAfter::new(base.stated.clone(), self.stated.clone());
        stated
            .after
            .ensure_is_for(base.stated.cluster_name.as_deref())?;
        let cluster_name = stated.after.rendered_cluster_name().map(str::to_owned);
        // By now the live cluster may have shown roles that the old file only implies.
        stated
            .before
            .identify(&old.named_principals().collect::<Vec<_>>());
        stated.after.identify(&known);
        let mut placeholders = base.placeholders.clone();
        placeholders.learn_all(&stated.after.principals());

        let omitted = self.omitted_from(base, method);
        let eks = eks_change::between(stated.as_ref(), old, omitted);
        let mut circumstances = eks.circumstances;
        let before = Facts {
            eks: eks.states.before,
            ..old.clone()
        };
        let mut after = Facts {
            rbac: self.rbac_after(base, omitted),
            eks: eks.states.after,
            iam: self.iam_after(&stated.after, old),
            ..old.clone()
        };

        let effect = self.effect_on_map(base, method, omitted)?;
        let is_whole =
            old.map.is_whole() || matches!(effect, MapEffect::Replaced(_) | MapEffect::Deleted);
        let mut map = match effect {
            MapEffect::Untouched => old.document().cloned(),
            MapEffect::Edited(map) | MapEffect::Replaced(map) => Some(map),
            MapEffect::Deleted => None,
        };
        circumstances.extend(add_mappings(&mut map, stated.as_ref(), after.mode())?);
        if map.is_some() || old.document().is_some() {
            after.map = Fact::new(placeholders.map(map), is_whole);
        }
        config_map::refuse_templates(&after, old.document())?;

        let unread = &self.unread;
        circumstances.extend(unread::added_or_changed(&base.unread, unread, &known));
        if omitted == Omitted::Removed {
            circumstances.extend(unread::removed(&base.unread, unread, &known));
            let mappings = stated.as_ref().map(|file| &file.mappings);
            circumstances.extend(mappings::left_behind(
                mappings.before,
                mappings.after,
                after.mapped(),
            ));
        }
        let proposal = Proposal {
            tool: self.tool(),
            states: BeforeAfter::new(before, after),
            circumstances,
            cluster_name,
            ..Proposal::default()
        };
        Ok(Applied {
            proposal,
            placeholders,
        })
    }

    fn tool(&self) -> Tool {
        if self.stated.has_cluster_config {
            Tool::Eksctl
        } else {
            Tool::Manifest
        }
    }

    /// Only a new version of the old file removes what it leaves out.
    fn omitted_from(&self, base: &Base, method: Method) -> Omitted {
        let is_another_file = match self.map {
            MapPart::Whole(_) => false,
            MapPart::BareKey(_) | MapPart::Fragment(_) => true,
            MapPart::Absent => self.stated.has_cluster_config && !base.stated.has_cluster_config,
        };
        if method == Method::MergePatch || base.source == BaseSource::LiveCluster || is_another_file
        {
            Omitted::Untouched
        } else {
            Omitted::Removed
        }
    }

    fn effect_on_map(&self, base: &Base, method: Method, omitted: Omitted) -> Result<MapEffect> {
        let old = &base.facts;
        Ok(match (&self.map, method) {
            (MapPart::Whole(patch) | MapPart::Fragment(patch), Method::MergePatch) => {
                let existing = old.document().with_context(|| {
                    format!("{NAMESPACE}/{NAME} does not exist, so it cannot be patched")
                })?;
                MapEffect::Edited(config_map::patched(existing, patch)?)
            }
            (MapPart::Whole(object), Method::Replace) => {
                MapEffect::Replaced(config_map::document(object)?)
            }
            (MapPart::Fragment(_), Method::Replace) => bail!(
                "it has no kind. If it is a merge patch, pass --patch. If it holds a chart's \
                 values, render the chart with helm template"
            ),
            (MapPart::BareKey(bare), _) => MapEffect::Edited(bare.applied_to(old)?),
            (MapPart::Absent, _) => self.effect_without_map(base, method, omitted)?,
        })
    }

    fn effect_without_map(
        &self,
        base: &Base,
        method: Method,
        omitted: Omitted,
    ) -> Result<MapEffect> {
        let states_eks = !self.stated.is_empty();
        let is_judgeable = match method {
            Method::MergePatch => states_eks || !self.rbac.is_empty(),
            Method::Replace => {
                states_eks || !base.stated.is_empty() || base.facts.document().is_some()
            }
        };
        // A lone Kustomization or HelmRelease was passed in place of what it renders.
        let is_only_unrendered = self.renderer.is_some() && self.descriptions.len() == 1;
        // An empty file is more often a failed command than a wish to delete everything.
        if self.descriptions.is_empty() || !is_judgeable || is_only_unrendered {
            return Err(self.lacks_the_map());
        }
        let deletes_the_map = match base.source {
            BaseSource::LiveCluster => method == Method::Replace && !states_eks,
            BaseSource::FileWithMap => omitted == Omitted::Removed,
            BaseSource::FileWithoutMap => false,
        };
        Ok(if deletes_the_map {
            MapEffect::Deleted
        } else {
            MapEffect::Untouched
        })
    }

    fn rbac_after(&self, base: &Base, omitted: Omitted) -> Fact<Rbac> {
        let deleted = match omitted {
            Omitted::Removed => base.rbac.as_slice(),
            Omitted::Untouched => &[],
        };
        if deleted.is_empty() && self.rbac.is_empty() {
            return base.facts.rbac.clone();
        }
        let deleted = deleted.iter().map(Arc::as_ref);
        base.facts.rbac.changed(deleted, self.rbac.iter().cloned())
    }

    fn iam_after(&self, stated: &Stated, old: &Facts) -> Fact<Iam> {
        let role_uses: Vec<_> = stated.role_uses().chain(self.role_uses.clone()).collect();
        if role_uses.is_empty() {
            return old.iam.clone();
        }
        old.iam.after(&Fact::partial(Iam {
            role_uses,
            ..Iam::default()
        }))
    }
}

/// Appends eksctl's mappings to the map, and lists those that will not take effect.
fn add_mappings(
    map: &mut Option<Document>,
    stated: BeforeAfter<&Stated>,
    mode: Option<AuthMode>,
) -> Result<Vec<(String, Circumstance)>> {
    let old = &stated.before.mappings;
    let mut new = stated.after.mappings.clone();
    let mut circumstances = Vec::new();
    if mode == Some(AuthMode::Api) {
        circumstances = mappings::idle_in_api_mode(old, &new);
        new.retain(|mapping| old.contains(mapping));
    }
    if !new.is_empty() {
        let appended = mappings::append(&map.take().unwrap_or_default(), &new)?;
        *map = Some(appended.map);
        circumstances.extend(appended.refusals);
    }
    Ok(circumstances)
}
