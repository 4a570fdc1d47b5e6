//! Puts some principals back into the live map and touches nothing else. The result is given out
//! only once our own reader has shown that it differs from the live map by exactly those.

use std::collections::{BTreeSet, HashMap};

use crate::access::{Facts, PrincipalDiff};
use crate::aws_auth::edit::{self, NewEntry};
use crate::aws_auth::{AuthMap, Document, Entry, Key, PrincipalKey};
use crate::history::EarlierGrant;
use crate::rules::{Grant, Protection};
use crate::text::shown;

/// What one principal is to have, and under which key. `None` is no entry at all.
type Wanted = HashMap<PrincipalKey, Option<(Key, NewEntry)>>;

pub struct RepairedMap {
    pub document: Document,
    /// Their layout could not be kept, so they are written afresh.
    pub rewritten: Vec<Key>,
}

/// `last_good` lends its text to each key of which nothing is left. The first of several `EarlierGrant`s
/// for one principal counts.
pub fn repaired(
    live: Protection,
    last_good: Option<&Document>,
    returning: &[EarlierGrant],
) -> Result<RepairedMap, String> {
    let (mut wanted, mut accounts) = (Wanted::new(), live.facts.mapped().accounts.clone());
    for had in returning {
        let want = match had {
            EarlierGrant::Entry(entry) => Some((entry.key, with_later_gains(entry, live))),
            EarlierGrant::NoEntry(_) => None,
            EarlierGrant::AccessEntry(_) => continue,
            EarlierGrant::Account(account) => {
                accounts.insert(account.clone());
                continue;
            }
        };
        wanted.entry(had.key()).or_insert(want);
    }
    let mut map = live.facts.document().cloned().unwrap_or_default();
    if let Some(last_good) = last_good {
        reuse_text(&mut map, live.facts.mapped(), last_good, &wanted, &accounts);
    }
    // Those that would shadow a returning entry, or be its weaker twin, go first.
    let is_in_the_way = |entry: &NewEntry| {
        wanted.get(&entry.key()).is_some_and(|want| {
            want.as_ref()
                .is_none_or(|(_, want)| !want.grants_the_same_as(entry))
        })
    };
    let mut rewritten = Vec::new();
    let mut afresh = |key, text: &str, goes: &dyn Fn(&NewEntry) -> bool, added: &[NewEntry]| {
        edit::rewritten(key, text, goes, added)
            .inspect(|_| rewritten.extend((!rewritten.contains(&key)).then_some(key)))
    };
    for key in [Key::Roles, Key::Users] {
        let without = |text| {
            edit::without(key, text, &is_in_the_way)
                .or_else(|| afresh(key, text, &is_in_the_way, &[]))
        };
        if let Some(text) = map.text(key).and_then(without) {
            map.data.insert(key.name().to_owned(), text);
        }
    }
    let so_far = AuthMap::of(Some(&map));
    for key in [Key::Roles, Key::Users] {
        let mut missing: Vec<NewEntry> = Vec::new();
        let mut added = BTreeSet::new();
        for principal in returning.iter().map(EarlierGrant::key) {
            let Some(Some((_, want))) = wanted
                .get(&principal)
                .filter(|want| want.as_ref().is_some_and(|(own, _)| *own == key))
            else {
                continue;
            };
            if !so_far
                .get(&principal)
                .is_some_and(|entry| want.grants_the_same_as(&entry.into()))
                && added.insert(principal)
            {
                missing.push(want.clone());
            }
        }
        if !missing.is_empty() {
            let old = map.text(key).unwrap_or_default();
            let text = edit::appended(key, old, &missing)
                .or_else(|| afresh(key, old, &|_| false, &missing));
            map.data.insert(
                key.name().to_owned(),
                text.ok_or_else(|| format!("the live {key} is not a readable list"))?,
            );
        }
    }
    if so_far.accounts != accounts {
        let text = edit::with_accounts(map.text(Key::Accounts).unwrap_or_default(), &accounts);
        map.data.insert(Key::Accounts.name().to_owned(), text);
    }
    prove(
        live,
        &live.facts.with_map(Some(map.clone())),
        &wanted,
        &accounts,
    )?;
    Ok(RepairedMap {
        document: map,
        rewritten,
    })
}

