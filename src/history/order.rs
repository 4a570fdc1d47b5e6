//! Puts the versions of the map, the steps of the ledger and the records into one list of events.
//!
//! The map and RBAC are watched apart, and a deleted binding leaves no resourceVersion behind, so
//! their true order is not always known. Each step therefore says which version it comes after,
//! and [`place_of_gain`] chooses that so that no order invents a loss or hides one.

use std::cmp::Reverse;

use super::admitted_write::AdmittedWrite;
use super::fold::{Cluster, Event, State, fold};
use super::ledger::Ledger;
use super::position::{Position, Source};
use super::step::Step;
use super::version::{Version, Versions};
use crate::access::Facts;
use crate::rules::Policy;

/// Everything that is folded, beside the ledger's own steps.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub policy: &'a Policy,
    /// This cluster's version at the checkpoint, and those that follow it.
    pub versions: &'a Versions,
    /// Later versions are stored too, and are left for the next fold.
    pub has_more_versions: bool,
    pub records: &'a [AdmittedWrite],
    /// The changes up to here have had their time to get a record.
    pub overdue: Position,
    /// All that decides access, if AWS has just been read.
    pub current_aws: Option<&'a Facts>,
}

impl Ledger {
    /// Folds all that has happened since the checkpoint. The ledger itself stays as it is.
    pub fn folded(&self, inputs: Inputs) -> State {
        let Position { version, step } = self.state.assessed;
        let cluster = Cluster {
            version: inputs.versions.get(&version),
            facts: self.facts_at(step),
        };
        fold(
            self.state.clone(),
            cluster,
            self.events(inputs),
            inputs.policy,
        )
    }

    /// The observed changes come first, in order. Everything that comments on them follows.
    fn events<'a>(&'a self, inputs: Inputs<'a>) -> impl Iterator<Item = Event<'a>> {
        let changes = self
            .changes_in_order(inputs)
            .into_iter()
            .map(|change| match change {
                Change::Version(version) => Event::ObservedVersion(version),
                Change::Step(step) => Event::ObservedStep {
                    step,
                    facts: self.facts_at(step.number),
                },
            });
        // Of several attempts at one write, the one with the strongest grounds decides.
        let mut records: Vec<&AdmittedWrite> = inputs.records.iter().collect();
        records.sort_by_key(|write| Reverse(write.grounds));
        changes
            .chain(records.into_iter().map(Event::Admitted))
            .chain([Event::Overdue(inputs.overdue)])
            .chain(inputs.current_aws.map(Event::ReadAws))
            .chain(self.acceptances.iter().map(Event::Accepted))
    }

    fn changes_in_order<'a>(&'a self, inputs: Inputs<'a>) -> Vec<Change<'a>> {
        let mut changes = Vec::new();
        let mut steps = self.unassessed_steps().peekable();
        let mut last_version = self.state.assessed.version;
        let mut last_revision = self.state.map_revision;
        for version in inputs
            .versions
            .values()
            .filter(|version| version.number > self.state.assessed.version)
        {
            // A backup can bring older states of the map back under higher numbers.
            let is_from_the_past = version.revision <= last_revision && !version.starts_over;
            if is_from_the_past || version.document().is_err() {
                continue;
            }
            while let Some(step) = steps.next_if(|step| step.after_version < version.number) {
                changes.push(Change::Step(step));
            }
            changes.push(Change::Version(version));
            last_version = version.number;
            last_revision = version.revision;
        }
        // A step waits for the version that it comes after, unless that was never saved in time.
        let is_overdue =
            |step: &Step| !inputs.has_more_versions && step.number <= inputs.overdue.step;
        while let Some(step) =
            steps.next_if(|step| step.after_version <= last_version || is_overdue(step))
        {
            changes.push(Change::Step(step));
        }
        changes
    }

