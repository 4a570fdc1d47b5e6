//! The change from one manifest to another, or from the live cluster to a manifest.

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::access::{Facts, IamArn};
use crate::commands::flags::input::Input;
use crate::commands::gate::{Proposed, Proposer};
use crate::sources::manifest::{Base, Manifest, Placeholders};
use crate::sources::terraform::ClusterPlace;
use crate::text::listed;

pub struct ManifestChange {
    /// Without one, the new manifest is applied to the live cluster.
    old: Option<Base>,
    new: Manifest,
    /// The new manifest's file, for errors.
    name: String,
    is_patch: bool,
}

/// What the new manifest is, as far as that explains a denial.
pub struct Form {
    pub is_patch: bool,
    /// The objects that it holds, if none of them is the map.
    pub instead_of_the_map: Option<String>,
}

impl ManifestChange {
    pub fn read(old: Option<&Input>, new: &Input, is_patch: bool) -> Result<Self> {
        let old = old.map(|old| old.parse(|text| Manifest::read(text)?.into_base()));
        Ok(Self {
            old: old.transpose()?,
            new: new.parse(Manifest::read)?,
            name: new.name(),
            is_patch,
        })
    }

    /// The placeholders of the old manifest, which an approval may use too.
    pub fn placeholders(&self) -> Placeholders {
        match &self.old {
            Some(old) => old.placeholders.clone(),
            None => Placeholders::default(),
        }
    }

    pub fn form(&self) -> Form {
        Form {
            is_patch: self.is_patch,
            instead_of_the_map: self.new.instead_of_the_map(),
        }
    }
}

impl Proposer for ManifestChange {
    fn named_principals(&self, live: &Facts) -> Vec<IamArn> {
        let applied = match &self.old {
            Some(old) => self.new.applied_to(old, self.is_patch),
            None => self
                .new
                .applied_to(&Base::live(live.clone()), self.is_patch),
        };
        // A manifest that cannot be applied gets its error from `propose`.
        let states = applied.map(|applied| applied.proposal.states);
        let states = states.unwrap_or_default();
        states.iter().flat_map(Facts::named_principals).collect()
    }

    fn propose(
        mut self,
        live: &Facts,
        place: Option<ClusterPlace>,
        _: Timestamp,
    ) -> Result<Proposed> {
        let base = match self.old {
            Some(old) => old.with_live(live.clone()),
            None => Base::live(live.clone()),
        };
        self.new
            .is_of(place.and_then(|place| place.name))
            .with_context(|| self.name.clone())?;
        let applied = self
            .new
            .applied_to(&base, self.is_patch)
            .context(self.name)?;
        Ok(Proposed {
            proposals: vec![applied.proposal],
            notes: Vec::from_iter(placeholder_note(&applied.placeholders)),
            aliases: Vec::new(),
        })
    }
}

pub fn placeholder_note(placeholders: &Placeholders) -> Option<String> {
    let names = listed(placeholders.names(), 10);
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "each placeholder is taken for one valid value, so render the file before you apply it: {names}"
    ))
}
