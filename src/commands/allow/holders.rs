//! Lets several parties share the map's one `allow-removal` and one `allow-until`.
//!
//! The standing approval is what a person or a manifest in Git put on the map. A run is a command
//! that is running under `allow`. While there are runs, the two annotations hold the union of all
//! their ARNs, and a third annotation records who holds what. When the last run ends, the standing
//! approval is put back exactly as it was. This module does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::aws_auth::{Annotations, AuthMap, PrincipalKey};
use crate::commands::cluster::ownership::Claim;
use crate::rules::Approval;

pub const ALLOW_HOLDERS: &str = "aws-auth-guard.io/allow-holders";

/// The values of `allow-removal` and `allow-until`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalText {
    pub allow_removal: Option<String>,
    pub allow_until: Option<String>,
}

impl ApprovalText {
    fn new(arns: String, until: Timestamp) -> Self {
        Self {
            allow_removal: Some(arns),
            allow_until: Some(format!("{until:.0}")),
        }
    }

    /// Reads it as the webhook would.
    pub fn read(&self, map: &AuthMap, now: Timestamp) -> Approval {
        Approval::on_map(&self.annotations(), map, now)
    }

    pub fn is_endless(&self) -> bool {
        self.allow_removal.is_some() && self.allow_until.is_none()
    }

    fn annotations(&self) -> Annotations {
        Annotations {
            allow_removal: self.allow_removal.clone(),
            allow_until: self.allow_until.clone(),
            break_glass: None,
        }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.allow_removal
            .as_deref()
            .unwrap_or_default()
            .split_whitespace()
    }
}

/// The three annotations, as they are on the map.
#[derive(Debug, Default, PartialEq)]
pub struct Stored {
    pub approval: ApprovalText,
    /// [`Holders`] as JSON. It is present only while there are runs.
    pub holders: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub arns: Vec<String>,
    pub until: Timestamp,
}

impl Run {
    pub fn as_text(&self) -> ApprovalText {
        ApprovalText::new(self.arns.join(" "), self.until)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holders {
    /// What the two annotations would be without any run.
    pub standing: ApprovalText,
    /// The field managers that owned the standing approval, and that get it back.
    pub claims: Vec<Claim>,
    pub runs: BTreeMap<String, Run>,
    /// What `allow` wrote last. Any difference from the map is someone else's edit.
    written: ApprovalText,
}

impl Holders {
    /// Reads the holders, and takes in any edit that someone else has made to the approval.
    pub fn read(stored: &Stored) -> Self {
        let json = stored.holders.as_deref().unwrap_or_default();
        let mut holders: Self = serde_json::from_str(json).unwrap_or_default();
        let current = &stored.approval;
        let end_was_edited = current.allow_until != holders.written.allow_until;
        if holders.runs.is_empty() || end_was_edited {
            holders.standing = current.clone();
        } else if current.allow_removal != holders.written.allow_removal {
            holders.standing = holders.standing_after_edit_of_arns(current);
        }

        // If someone has removed a run's ARN or brought its end forward, that edit stays.
        let remaining: BTreeSet<&str> = current.words().collect();
        for run in holders.runs.values_mut() {
            run.arns
                .retain(|arn| arn.split_whitespace().all(|word| remaining.contains(word)));
            if end_was_edited && let Some(end) = current.annotations().end() {
                run.until = run.until.min(end);
            }
        }
        holders.runs.retain(|_, run| !run.arns.is_empty());
        holders
    }

    /// The standing approval after someone has edited `allow-removal` and left our end in place.
    fn standing_after_edit_of_arns(&self, current: &ApprovalText) -> ApprovalText {
        let mut words: Vec<&str> = current.words().collect();
        let mut allow_until = None;
        let only_added = self.written.words().all(|word| words.contains(&word));
        if only_added {
            // They added to what was there, so the ARNs of the runs do not become theirs.
            words.retain(|word| {
                self.standing.words().any(|standing| standing == *word)
                    || self.arns_of_runs().all(|arn| arn != *word)
            });
            allow_until = self.standing.allow_until.clone();
        }
        ApprovalText {
            allow_removal: (!words.is_empty()).then(|| words.join(" ")),
            allow_until,
        }
    }

    /// Notes who owns the annotations now. A newer claim to a field replaces an older one.
    pub fn update_claims(&mut self, current: Vec<Claim>) {
        self.claims
            .retain(|old| current.iter().all(|new| new.path != old.path));
        self.claims.extend(current);
    }

    /// Works out what the annotations must be now.
    ///
    /// `used_up` holds the principals for whom an approval with no end is used up, if that is
    /// known.
    pub fn write(
        mut self,
        map: &AuthMap,
        used_up: Option<&BTreeSet<PrincipalKey>>,
        now: Timestamp,
    ) -> Stored {
        self.runs.retain(|_, run| run.until > now);
        let Some(last_end) = self.runs.values().map(|run| run.until).max() else {
            return Stored {
                approval: self.standing,
                holders: None,
            };
        };
        let standing = self.standing.read(map, now);
        let mut arns: BTreeSet<&str> = self.arns_of_runs().collect();
        arns.extend(self.standing_arns_in_force(&standing, used_up));
        let arns = Vec::from_iter(arns).join(" ");

        self.written = ApprovalText::new(arns.clone(), last_end);
        // Taking the later end keeps the standing approval alive even if every run is killed.
        if let Some(standing_end) = self.standing.annotations().end()
            && standing.is_armed()
            && standing_end > last_end
        {
            let longer = ApprovalText::new(arns, standing_end);
            // A run's * pattern would be void with an end more than a day away.
            if longer.read(map, now).flaws.is_empty() {
                self.written = longer;
            }
        }
        Stored {
            approval: self.written.clone(),
            holders: serde_json::to_string(&self).ok(),
        }
    }

    /// The part of the standing approval that counts right now. The end that a run adds would
    /// revive any part that has expired, is void or is used up, so those are left out.
    fn standing_arns_in_force<'a>(
        &'a self,
        standing: &'a Approval,
        used_up: Option<&BTreeSet<PrincipalKey>>,
    ) -> Vec<&'a str> {
        if self.standing.is_endless() {
            let Some(used_up) = used_up else {
                return Vec::new();
            };
            if used_up.iter().any(|key| standing.names(key)) {
                let is_unused = |arn: &&str| !used_up.contains(&PrincipalKey::of(arn));
                return standing.items().filter(is_unused).collect();
            }
        }
        if standing.flaws.is_empty() {
            // This keeps the user's own spelling.
            self.standing.words().collect()
        } else {
            standing.items().collect()
        }
    }

