//! The map has one `allow-removal` and one `allow-until`, and several parties may need them at
//! once. While a command runs under `allow`, a third annotation says whose each ARN is. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::aws_auth::{Annotations, AuthMap};
use crate::commands::cluster::ownership::Claim;
use crate::rules::Approval;

pub const ALLOW_HOLDERS: &str = "aws-auth-guard.io/allow-holders";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pair {
    pub allow_removal: Option<String>,
    pub allow_until: Option<String>,
}

impl Pair {
    pub fn annotations(&self) -> Annotations {
        Annotations {
            allow_removal: self.allow_removal.clone(),
            allow_until: self.allow_until.clone(),
            break_glass: None,
        }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.allow_removal
            .iter()
            .flat_map(|value| value.split_whitespace())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub arns: Vec<String>,
    pub until: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holders {
    /// What the two annotations would be without any run.
    pub standing: Pair,
    /// Its field managers.
    pub claims: Vec<Claim>,
    pub runs: BTreeMap<String, Run>,
    /// What they were set to last, which shows whether someone else has changed them since.
    written: Pair,
}

impl Holders {
    pub fn read(current: Pair, ledger: Option<&str>) -> Self {
        let mut holders: Self = ledger
            .and_then(|ledger| serde_json::from_str(ledger).ok())
            .unwrap_or_default();
        let found = current.clone();
        if holders.runs.is_empty() || current.allow_until != holders.written.allow_until {
            holders.standing = current;
        } else if current.allow_removal != holders.written.allow_removal {
            // Someone set the ARNs alone. The end is ours, and so are our ARNs if they only added to them.
            let kept: BTreeSet<&str> = current.words().collect();
            let is_addition = holders.written.words().all(|word| kept.contains(word));
            let is_ours = |word: &str| {
                holders
                    .runs
                    .values()
                    .any(|run| run.arns.iter().any(|arn| arn == word))
                    && holders.standing.words().all(|own| own != word)
            };
            let theirs: Vec<&str> = current
                .words()
                .filter(|word| !(is_addition && is_ours(word)))
                .collect();
            let allow_until = holders.standing.allow_until.clone().filter(|_| is_addition);
            holders.standing = Pair {
                allow_removal: (!theirs.is_empty()).then(|| theirs.join(" ")),
                allow_until,
            };
        }
        // What someone has taken off the map stays off, whether its run still lives or was killed.
        let (kept, end): (BTreeSet<&str>, _) = (found.words().collect(), found.annotations().end());
        for run in holders.runs.values_mut() {
            run.arns
                .retain(|arn| arn.split_whitespace().all(|word| kept.contains(word)));
            run.until = end
                .filter(|_| found.allow_until != holders.written.allow_until)
                .map_or(run.until, |end| run.until.min(end));
        }
        holders.runs.retain(|_, run| !run.arns.is_empty());
        holders
    }

    /// The two annotations and the ledger, as they must now be.
    pub fn write(mut self, map: &AuthMap, now: Timestamp) -> (Pair, Option<String>) {
        self.runs.retain(|_, run| run.until > now);
        let Some(last_end) = self.runs.values().map(|run| run.until).max() else {
            return (self.standing, None);
        };
        // Only what it approves now: a later end must not revive what has expired or is void.
        let standing = self.standing.annotations();
        let approval = Approval::on_map(&standing, map, now);
        let mut words: BTreeSet<&str> = self
            .runs
            .values()
            .flat_map(|run| &run.arns)
            .map(String::as_str)
            .collect();
        if approval.flaws.is_empty() {
            words.extend(self.standing.words());
        } else {
            words.extend(approval.items());
        }
        let arns = words.into_iter().collect::<Vec<_>>().join(" ");
        let ending_at = |end: Timestamp| Pair {
            allow_removal: Some(arns.clone()),
            allow_until: Some(format!("{end:.0}")),
        };
        // If every run is killed, the standing approval still lasts as long as it should. A pattern may forbid that.
        let longest = standing
            .end()
            .filter(|&end| approval.is_armed() && end > last_end)
            .map(ending_at);
        let longest = longest.filter(|pair| {
            Approval::on_map(&pair.annotations(), map, now)
                .flaws
                .is_empty()
        });
        self.written = longest.unwrap_or_else(|| ending_at(last_end));
        (self.written.clone(), serde_json::to_string(&self).ok())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::aws_auth::PrincipalKey;
    use crate::rules::tests::now;

    /// The annotations on the map.
    #[derive(Default)]
    struct Stored(Pair, Option<String>);

    fn pair(arns: &str, hours: Option<i64>) -> Pair {
        let allow_until =
            hours.map(|hours| (now() + SignedDuration::from_hours(hours)).to_string());
        Pair {
            allow_removal: Some(arns.to_owned()),
            allow_until,
        }
    }

    impl Stored {
        fn edit(&mut self, change: impl FnOnce(&mut Holders)) {
            let mut holders = Holders::read(self.0.clone(), self.1.as_deref());
            change(&mut holders);
            (self.0, self.1) = holders.write(&AuthMap::default(), now());
        }

        fn start(&mut self, id: &str, arns: &[&str], hours: i64) {
            let run = Run {
                arns: arns.iter().map(ToString::to_string).collect(),
                until: now() + SignedDuration::from_hours(hours),
            };
            self.edit(|holders| drop(holders.runs.insert(id.to_owned(), run)));
        }

        fn finish(&mut self, id: &str) {
            self.edit(|holders| drop(holders.runs.remove(id)));
        }

        fn approved(&self) -> String {
            let approval = Approval::on_map(&self.0.annotations(), &AuthMap::default(), now());
            "abcx"
                .chars()
                .filter(|name| approval.covers(&PrincipalKey::of(&format!("arn:{name}"))))
                .collect()
        }
    }

    #[test]
    fn overlapping_runs_keep_each_others_arns_and_leave_what_they_found() {
        for (found, approves) in [
            (Pair::default(), ""),
            (pair("arn:X", None), "x"),
            (pair("arn:x,\narn:y", Some(900)), "x"),
            (pair("arn:x*", Some(3)), "x"),
            (pair("arn:x", Some(-1)), ""),
            (pair("*", None), ""),
            (pair("arn:x *", Some(900)), "x"),
            (
                Pair {
                    allow_removal: None,
                    ..pair("", Some(-1))
                },
                "",
            ),
        ] {
            let mut map = Stored(found.clone(), None);
            map.start("one", &["arn:a", "arn:b"], 1);
            map.start("two", &["arn:b", "arn:c"], 2);
            assert_eq!(map.approved(), format!("abc{approves}"), "{found:?}");
            map.finish("one");
            assert_eq!(map.approved(), format!("bc{approves}"), "{found:?}");
            map.finish("two");
            assert_eq!((map.0, map.1), (found, None));
        }
    }

    #[test]
    fn what_someone_approves_in_the_middle_of_a_run_outlasts_it() {
        let after = |theirs: &dyn Fn(Pair) -> Pair| {
            let mut map = Stored::default();
            map.start("one", &["arn:a"], 1);
            map.0 = theirs(map.0.clone());
            map.finish("one");
            map.0
        };
        assert_eq!(after(&|_| pair("arn:a", Some(5))), pair("arn:a", Some(5)));
        for arns in ["arn:x", "arn:a arn:x"] {
            assert_eq!(
                after(&|ours| Pair {
                    allow_removal: Some(arns.into()),
                    ..ours
                }),
                pair("arn:x", None)
            );
        }
        assert_eq!(after(&|_| Pair::default()), Pair::default());
    }

    #[test]
    fn an_approval_that_was_cleared_is_not_brought_back_by_the_next_run() {
        for cleared in [
            |_| Pair::default(),
            |own| Pair {
                allow_removal: None,
                ..own
            },
            |_| pair("arn:a", Some(-1)),
        ] as [fn(Pair) -> Pair; 3]
        {
            let mut map = Stored::default();
            map.start("killed", &["arn:a"], 1);
            map.0 = cleared(map.0.clone());
            map.start("next", &["arn:b"], 1);
            assert_eq!(map.approved(), "b");
            map.finish("next");
            assert_eq!(map.approved(), "");
        }
    }

    #[test]
    fn a_killed_run_is_forgotten_once_it_has_expired() {
        let mut map = Stored(pair("arn:x", None), None);
        map.start("killed", &["arn:a"], 1);
        let (left, ledger) = Holders::read(map.0, map.1.as_deref())
            .write(&AuthMap::default(), now() + SignedDuration::from_hours(2));
        assert_eq!((left, ledger), (pair("arn:x", None), None));
    }
}
