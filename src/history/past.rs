//! The cluster as it was at one moment, and what the history does not know about that moment.

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::ledger::Ledger;
use super::position::Source;
use super::step::Step;
use super::version::{Version, Versions};
use crate::access::Facts;

/// A first look at RBAC or AWS also speaks for a version that was written this shortly before it.
const FIRST_LOOK_TOLERANCE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Moment {
    Time(Timestamp),
    Version(u64),
}

pub struct Past {
    pub facts: Facts,
    pub version: Option<u64>,
    pub caveats: Vec<String>,
}

impl Ledger {
    pub fn past(&self, moment: Moment, versions: &Versions) -> Result<Past> {
        let (version, time) = match moment {
            Moment::Time(time) => (
                versions
                    .values()
                    .rfind(|version| version.changed_at <= time),
                time,
            ),
            Moment::Version(number) => {
                let version = versions
                    .get(&number)
                    .with_context(|| format!("there is no saved version {number}"))?;
                (Some(version), version.changed_at)
            }
        };
        let step = self.step_at(moment, time);
        let mut past = Past {
            facts: step.map(|number| self.facts_at(number)).unwrap_or_default(),
            version: version.map(|version| version.number),
            caveats: Vec::new(),
        };
        match version {
            Some(version) => {
                past.facts = past.facts.with_map(version.document()?);
                if version.cluster_uid.as_ref() != Some(&self.cluster_uid) {
                    past.caveats
                        .push("this version was saved in another cluster".to_owned());
                }
                if let Moment::Time(_) = moment {
                    past.note_gap_after(version, versions);
                }
            }
            None if past.facts.eks.seen().is_some() => {}
            None => {
                let times = versions
                    .values()
                    .map(|version| version.changed_at)
                    .chain(self.steps.iter().map(|step| step.at));
                let start = times
                    .min()
                    .map(|start| format!("; it starts at {start:.0}"));
                bail!(
                    "the history does not reach back to {time:.0}{}",
                    start.unwrap_or_default()
                );
            }
        }
        past.caveats.extend(self.rbac_caveat(step));
        past.caveats.push(self.aws_caveat(step));
        past.caveats
            .push("who is protected follows today's settings".to_owned());
        Ok(past)
    }

    /// The number of the last step that had been taken by then, if its facts are still kept.
    fn step_at(&self, moment: Moment, time: Timestamp) -> Option<u64> {
        let had_been_taken = |step: &&Step| match moment {
            Moment::Time(_) => step.at <= time,
            Moment::Version(number) => {
                step.after_version < number
                    && (!step.is_first || step.at.duration_since(time) < FIRST_LOOK_TOLERANCE)
            }
        };
        self.steps
            .iter()
            .rfind(had_been_taken)
            .map(|step| step.number)
            .filter(|number| *number >= self.kept_from)
    }

    fn next_change(&self, source: Source, after_step: Option<u64>) -> Option<&Step> {
        self.steps
            .iter()
            .find(|step| step.source == source && Some(step.number) > after_step && !step.is_first)
    }

    fn rbac_caveat(&self, step: Option<u64>) -> Option<String> {
        if step
            .and_then(|number| self.last_step_through(Source::Rbac, number))
            .is_none()
        {
            return Some("the bindings of that time are not known, so an admin by a ClusterRoleBinding is not shown as one".to_owned());
        }
        let unwatched = self
            .next_change(Source::Rbac, step)
            .filter(|next| next.follows_outage)?;
        Some(format!(
            "the bindings changed unwatched, at some time before {:.0}",
            unwatched.at
        ))
    }

    fn aws_caveat(&self, step: Option<u64>) -> String {
        let Some(last) = step.and_then(|number| self.last_step_through(Source::Aws, number)) else {
            return "the access entries of that time are not known, since no watcher stored them"
                .to_owned();
        };
        match self.next_change(Source::Aws, step) {
            None => format!(
                "the access entries are as first seen at {:.0}, and no later pass saw a change",
                last.at
            ),
            Some(next) => format!(
                "the access entries are as first seen at {:.0}; they changed at some time before {:.0}",
                last.at, next.at
            ),
        }
    }
}

impl Past {
    /// Says so if the map may have changed after this version in a way that is not stored.
    fn note_gap_after(&mut self, version: &Version, versions: &Versions) {
        let Some((_, next)) = versions.range(version.number + 1..).next() else {
            return;
        };
        if next.follows() != version.number {
            self.caveats.push(format!(
                "versions {} to {} are not kept, so the map may have changed by then",
                version.number + 1,
                next.number - 1
            ));
            self.facts.map = self.facts.map.clone().doubted();
        } else if next.follows_outage {
            self.caveats.push(format!(
                "nothing watched the map for some time before {:.0}, so changes until then are known only by their sum",
                next.changed_at
            ));
        }
    }
}