    /// The version that a new admin binding comes after, given the resourceVersion that it was written at.
    ///
    /// A gain goes before the versions that were written after it, while a removal always goes after
    /// the latest version. So a move from one binding to another costs nothing, whatever the true order was.
    pub(super) fn place_of_gain(
        &self,
        written_at: u64,
        versions: &Versions,
        live_version: u64,
        follows_outage: bool,
    ) -> u64 {
        if self.last_step(Source::Rbac).is_none() {
            // The first look at RBAC stands in for all the time before it.
            return 0;
        }
        if follows_outage {
            // The sum of an outage has no order, and a gain before it would make admins who never were.
            return live_version;
        }
        let earlier = versions
            .values()
            .rfind(|version| version.revision < written_at);
        earlier
            .map_or(0, |version| version.number)
            .max(self.state.assessed.version)
    }
}

enum Change<'a> {
    Version(&'a Version),
    Step(&'a Step),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws_auth::Snapshot;
    use crate::rules::tests::now;

    /// Each version is numbered in turn, and has the given resourceVersion.
    fn versions(revisions: &[u64]) -> Versions {
        let version = |(number, revision): (u64, &u64)| {
            let snapshot = Snapshot {
                revision: *revision,
                ..Snapshot::default()
            };
            (number, Version::first(number, "here", &snapshot, now()))
        };
        (1..).zip(revisions).map(version).collect()
    }

    fn ledger(steps_after: &[u64]) -> Ledger {
        let mut ledger = Ledger::default();
        for &version in steps_after {
            ledger
                .steps
                .push(ledger.next_step(Source::Rbac, now(), version));
        }
        ledger
    }

    fn order(
        ledger: &Ledger,
        versions: &Versions,
        overdue: Position,
        has_more_versions: bool,
    ) -> String {
        let policy = &Policy::default();
        let inputs = Inputs {
            policy,
            versions,
            has_more_versions,
            records: &[],
            overdue,
            current_aws: None,
        };
        let name = |change: &Change| match change {
            Change::Version(version) => format!("v{}", version.number),
            Change::Step(step) => format!("s{}", step.number),
        };
        ledger
            .changes_in_order(inputs)
            .iter()
            .map(name)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn each_step_follows_the_version_that_it_names() {
        let mut ledger = ledger(&[0, 2, 2, 3]);
        let mut versions = versions(&[10, 20, 30]);
        assert_eq!(
            order(&ledger, &versions, Position::default(), false),
            "s1 v1 v2 s2 s3 v3 s4"
        );
        versions.remove(&2);
        assert_eq!(
            order(&ledger, &versions, Position::default(), false),
            "s1 v1 s2 s3 v3 s4"
        );
        ledger.state.assessed = Position {
            version: 2,
            step: 2,
        };
        assert_eq!(
            order(&ledger, &versions, Position::default(), false),
            "s3 v3 s4"
        );
    }

    #[test]
    fn a_step_waits_for_its_version_until_it_is_overdue() {
        let (ledger, versions) = (ledger(&[2]), versions(&[10]));
        assert_eq!(order(&ledger, &versions, Position::default(), false), "v1");
        assert_eq!(order(&ledger, &versions, Position::END, true), "v1");
        assert_eq!(order(&ledger, &versions, Position::END, false), "v1 s1");
    }

    #[test]
    fn an_older_state_under_a_higher_number_is_left_out() {
        assert_eq!(
            order(
                &ledger(&[]),
                &versions(&[50, 10, 20, 60]),
                Position::END,
                false
            ),
            "v1 v4"
        );
    }

    #[test]
    fn a_gain_goes_before_the_versions_written_after_it_unless_nobody_watched() {
        let versions = versions(&[10, 20, 30]);
        assert_eq!(ledger(&[]).place_of_gain(25, &versions, 3, false), 0);
        assert_eq!(ledger(&[0]).place_of_gain(25, &versions, 3, false), 2);
        assert_eq!(ledger(&[0]).place_of_gain(15, &versions, 3, true), 3);
    }
}
