//! From the text of aws-auth to who can get in, read the way aws-iam-authenticator reads it.

pub mod arn;
mod defect;
mod document;
mod entry;
mod reading;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use defect::{Defect, Kind as DefectKind};
pub use document::{ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, BREAK_GLASS, Document, Key, NAME, NAMESPACE};
pub use entry::Entry;
#[cfg(any(fuzzing, test))]
pub use reading::assert_an_edit_reads_the_same;
pub use yaml::{Unreadable, nests_deeper_than};

use defect::Defects;
use reading::Reading;

/// Effective access: the one entry that counts for each principal.
#[derive(Default)]
pub struct AuthMap {
    /// From the last written to the first.
    principals: Vec<Entry>,
    index: HashMap<Arc<str>, usize>,
    pub accounts: BTreeSet<String>,
    pub defects: Vec<Defect>,
    unreadable: Vec<(Key, Unreadable)>,
}

impl AuthMap {
    /// A map that does not exist grants nothing.
    pub fn of(document: Option<&Document>) -> Self {
        document.map(Reading::of).map(Self::resolve).unwrap_or_default()
    }

    /// The same as [`Self::of`] each, in about half the time.
    pub fn before_and_after(old: Option<&Document>, new: Option<&Document>) -> (Self, Self) {
        let (Some(old), Some(new)) = (old, new) else { return (Self::of(old), Self::of(new)) };
        let before = Reading::of(old);
        let after = Reading::after(old, &before, new);
        (Self::resolve(before), Self::resolve(after))
    }

    fn resolve(Reading { entries, accounts, unreadable, mut defects, .. }: Reading) -> Self {
        let mut principals: Vec<Entry> = Vec::with_capacity(entries.len());
        let mut index = HashMap::with_capacity(entries.len());
        let mut losers = Vec::new();
        for entry in entries.into_iter().rev() {
            if let Some(flaw) = entry.flaw {
                defects.add_about(&entry, DefectKind::NeverMatches(flaw));
                continue;
            }
            match index.entry(Arc::clone(&entry.principal)) {
                Slot::Vacant(slot) => {
                    slot.insert(principals.len());
                    principals.push(entry);
                }
                Slot::Occupied(slot) => losers.push((*slot.get(), entry)),
            }
        }
        note_shadowed(&principals, &losers, &mut defects);
        let mut defects = defects.0;
        defects.sort_by_key(|defect| (defect.key, defect.line));
        let accounts = accounts.into_iter().filter(|account| arn::is_account(account)).collect();
        Self { principals, index, accounts, defects, unreadable }
    }

    /// By [`arn::key`].
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.principals.get(*self.index.get(key)?)
    }

    /// Each principal's key and entry: roles, then users, in the order written.
    pub fn principals(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let of = |wanted| self.principals.iter().rev().filter(move |entry| entry.key == wanted);
        of(Key::Roles).chain(of(Key::Users)).map(|entry| (&*entry.principal, entry))
    }

    pub fn unreadable(&self, key: Key) -> Option<&Unreadable> {
        self.unreadable.iter().find(|(unreadable, _)| *unreadable == key).map(|(_, why)| why)
    }
}

/// `losers` hold the index of the principal that each lost to. An exact repeat is no defect.
fn note_shadowed(principals: &[Entry], losers: &[(usize, Entry)], defects: &mut Defects) {
    // Built once, since one winner with many groups may have many losers.
    let mut winners_groups = HashMap::new();
    for (index, loser) in losers {
        let Some(winner) = principals.get(*index) else { continue };
        let groups = winners_groups.entry(index).or_insert_with(|| winner.group_set());
        if loser.username != winner.username || loser.group_set() != *groups {
            defects.add_about(loser, DefectKind::Shadowed { by_key: winner.key, by_line: winner.line });
        }
    }
}
