//! The cluster as it was at one moment, and what the history does not know of that.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::incident::Source;
use super::ledger::{Ledger, Step};
use super::version::Versions;
use crate::access::Facts;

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
        let has_come = |step: &&Step| match moment {
            Moment::Time(time) => step.at <= time,
            // The first sighting stands in for all that came before it.
            Moment::Version(number) => {
                step.after_version < number
                    && (!step.is_first || step.at.duration_since(time).as_secs() < 60)
            }
        };
        let step = self
            .steps
            .iter()
            .rfind(has_come)
            .map(|step| step.number)
            .filter(|number| *number >= self.kept_from);
        let mut facts = step.map(|number| self.facts_at(number)).unwrap_or_default();
        let starts = versions
            .values()
            .map(|version| version.changed_at)
            .chain(self.steps.iter().map(|step| step.at));
        anyhow::ensure!(
            version.is_some() || facts.eks.seen().is_some(),
            "the history does not reach back to {time:.0}{}",
            starts
                .min()
                .map(|start| format!("; it starts at {start:.0}"))
                .unwrap_or_default()
        );

        let mut caveats = Vec::new();
        if let Some(version) = version {
            facts = facts.with_map(version.document()?);
            let next = versions
                .range(version.number + 1..)
                .next()
                .map(|(_, next)| next)
                .filter(|_| matches!(moment, Moment::Time(_)));
            match next {
                Some(next) if next.follows() != version.number => {
                    caveats.push(format!("versions {} to {} are not kept, so the map may have changed by then", version.number + 1, next.number - 1));
                    facts.map = facts.map.doubted();
                }
                Some(next) if next.follows_outage => caveats.push(format!("nothing watched the map for some time before {:.0}, so changes until then are known only by their sum", next.changed_at)),
                _ => {}
            }
        }
        let next = |source| {
            self.steps
                .iter()
                .find(|own| own.source == source && Some(own.number) > step && !own.is_first)
        };
        let last = |source| step.and_then(|number| self.last_step(source, number));
        caveats.extend(match (last(Source::Rbac), next(Source::Rbac)) {
            (None, _) => Some(
                "the bindings of that time are not known, so an admin by a ClusterRoleBinding is not shown as one"
                    .to_owned(),
            ),
            (_, Some(next)) if next.follows_outage => {
                Some(format!("the bindings changed unwatched, at some time before {:.0}", next.at))
            }
            _ => None,
        });
        caveats.push(match (last(Source::Aws), next(Source::Aws)) {
            (None, _) => "the access entries of that time are not known, since no watcher stored them".to_owned(),
            (Some(last), None) => {
                format!("the access entries are as first seen at {:.0}, and no later pass saw a change", last.at)
            }
            (Some(last), Some(next)) => format!(
                "the access entries are as first seen at {:.0}; they changed at some time before {:.0}",
                last.at, next.at
            ),
        });
        caveats.push("who is protected follows today's settings".to_owned());
        Ok(Past {
            facts,
            version: version.map(|version| version.number),
            caveats,
        })
    }
}
