//! Picks the entry that counts for each principal, as the authenticator does.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::arn::{self, PrincipalKey};
use super::defect::{Defect, DefectKind, Defects};
use super::document::Document;
use super::entry::Entry;
use super::key::Key;
use super::reading::Reading;
use super::yaml::Unreadable;

/// What the map grants.
#[derive(Default)]
pub struct AuthMap {
    /// The entry that counts for each principal, from the last one written to the first.
    principals: Vec<Entry>,
    /// Positions in `principals`. The default hasher would take a tenth of a review's time.
    index: HashMap<PrincipalKey, usize, foldhash::fast::RandomState>,
    /// Further entries of `mapUsers` whose ARN differs only in letter case. The authenticator picks
    /// one of them at random.
    twins: HashMap<PrincipalKey, Vec<Entry>>,
    /// The entries whose ARN no caller can have.
    pub never_matching: Vec<Entry>,
    pub accounts: BTreeSet<String>,
    pub defects: Vec<Defect>,
    unreadable: Vec<(Key, Unreadable)>,
}

/// An entry that is followed by another one for the same principal.
struct Duplicate {
    entry: Entry,
    /// The position in `principals` of the entry that counts.
    winner: usize,
}

impl AuthMap {
    /// A map that does not exist grants nothing.
    pub fn of(document: Option<&Document>) -> Self {
        match document {
            Some(document) => Self::resolve(Reading::of(document)),
            None => Self::default(),
        }
    }

    /// Reads a file that still has placeholders in it.
    ///
    /// `fill_in` gets each ARN that no caller can have. If it returns one, the entry counts for
    /// that.
    pub fn tolerating(
        document: &Document,
        mut fill_in: impl FnMut(&str) -> Option<String>,
    ) -> Self {
        let mut reading = Reading::of(document);
        for entry in &mut reading.entries {
            if entry.flaw.is_some()
                && let Some(arn) = fill_in(&entry.arn)
            {
                entry.replace_arn(arn);
            }
        }
        Self::resolve(reading)
    }

    pub(super) fn resolve(reading: Reading) -> Self {
        let mut defects = reading.defects;
        let mut principals: Vec<Entry> = Vec::with_capacity(reading.entries.len());
        let mut index =
            HashMap::with_capacity_and_hasher(reading.entries.len(), Default::default());
        let mut duplicates = Vec::new();
        let mut never_matching = Vec::new();
        // The last entry for a principal wins, so going backwards meets the winner first.
        for entry in reading.entries.into_iter().rev() {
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
                Slot::Occupied(slot) => duplicates.push(Duplicate {
                    entry,
                    winner: *slot.get(),
                }),
            }
        }
        let twins = classify_duplicates(&principals, &duplicates, &mut defects);
        let mut defects = defects.0;
        defects.sort_by_key(|defect| (defect.key, defect.line));
        let accounts = reading
            .accounts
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
            unreadable: reading.unreadable,
        }
    }

    pub fn get(&self, key: &PrincipalKey) -> Option<&Entry> {
        self.principals.get(*self.index.get(key)?)
    }

    /// The other entries that the authenticator may pick in place of [`Self::get`]'s.
    pub fn twins(&self, key: &PrincipalKey) -> &[Entry] {
        self.twins.get(key).map_or(&[], Vec::as_slice)
    }

    /// The entries that count: first the roles and then the users, each in the order written.
    pub fn principals(&self) -> impl DoubleEndedIterator<Item = (&PrincipalKey, &Entry)> {
        let under = |key| {
            self.principals
                .iter()
                .rev()
                .filter(move |entry| entry.key == key)
        };
        under(Key::Roles)
            .chain(under(Key::Users))
            .map(|entry| (&entry.principal, entry))
    }

    pub fn count(&self) -> usize {
        self.principals.len()
    }

    /// Whether both `mapRoles` and `mapUsers` can be read.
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

/// Notes a defect for each duplicate that differs from its winner, and returns those that are
/// twins.
///
/// The authenticator files a role under its ARN in lower case, so a later entry replaces an earlier
/// one. It files a user under the ARN as written, so two spellings both stay and either may match.
fn classify_duplicates(
    principals: &[Entry],
    duplicates: &[Duplicate],
    defects: &mut Defects,
) -> HashMap<PrincipalKey, Vec<Entry>> {
    let mut twins: HashMap<PrincipalKey, Vec<Entry>> = HashMap::new();
    let mut spellings = HashSet::new();
    // Each set is built only once, since one winner with many groups may have many duplicates.
    let mut groups_of_winners = HashMap::new();
    for Duplicate {
        entry,
        winner: index,
    } in duplicates
    {
        let Some(winner) = principals.get(*index) else {
            continue;
        };
        let is_twin =
            winner.key == Key::Users && entry.arn != winner.arn && spellings.insert(&entry.arn);
        let winners_groups = groups_of_winners
            .entry(index)
            .or_insert_with(|| winner.group_set());
        if entry.username == winner.username && entry.group_set() == *winners_groups {
            continue;
        }
        if is_twin {
            defects.add_about(
                entry,
                DefectKind::Twin {
                    of_line: winner.line,
                },
            );
            twins
                .entry(entry.principal.clone())
                .or_default()
                .push(entry.clone());
        } else {
            let kind = DefectKind::Shadowed {
                by_key: winner.key,
                by_line: winner.line,
            };
            defects.add_about(entry, kind);
        }
    }
    twins
}
