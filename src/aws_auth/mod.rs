//! From the text of aws-auth to the entries that count, read the way aws-iam-authenticator reads it.

mod annotations;
pub mod arn;
mod defect;
mod document;
pub mod edit;
mod entry;
mod key;
mod managers;
pub mod node;
mod preset;
mod reading;
mod recent;
mod snapshot;
mod takeover;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap, HashSet};

pub use annotations::{ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, BREAK_GLASS};
pub use arn::PrincipalKey;
pub use defect::{Defect, DefectKind};
pub use document::{Document, NAME, NAMESPACE};
pub use entry::Entry;
pub use key::Key;
pub use managers::{Manager, is_present};
pub use preset::Preset;
#[cfg(any(fuzzing, test))]
pub use reading::assert_an_edit_reads_the_same;
pub use recent::RecentReadings;
pub use snapshot::{Snapshot, revision};
pub use takeover::Takeover;
pub use yaml::{Unreadable, nests_deeper_than};

use defect::Defects;
use reading::Reading;

/// What the map grants: the entry that counts for each principal.
#[derive(Default)]
pub struct AuthMap {
    /// From the last written to the first.
    principals: Vec<Entry>,
    /// SipHash was a tenth of a review.
    index: HashMap<PrincipalKey, usize, foldhash::fast::RandomState>,
    /// Further entries of `mapUsers` whose ARN differs only in letter case. Any may be picked.
    twins: HashMap<PrincipalKey, Vec<Entry>>,
    /// Those whose ARN no caller can have.
    pub never_matching: Vec<Entry>,
    pub accounts: BTreeSet<String>,
    pub defects: Vec<Defect>,
    unreadable: Vec<(Key, Unreadable)>,
}

impl AuthMap {
    /// A map that does not exist grants nothing.
    pub fn of(document: Option<&Document>) -> Self {
        document
            .map(Reading::of)
            .map(Self::resolve)
            .unwrap_or_default()
    }

    /// For a file that is yet to be rendered. An ARN that no caller can have counts all the same
    /// where `vouch` gives a spelling for it.
    pub fn tolerating(document: &Document, mut vouch: impl FnMut(&str) -> Option<String>) -> Self {
        let mut reading = Reading::of(document);
        for entry in reading
            .entries
            .iter_mut()
            .filter(|entry| entry.flaw.is_some())
        {
            if let Some(arn) = vouch(&entry.arn) {
                entry.vouch_for(arn);
            }
        }
        Self::resolve(reading)
    }

    fn resolve(
        Reading {
            entries,
            accounts,
            unreadable,
            mut defects,
            ..
        }: Reading,
    ) -> Self {
        let mut principals: Vec<Entry> = Vec::with_capacity(entries.len());
        let mut index = HashMap::with_capacity_and_hasher(entries.len(), Default::default());
        let (mut losers, mut never_matching) = (Vec::new(), Vec::new());
        for entry in entries.into_iter().rev() {
            if let Some(flaw) = entry.flaw {
                defects.add_about(&entry, DefectKind::NeverMatches(flaw));
                never_matching.push(entry);
                continue;
            }
            match index.entry(entry.principal.clone()) {
                Slot::Vacant(slot) => {
                    if let Some(flaw) = entry.node_flaw() {
                        defects.add_about(&entry, DefectKind::BrokenNode(flaw));
                    }
                    slot.insert(principals.len());
                    principals.push(entry);
                }
                Slot::Occupied(slot) => losers.push((*slot.get(), entry)),
            }
        }
        let twins = sort_out_repeats(&principals, &losers, &mut defects);
        let mut defects = defects.0;
        defects.sort_by_key(|defect| (defect.key, defect.line));
        let accounts = accounts
            .into_iter()
            .filter(|account| arn::is_account(account))
            .collect();
        Self {
            principals,
            index,
            twins,
            never_matching,
            accounts,
            defects,
            unreadable,
        }
    }

    pub fn get(&self, key: &PrincipalKey) -> Option<&Entry> {
        self.principals.get(*self.index.get(key)?)
    }

    /// The other entries that the authenticator may pick in place of [`Self::get`]'s.
    pub fn twins(&self, key: &PrincipalKey) -> &[Entry] {
        self.twins.get(key).map_or(&[], Vec::as_slice)
    }

    /// Roles, then users, in the order written.
    pub fn principals(&self) -> impl Iterator<Item = (&PrincipalKey, &Entry)> {
        let of = |wanted| {
            self.principals
                .iter()
                .rev()
                .filter(move |entry| entry.key == wanted)
        };
        of(Key::Roles)
            .chain(of(Key::Users))
            .map(|entry| (&entry.principal, entry))
    }

    pub fn count(&self) -> usize {
        self.principals.len()
    }

    /// Whether both keys that hold entries are.
    pub fn is_readable(&self) -> bool {
        [Key::Roles, Key::Users]
            .into_iter()
            .all(|key| self.unreadable(key).is_none())
    }

    pub fn unreadable(&self, key: Key) -> Option<&Unreadable> {
        self.unreadable
            .iter()
            .find(|(unreadable, _)| *unreadable == key)
            .map(|(_, why)| why)
    }
}

/// Gives the twins among `losers`, which hold the index of the principal that each lost to. The
/// authenticator files users under their ARN as written, and roles in lower case. An exact repeat
/// is no defect.
fn sort_out_repeats(
    principals: &[Entry],
    losers: &[(usize, Entry)],
    defects: &mut Defects,
) -> HashMap<PrincipalKey, Vec<Entry>> {
    let mut twins: HashMap<PrincipalKey, Vec<Entry>> = HashMap::new();
    let mut spellings = HashSet::new();
    // Built once, since one winner with many groups may have many losers.
    let mut winners_groups = HashMap::new();
    for (index, loser) in losers {
        let Some(winner) = principals.get(*index) else {
            continue;
        };
        let is_twin =
            winner.key == Key::Users && loser.arn != winner.arn && spellings.insert(&loser.arn);
        let groups = winners_groups
            .entry(index)
            .or_insert_with(|| winner.group_set());
        if loser.username == winner.username && loser.group_set() == *groups {
            continue;
        }
        if is_twin {
            defects.add_about(
                loser,
                DefectKind::Twin {
                    of_line: winner.line,
                },
            );
            twins
                .entry(loser.principal.clone())
                .or_default()
                .push(loser.clone());
        } else {
            defects.add_about(
                loser,
                DefectKind::Shadowed {
                    by_key: winner.key,
                    by_line: winner.line,
                },
            );
        }
    }
    twins
}
