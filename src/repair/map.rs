//! Puts some principals back into the live map, and touches nothing else.
//!
//! The map is YAML that people wrote, so it is edited as text, which keeps its comments. The result
//! is handed out only once it has been read back and shown to differ by exactly those principals.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::access::{Facts, PrincipalDiff};
use crate::aws_auth::edit::{self, NewEntry};
use crate::aws_auth::{AuthMap, Document, Entry, Key, PrincipalKey};
use crate::history::EarlierGrant;
use crate::rules::{Grant, Protection};
use crate::text::shown;

const LISTS_OF_ENTRIES: [Key; 2] = [Key::Roles, Key::Users];

pub struct RepairedMap {
    pub document: Document,
    /// The keys whose layout could not be kept, so that they were written afresh.
    pub rewritten: Vec<Key>,
}

/// What the map must say once it is repaired.
struct Wanted {
    /// `None` asks for no entry at all, which is how the cluster's creator is an admin.
    principals: HashMap<PrincipalKey, Option<WantedEntry>>,
    accounts: BTreeSet<String>,
}

struct WantedEntry {
    key: Key,
    entry: NewEntry,
}

/// `last_good` lends its text to each key of which nothing is left. If a principal is listed
/// several times, the first counts.
pub fn repaired(
    live: Protection,
    last_good: Option<&Document>,
    returning: &[EarlierGrant],
) -> Result<RepairedMap, String> {
    let wanted = Wanted::of(live, returning);
    let mut map = RepairedMap {
        document: live.facts.document().cloned().unwrap_or_default(),
        rewritten: Vec::new(),
    };
    if let Some(last_good) = last_good {
        map.reuse_text(live.facts.mapped(), last_good, &wanted);
    }
    for key in LISTS_OF_ENTRIES {
        map.remove(key, &|entry| wanted.conflicts_with(entry));
    }
    let so_far = AuthMap::of(Some(&map.document));
    for key in LISTS_OF_ENTRIES {
        map.append(key, &wanted.missing_from(&so_far, key, returning))?;
    }
    if so_far.accounts != wanted.accounts {
        let text = map.document.text(Key::Accounts).unwrap_or_default();
        map.set(Key::Accounts, edit::with_accounts(text, &wanted.accounts));
    }

    let after = live.facts.with_map(Some(map.document.clone()));
    prove_nobody_else_changes(live, &after, &wanted)?;
    prove_everyone_returns(after.mapped(), &wanted)?;
    Ok(map)
}

impl Wanted {
    fn of(live: Protection, returning: &[EarlierGrant]) -> Self {
        let mut principals = HashMap::new();
        let mut accounts = live.facts.mapped().accounts.clone();
        for had in returning {
            match had {
                EarlierGrant::Entry(entry) => {
                    principals.entry(had.key()).or_insert(Some(WantedEntry {
                        key: entry.key,
                        entry: with_later_gains(entry, live),
                    }));
                }
                EarlierGrant::NoEntry(_) => {
                    principals.entry(had.key()).or_insert(None);
                }
                EarlierGrant::Account(account) => {
                    accounts.insert(account.clone());
                }
                EarlierGrant::AccessEntry(_) => {}
            }
        }
        Self {
            principals,
            accounts,
        }
    }

    /// Any other entry for a returning principal might decide in place of the wanted one.
    fn conflicts_with(&self, entry: &NewEntry) -> bool {
        match self.principals.get(&entry.key()) {
            None => false,
            Some(None) => true,
            Some(Some(wanted)) => !wanted.entry.grants_the_same_as(entry),
        }
    }

    /// Lists the entries that one key still lacks, in the order of `returning`.
    fn missing_from(&self, map: &AuthMap, key: Key, returning: &[EarlierGrant]) -> Vec<NewEntry> {
        let mut missing = Vec::new();
        let mut seen = HashSet::new();
        for principal in returning.iter().map(EarlierGrant::key) {
            if let Some(Some(wanted)) = self.principals.get(&principal)
                && wanted.key == key
                && !wanted.is_met_by(map.get(&principal))
                && seen.insert(principal)
            {
                missing.push(wanted.entry.clone());
            }
        }
        missing
    }

    fn has_entry_under(&self, key: Key) -> bool {
        let mut entries = self.principals.values().flatten();
        entries.any(|wanted| wanted.key == key)
    }
}

impl WantedEntry {
    fn is_met_by(&self, entry: Option<&Entry>) -> bool {
        entry.is_some_and(|entry| self.entry.grants_the_same_as(&entry.into()))
    }
}

/// Gives the entry as it was, with any protected access that it has gained since. That access may
/// rest on its groups, and for a node also on its username.
fn with_later_gains(had: &Entry, live: Protection) -> NewEntry {
    let mut entry = NewEntry::from(had);
    let Some(current) = live.facts.mapped().get(&had.principal) else {
        return entry;
    };
    let loses_protected_access = |entry: &NewEntry| {
        let (before, after) = (live.supposing(current), entry.as_entry());
        let losses = live
            .policy
            .protected_losses(&before, &live.supposing(&after));
        !losses.is_empty()
    };
    if loses_protected_access(&entry) {
        let gained = current.groups_missing_from(had);
        entry.groups.extend(gained.into_iter().map(str::to_owned));
    }
    if loses_protected_access(&entry) {
        entry.username.clone_from(&current.username);
    }
    entry
}