    fn arns_of_runs(&self) -> impl Iterator<Item = &str> {
        self.runs
            .values()
            .flat_map(|run| &run.arns)
            .map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::rules::tests::now;

    fn stored(approval: ApprovalText) -> Stored {
        Stored {
            approval,
            holders: None,
        }
    }

    fn approval(arns: &str, hours: Option<i64>) -> ApprovalText {
        let allow_until =
            hours.map(|hours| (now() + SignedDuration::from_hours(hours)).to_string());
        ApprovalText {
            allow_removal: Some(arns.to_owned()),
            allow_until,
        }
    }

    impl Stored {
        fn edit(&mut self, change: impl FnOnce(&mut Holders)) {
            let mut holders = Holders::read(self);
            change(&mut holders);
            *self = holders.write(&AuthMap::default(), Some(&BTreeSet::new()), now());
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
            let approval = self.approval.read(&AuthMap::default(), now());
            "abcx"
                .chars()
                .filter(|name| approval.covers(&PrincipalKey::of(&format!("arn:{name}"))))
                .collect()
        }
    }

    #[test]
    fn overlapping_runs_keep_each_others_arns_and_leave_what_they_found() {
        for (found, approves) in [
            (ApprovalText::default(), ""),
            (approval("arn:X", None), "x"),
            (approval("arn:x,\narn:y", Some(900)), "x"),
            (approval("arn:x*", Some(3)), "x"),
            (approval("arn:x", Some(-1)), ""),
            (approval("*", None), ""),
            (approval("arn:x *", Some(900)), "x"),
            (
                ApprovalText {
                    allow_removal: None,
                    ..approval("", Some(-1))
                },
                "",
            ),
        ] {
            let mut map = stored(found.clone());
            map.start("one", &["arn:a", "arn:b"], 1);
            map.start("two", &["arn:b", "arn:c"], 2);
            assert_eq!(map.approved(), format!("abc{approves}"), "{found:?}");
            map.finish("one");
            assert_eq!(map.approved(), format!("bc{approves}"), "{found:?}");
            map.finish("two");
            assert_eq!(map, stored(found));
        }
    }

    #[test]
    fn what_someone_approves_in_the_middle_of_a_run_outlasts_it() {
        let after = |theirs: &dyn Fn(ApprovalText) -> ApprovalText| {
            let mut map = Stored::default();
            map.start("one", &["arn:a"], 1);
            map.approval = theirs(map.approval.clone());
            map.finish("one");
            map.approval
        };
        assert_eq!(
            after(&|_| approval("arn:a", Some(5))),
            approval("arn:a", Some(5))
        );
        for arns in ["arn:x", "arn:a arn:x"] {
            assert_eq!(
                after(&|ours| ApprovalText {
                    allow_removal: Some(arns.into()),
                    ..ours
                }),
                approval("arn:x", None)
            );
        }
        assert_eq!(after(&|_| ApprovalText::default()), ApprovalText::default());
    }

    #[test]
    fn an_approval_that_was_cleared_is_not_brought_back_by_the_next_run() {
        for cleared in [
            |_| ApprovalText::default(),
            |current| ApprovalText {
                allow_removal: None,
                ..current
            },
            |_| approval("arn:a", Some(-1)),
        ] as [fn(ApprovalText) -> ApprovalText; 3]
        {
            let mut map = Stored::default();
            map.start("killed", &["arn:a"], 1);
            map.approval = cleared(map.approval.clone());
            map.start("next", &["arn:b"], 1);
            assert_eq!(map.approved(), "b");
            map.finish("next");
            assert_eq!(map.approved(), "");
        }
    }

    #[test]
    fn a_killed_run_is_forgotten_once_it_has_expired() {
        let mut map = stored(approval("arn:x", None));
        map.start("killed", &["arn:a"], 1);
        let later = now() + SignedDuration::from_hours(2);
        let left = Holders::read(&map).write(&AuthMap::default(), None, later);
        assert_eq!(left, stored(approval("arn:x", None)));
    }

    #[test]
    fn a_run_revives_a_used_up_approval_only_for_its_own_arns() {
        let used_up = BTreeSet::from(["arn:a", "arn:b"].map(PrincipalKey::of));
        for (hours, used_up, approved) in [
            (None, Some(&used_up), "ax"),
            (None, None, "a"),
            (Some(3), Some(&used_up), "abx"),
            (Some(3), None, "abx"),
        ] {
            let standing = approval("arn:a,arn:B arn:x", hours);
            let mut map = stored(standing.clone());
            map.start("one", &["arn:a"], 1);
            map = Holders::read(&map).write(&AuthMap::default(), used_up, now());
            assert_eq!(map.approved(), approved);
            assert!(map.approval.allow_until.is_some());
            map.finish("one");
            assert_eq!(map, stored(standing));
        }
    }
}