/// As it was, unless that would take away protected access that it has been given since.
fn with_later_gains(had: &Entry, live: Protection) -> NewEntry {
    let mut entry = NewEntry::from(had);
    if let Some(now) = live.facts.mapped().get(&had.principal).filter(|now| {
        !live
            .policy
            .protected_losses(&live.supposing(now), &live.supposing(had))
            .is_empty()
    }) {
        entry
            .groups
            .extend(now.groups_missing_from(had).into_iter().map(str::to_owned));
    }
    entry
}

fn reuse_text(
    map: &mut Document,
    live: &AuthMap,
    last_good: &Document,
    wanted: &Wanted,
    accounts: &BTreeSet<String>,
) {
    let good = AuthMap::of(Some(last_good));
    let is_empty = live.principals().next().is_none();
    for (name, text) in last_good.data.iter().filter(|_| is_empty) {
        if !Key::ALL.iter().any(|key| key.name() == name) {
            map.data.entry(name.clone()).or_insert_with(|| text.clone());
        }
    }
    for key in [Key::Roles, Key::Users] {
        let has_survivor = live
            .principals()
            .any(|(principal, entry)| entry.key == key && good.get(principal).is_some());
        let is_needed = wanted.values().flatten().any(|(own, _)| *own == key)
            || (is_empty && map.text(key).is_none());
        let Some(text) = last_good.text(key).filter(|_| is_needed && !has_survivor) else {
            continue;
        };
        let stays_out = |entry: &NewEntry| {
            let principal = entry.key();
            good.get(&principal).is_some() && !wanted.contains_key(&principal)
        };
        let since = map
            .text(key)
            .filter(|_| live.unreadable(key).is_none())
            .unwrap_or_default();
        if let Some(text) =
            edit::without(key, text, &stays_out).and_then(|text| edit::joined(key, &text, since))
        {
            map.data.insert(key.name().to_owned(), text);
        }
    }
    let accounts_text = last_good
        .text(Key::Accounts)
        .filter(|_| live.accounts.is_empty() && good.accounts == *accounts);
    if let Some(text) = accounts_text.filter(|_| is_empty || !accounts.is_empty()) {
        map.data
            .insert(Key::Accounts.name().to_owned(), text.to_owned());
    }
}

fn prove(
    live: Protection,
    after: &Facts,
    wanted: &Wanted,
    accounts: &BTreeSet<String>,
) -> Result<(), String> {
    let (before, result) = (live.facts.mapped(), after.mapped());
    let is_a_bystander = |PrincipalDiff {
                              before: old,
                              after: new,
                          }: &PrincipalDiff| {
        let is_changed = !old.has_the_same_as(new)
            || result.twins(&old.key).len() != before.twins(&old.key).len();
        is_changed && old.mapped.or(new.mapped).is_some() && !wanted.contains_key(&old.key)
    };
    if let Some(PrincipalDiff {
        before: old,
        after: new,
    }) = live
        .difference(*live.policy.on(after))
        .into_iter()
        .find(is_a_bystander)
    {
        let arn = if old.mapped.is_some() {
            old.arn()
        } else {
            new.arn()
        };
        return Err(format!(
            "the edited text would also change the access of {}",
            shown(arn)
        ));
    }
    for (key, want) in wanted {
        let (got, want) = (result.get(key), want.as_ref().map(|(_, want)| want));
        let is_as_wanted = got
            .zip(want)
            .map_or(got.is_none() && want.is_none(), |(got, want)| {
                want.grants_the_same_as(&got.into())
            });
        if !is_as_wanted || !result.twins(key).is_empty() {
            let got = got.map_or("no entry".to_owned(), |entry| {
                Grant::from(entry).to_string()
            });
            return Err(format!(
                "another entry would still decide for {}, which would have {got}",
                shown(key.as_str())
            ));
        }
    }
    (result.accounts == *accounts)
        .then_some(())
        .ok_or_else(|| "the edited mapAccounts would not read as intended".to_owned())
}
