//! Caches the two readings of the last review, since parsing is most of a review's cost.
//!
//! The old map of the next review is nearly always one of them. It is the new map if the last write
//! was stored, and the old map again if that write was denied.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::AuthMap;
use super::document::Document;
use super::reading::Reading;

/// This is the most that a ConfigMap can hold.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// With YAML aliases, a short text can stand for a great many values.
const MAX_VALUES: usize = 50_000;

#[derive(Default)]
pub struct RecentReadings(Mutex<Vec<Cached>>);

struct Cached {
    data: BTreeMap<String, String>,
    reading: Reading,
    map: Arc<AuthMap>,
}

impl RecentReadings {
    /// Gives the same two maps as calling [`AuthMap::of`] on each document.
    pub fn before_and_after(
        &self,
        old: Option<&Document>,
        new: Option<&Document>,
    ) -> (Arc<AuthMap>, Arc<AuthMap>) {
        let (Some(old), Some(new)) = (old, new) else {
            return (AuthMap::of(old).into(), AuthMap::of(new).into());
        };
        let mut cache = self.replace(Vec::new());
        cache.retain(|cached| cached.data == old.data);
        cache.truncate(1);
        let (before, new_reading) = match cache.first() {
            Some(cached) => (
                Arc::clone(&cached.map),
                Reading::after(old, &cached.reading, new),
            ),
            None => {
                let old_reading = Reading::of(old);
                let new_reading = Reading::after(old, &old_reading, new);
                (resolve_and_cache(old, old_reading, &mut cache), new_reading)
            }
        };
        let after = resolve_and_cache(new, new_reading, &mut cache);
        self.replace(cache);
        (before, after)
    }

    /// The lock is held only for this swap, so a small review never waits for a large one.
    fn replace(&self, new: Vec<Cached>) -> Vec<Cached> {
        match self.0.lock() {
            Ok(mut cache) => std::mem::replace(&mut *cache, new),
            Err(_) => Vec::new(),
        }
    }
}

fn resolve_and_cache(
    document: &Document,
    reading: Reading,
    cache: &mut Vec<Cached>,
) -> Arc<AuthMap> {
    let copy = is_small(document, &reading).then(|| reading.clone());
    let map = Arc::new(AuthMap::resolve(reading));
    if let Some(reading) = copy {
        cache.push(Cached {
            data: document.data.clone(),
            reading,
            map: Arc::clone(&map),
        });
    }
    map
}

fn is_small(document: &Document, reading: &Reading) -> bool {
    let bytes: usize = document.data.values().map(String::len).sum();
    // An entry has an ARN, a username and its groups.
    let values: usize = reading
        .entries
        .iter()
        .map(|entry| 2 + entry.groups.len())
        .sum();
    bytes <= MAX_TEXT_BYTES && values + reading.accounts.len() <= MAX_VALUES
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const SCRAPS: [&str; 14] = [
        "",
        "\n",
        " ",
        "x",
        "# c\n",
        "- ",
        "\"",
        "|\n",
        "&a ",
        "*a",
        "---\n",
        "\r\n",
        "  groups: [g]\n",
        "é",
    ];

    fn item(number: usize) -> String {
        format!("- rolearn: arn:aws:iam::111122223333:role/r{number}\n  username: u\n")
    }

    fn roles(text: &str) -> Document {
        Document {
            data: [("mapRoles".to_owned(), text.to_owned())].into(),
            ..Document::default()
        }
    }

    #[derive(Clone, Debug)]
    enum Edit {
        Add(Index, usize),
        Drop(Index),
        Scribble(Index, &'static str),
    }

    impl Edit {
        fn applied_to(&self, text: &str) -> String {
            let mut items: Vec<String> = text
                .split_inclusive("username: u\n")
                .map(str::to_owned)
                .collect();
            match self {
                Self::Add(at, number) => items.insert(at.index(items.len() + 1), item(*number)),
                Self::Drop(at) => drop(items.remove(at.index(items.len()))),
                Self::Scribble(at, scrap) => {
                    let (head, rest) =
                        text.split_at(text.floor_char_boundary(at.index(text.len() + 1)));
                    return [head, scrap, rest].concat();
                }
            }
            items.concat()
        }
    }

    fn edit() -> impl Strategy<Value = Edit> {
        prop_oneof![
            (any::<Index>(), 0..30_usize).prop_map(|(at, number)| Edit::Add(at, number)),
            any::<Index>().prop_map(Edit::Drop),
            (any::<Index>(), select(&SCRAPS[..])).prop_map(|(at, scrap)| Edit::Scribble(at, scrap)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_reused_reading_is_that_of_its_text(writes in prop::collection::vec((edit(), 0..5_u8), 1..12)) {
            let recent = RecentReadings::default();
            let mut stored: String = (0..20).map(item).collect();
            for (edit, fate) in writes {
                let old = roles(&stored);
                let new = roles(&edit.applied_to(&stored));
                // A write is denied, or goes to another replica, or is stored.
                if fate != 1 {
                    let maps: [_; 2] = recent.before_and_after(Some(&old), Some(&new)).into();
                    let cache = recent.0.lock().unwrap();
                    for (index, document) in [&old, &new].into_iter().enumerate() {
                        cache[index].reading.assert_is_of(document);
                        let entries = |map: &AuthMap| format!("{:?}", Vec::from_iter(map.principals()));
                        assert_eq!(entries(&maps[index]), entries(&AuthMap::of(Some(document))));
                    }
                }
                if fate != 0 {
                    stored = edit.applied_to(&stored);
                }
            }
        }
    }

    #[test]
    fn a_chain_of_edits_parses_an_untouched_entry_once() {
        let recent = RecentReadings::default();
        let map = |count| roles(&(0..count).map(item).collect::<String>());
        let first_entry = |count| {
            let (_, after) = recent.before_and_after(Some(&map(count)), Some(&map(count + 1)));
            Arc::clone(&after.principals().next().unwrap().1.mapping)
        };
        let original = first_entry(20);
        assert!(
            [21, 22, 22, 23]
                .into_iter()
                .all(|count| Arc::ptr_eq(&first_entry(count), &original))
        );
        assert!(!Arc::ptr_eq(&first_entry(30), &original));
    }

    #[test]
    fn no_more_than_two_maps_of_a_bounded_size_are_kept() {
        let recent = RecentReadings::default();
        let small = roles(&item(1));
        let long = roles(&format!("{}#{}", item(1), " ".repeat(MAX_TEXT_BYTES)));
        let dense = roles(&format!(
            "{}  groups: [{}]",
            item(1),
            "g,".repeat(MAX_VALUES)
        ));
        for (new, kept) in [(&small, 2), (&small, 2), (&long, 1), (&dense, 1)] {
            recent.before_and_after(Some(&small), Some(new));
            assert_eq!(recent.0.lock().unwrap().len(), kept);
        }
    }
}