impl RepairedMap {
    fn set(&mut self, key: Key, text: String) {
        self.document.data.insert(key.name().to_owned(), text);
    }

    /// Leaves a key that cannot be read as it is. The proof then shows whether that matters.
    fn remove(&mut self, key: Key, is_removed: &dyn Fn(&NewEntry) -> bool) {
        let Some(text) = self.document.text(key) else {
            return;
        };
        if let Some(edited) = edit::without(key, text, is_removed) {
            self.set(key, edited);
        } else if let Some(rewritten) = edit::rewritten(key, text, is_removed, &[]) {
            self.set_afresh(key, rewritten);
        }
    }

    fn append(&mut self, key: Key, entries: &[NewEntry]) -> Result<(), String> {
        if entries.is_empty() {
            return Ok(());
        }
        let text = self.document.text(key).unwrap_or_default();
        if let Some(edited) = edit::appended(key, text, entries) {
            self.set(key, edited);
        } else if let Some(rewritten) = edit::rewritten(key, text, &|_| false, entries) {
            self.set_afresh(key, rewritten);
        } else {
            return Err(format!("the live {key} is not a readable list"));
        }
        Ok(())
    }

    fn set_afresh(&mut self, key: Key, text: String) {
        self.set(key, text);
        if !self.rewritten.contains(&key) {
            self.rewritten.push(key);
        }
    }

    /// Where nobody is left of a key, its last good text comes back with its comments. Entries that
    /// were added since follow it.
    fn reuse_text(&mut self, live: &AuthMap, last_good: &Document, wanted: &Wanted) {
        let good = AuthMap::of(Some(last_good));
        let is_map_empty = live.principals().next().is_none();
        if is_map_empty {
            self.reuse_unknown_keys(last_good);
        }

        let stays_out = |entry: &NewEntry| {
            let principal = entry.key();
            good.get(&principal).is_some() && !wanted.principals.contains_key(&principal)
        };
        for key in LISTS_OF_ENTRIES {
            let live_text = self.document.text(key);
            let is_needed = wanted.has_entry_under(key) || (is_map_empty && live_text.is_none());
            let has_survivor = live
                .principals()
                .any(|(principal, entry)| entry.key == key && good.get(principal).is_some());
            // Unreadable text lets nobody in and cannot be edited, so the repair replaces it.
            if is_needed && live.unreadable(key).is_some() {
                self.document.data.remove(key.name());
            }
            let added_since = self.document.text(key).unwrap_or_default();
            if is_needed
                && !has_survivor
                && let Some(good_text) = last_good.text(key)
                && let Some(returning) = edit::without(key, good_text, &stays_out)
                && let Some(text) = edit::joined(key, &returning, added_since)
            {
                self.set(key, text);
            }
        }

        if let Some(text) = last_good.text(Key::Accounts)
            && live.accounts.is_empty()
            && good.accounts == wanted.accounts
            && (is_map_empty || !wanted.accounts.is_empty())
        {
            self.set(Key::Accounts, text.to_owned());
        }
    }

    /// Other tools keep keys of their own in the map, which went when it was deleted.
    fn reuse_unknown_keys(&mut self, last_good: &Document) {
        for (name, text) in &last_good.data {
            let is_known = Key::ALL.iter().any(|key| key.name() == name);
            if !is_known && !self.document.data.contains_key(name) {
                self.document.data.insert(name.clone(), text.clone());
            }
        }
    }
}

fn prove_nobody_else_changes(
    live: Protection,
    repaired: &Facts,
    wanted: &Wanted,
) -> Result<(), String> {
    for PrincipalDiff { before, after } in live.difference(*live.policy.on(repaired)) {
        let key = &before.key;
        let is_in_the_map = before.mapped.is_some() || after.mapped.is_some();
        let is_changed = !before.has_the_same_as(&after)
            || live.facts.mapped().twins(key).len() != repaired.mapped().twins(key).len();
        if is_in_the_map && is_changed && !wanted.principals.contains_key(key) {
            let arn = shown(match before.mapped {
                Some(_) => before.arn(),
                None => after.arn(),
            });
            return Err(format!(
                "the edited text would also change the access of {arn}"
            ));
        }
    }
    Ok(())
}

fn prove_everyone_returns(repaired: &AuthMap, wanted: &Wanted) -> Result<(), String> {
    for (principal, wanted_entry) in &wanted.principals {
        let entry = repaired.get(principal);
        let is_as_wanted = match wanted_entry {
            Some(wanted_entry) => wanted_entry.is_met_by(entry),
            None => entry.is_none(),
        };
        if !is_as_wanted || !repaired.twins(principal).is_empty() {
            let grant = match entry {
                Some(entry) => Grant::from(entry).to_string(),
                None => "no entry".to_owned(),
            };
            return Err(format!(
                "another entry would still decide for {}, which would have {grant}",
                shown(principal.as_str())
            ));
        }
    }
    if repaired.accounts != wanted.accounts {
        return Err("the edited mapAccounts would not read as intended".to_owned());
    }
    Ok(())
}
