//! A loss of protected access is open until its principal has that access again, or it is approved,
//! excused or accepted. This goes through the versions and the steps in order, from where the ledger
//! stands. The guard stores how far it got, and a command works out the rest.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::harm::EarlierGrant;
use super::incident::{Incident, Loss, Position, Source};
use super::ledger::{Ledger, Step};
use super::let_through::{AdmittedWrite, Grounds};
use super::settlement::{Settled, recall, settle};
use super::version::{Damage, Outcome, Version, Versions};
use crate::access::{BeforeAfter, Facts, IamArn};
use crate::aws_auth::PrincipalKey;
use crate::rules::{BindingsMode, ClusterState, Exemption, Finding, Policy};

const MAX_NAMED_RECORDS: usize = 7;
/// Past this many, searching a text for each costs more than reading it.
const MAX_SEARCHED_NAMES: usize = 16;
/// A write may be reviewed just before the bindings are read, and stored just after.
const REVIEW_LEAD: SignedDuration = SignedDuration::from_secs(5);

pub struct Assessor<'a> {
    pub policy: &'a Policy,
    pub records: &'a [AdmittedWrite],
    /// The one that the ledger stands at, and those that follow.
    pub versions: &'a Versions,
    /// No version up to this one is left out of them.
    pub complete_through: u64,
    /// Up to here, a record has had its time to arrive.
    pub overdue: Position,
    /// Gives the name of the record that it makes.
    pub report: &'a mut dyn FnMut(Unreviewed) -> Option<String>,
}

/// A change that no webhook saw.
pub enum Unreviewed<'a> {
    Version {
        version: &'a Version,
        previous: &'a Version,
        outcome: Outcome,
        state: &'a ClusterState,
    },
    Step {
        step: &'a Step,
        states: &'a BeforeAfter,
        losses: Vec<Finding>,
    },
}

impl Unreviewed<'_> {
    pub fn is_a_loss_in_the_cluster(&self) -> bool {
        match self {
            Self::Version { outcome, .. } => *outcome != Outcome::Harmless,
            Self::Step { step, losses, .. } => step.source == Source::Rbac && !losses.is_empty(),
        }
    }
}

#[derive(Default)]
pub struct Assessment {
    /// Of the versions that it judged.
    pub outcomes: Vec<(u64, Outcome)>,
    /// It stopped at something that a record may yet explain.
    pub is_waiting: bool,
    /// By changes to RBAC.
    pub new_admins: usize,
}

impl Position {
    pub const END: Self = Self {
        version: u64::MAX,
        step: u64::MAX,
    };
}

impl Assessor<'_> {
    pub fn assess(&mut self, ledger: &mut Ledger) -> Assessment {
        let (mut assessment, versions) = (Assessment::default(), self.versions);
        let mut facts = ledger.facts_at(ledger.assessed.step);
        self.add_late_creators(ledger, &facts, &mut assessment);
        while !assessment.is_waiting {
            let next = versions
                .values()
                .find(|version| version.number > ledger.assessed.version);
            let is_due = |step: &&Step| match next {
                _ if step.after_version <= ledger.assessed.version => true,
                Some(version) => {
                    step.after_version < version.number && version.number <= self.complete_through
                }
                None => step.number <= self.overdue.step,
            };
            let step = ledger.unassessed().next().filter(is_due).cloned();
            if let Some(step) = step {
                assessment.is_waiting = !self.take_step(ledger, &step, &mut facts, &mut assessment);
            } else if let Some(version) =
                next.filter(|version| version.number <= self.complete_through)
            {
                assessment.is_waiting =
                    !self.take_version(ledger, version, &facts, &mut assessment);
            } else {
                assessment.is_waiting = next.is_none() && ledger.unassessed().next().is_some();
                break;
            }
        }
        self.close_accepted(ledger);
        assessment
    }

    /// False while it waits for a record.
    fn take_version(
        &mut self,
        ledger: &mut Ledger,
        version: &Version,
        facts: &Facts,
        assessment: &mut Assessment,
    ) -> bool {
        let is_adopted =
            version.number <= ledger.adopted_through && version.outcome != Outcome::Pending;
        let may_approve = |previous: &Version| {
            let is_armed = [&version.overrides, previous.final_overrides()]
                .iter()
                .any(|own| own.allow_removal.is_some());
            !ledger.incidents.is_empty() && (is_armed || version.outcome != Outcome::Harmless)
        };
        let previous = self
            .versions
            .get(&version.follows())
            .filter(|_| facts.map_may_count());
        match previous
            .filter(|previous| !is_adopted || version.needs_attention() || may_approve(previous))
        {
            Some(previous) if !self.judge(ledger, version, previous, facts, assessment) => {
                return false;
            }
            // With the version before it gone, nothing can explain the loss any more.
            None if version.outcome == Outcome::Pending => {
                assessment.outcomes.push((
                    version.number,
                    if facts.map_may_count() {
                        Outcome::Unguarded
                    } else {
                        Outcome::Harmless
                    },
                ));
            }
            _ => {}
        }
        ledger.assessed.version = version.number;
        if !is_adopted || self.may_mend(ledger, version) {
            self.close_mended(ledger, facts);
        }
        true
    }

    fn judge(
        &mut self,
        ledger: &mut Ledger,
        version: &Version,
        previous: &Version,
        facts: &Facts,
        assessment: &mut Assessment,
    ) -> bool {
        // An admin's binding may have gone first, unseen so far.
        let explains = |record: &&AdmittedWrite| {
            record.lies_between(previous, version)
                || ledger
                    .unassessed()
                    .any(|step| record.lies_in(step, since(ledger, step)))
        };
        let records: Vec<&AdmittedWrite> = self.records.iter().filter(explains).collect();
        let mut policy = self.policy.clone();
        policy.declared.creators.extend(
            records
                .iter()
                .filter_map(|record| record.creator.as_ref())
                .map(IamArn::new),
        );
        let state = ClusterState {
            policy: policy.into(),
            facts: facts.without_aws(),
        };
        let Ok(Settled {
            outcome,
            mut losses,
            mut approved,
            was_seen,
        }) = settle(version, previous, &records, &state)
        else {
            assessment.outcomes.extend(
                (version.outcome == Outcome::Pending)
                    .then_some((version.number, Outcome::Unguarded)),
            );
            return true;
        };
        let mut names: Vec<String> = records
            .iter()
            .map(|record| record.name.clone())
            .take(MAX_NAMED_RECORDS)
            .collect();
        let has_creator = records.iter().any(|record| record.creator.is_some());
        if version.number > ledger.adopted_through || version.outcome == Outcome::Pending {
            if !was_seen && version.number > self.overdue.version {
                return false;
            }
            assessment.outcomes.push((version.number, outcome));
            if !was_seen || (version.follows_outage && outcome == Outcome::Harmless) {
                names.extend((self.report)(Unreviewed::Version {
                    version,
                    previous,
                    outcome,
                    state: &state,
                }));
            }
        } else if let Some(damage) = &version.damage {
            // Its records may have gone since.
            let recalled = recall(version, previous, damage, &state).unwrap_or_default();
            let lost = std::mem::replace(&mut losses, recalled)
                .into_iter()
                .map(|loss| loss.key());
            approved.extend(lost.filter(|_| version.outcome == Outcome::Approved));
            names.clone_from(&damage.records);
        } else if !version.needs_attention() {
            approved.extend(
                losses
                    .drain(..)
                    .filter(|_| version.outcome == Outcome::Approved)
                    .map(|loss| loss.key()),
            );
        }
        ledger.creators_through =
            ledger
                .creators_through
                .max(if has_creator { version.number } else { 0 });
        close(ledger, |_, loss| approved.contains(&loss.key()));
        let [before, after] = [previous, version].map(|own| Position {
            version: own.number,
            ..ledger.assessed
        });
        ledger.incidents.push(Incident {
            source: Source::Map,
            at: version.changed_at,
            before,
            after,
            losses,
            strangers: Vec::new(),
            records: names,
        });
        true
    }

    /// Only a record shows that a write was the creator's own, and another replica may have passed that version already.
    fn add_late_creators(
        &mut self,
        ledger: &mut Ledger,
        facts: &Facts,
        assessment: &mut Assessment,
    ) {
        let passed =
            ledger.creators_through.max(ledger.adopted_through) + 1..=ledger.assessed.version;
        for version in self
            .versions
            .values()
            .filter(|version| passed.contains(&version.number))
        {
            let Some(previous) = self.versions.get(&version.follows()) else {
                continue;
            };
            let of_creator = self
                .records
                .iter()
                .filter(|record| record.lies_between(previous, version));
            let creators: Vec<_> = of_creator
                .filter_map(|record| record.creator.as_deref())
                .map(PrincipalKey::of)
                .collect();
            let known = ledger.incidents.clone();
            if !creators.is_empty() && self.judge(ledger, version, previous, facts, assessment) {
                let mut found = ledger.incidents.pop();
                found.iter_mut().for_each(|incident| {
                    incident
                        .losses
                        .retain(|loss| creators.contains(&loss.key()))
                });
                ledger.incidents = known.into_iter().chain(found).collect();
                self.close_mended(ledger, facts);
            }
        }
    }

    /// False while it waits for a record.
    fn take_step(
        &mut self,
        ledger: &mut Ledger,
        step: &Step,
        facts: &mut Facts,
        assessment: &mut Assessment,
    ) -> bool {
        let before = self.with_map(ledger, facts);
        let states = BeforeAfter::new(
            before.clone(),
            Facts {
                map: before.map,
                ..ledger.facts_at(step.number)
            },
        );
        let (both @ [was, is], start) = (
            [&states.before, &states.after].map(|facts| self.policy.on(facts)),
            since(ledger, step),
        );
        let records: Vec<&AdmittedWrite> = self
            .records
            .iter()
            .filter(|record| record.lies_in(step, start))
            .collect();
        let (is_approved, mut losses, mut findings, mut approved) =
            (step.approval(was), Vec::new(), Vec::new(), HashSet::new());
        let mut was_seen = step.is_first || self.has_records_of_grants(step, start, &states);
        for (loss, mut finding) in step.losses(both) {
            let grounds = records
                .iter()
                .filter_map(|record| record.grounds_for(&loss.key()))
                .max();
            if grounds.is_none() && step.latecomers.contains(loss.key().as_str()) {
                continue;
            }
            if grounds.map_or_else(
                || is_approved(&loss.key()),
                |grounds| grounds > Grounds::WarnMode,
            ) {
                finding.lifted_by = Some(Exemption::AllowRemoval);
                approved.insert(loss.key());
            } else {
                was_seen &= grounds.is_some();
                losses.push(loss);
            }
            findings.push(finding);
        }
        if !was_seen && step.source == Source::Rbac && step.number > self.overdue.step {
            return false;
        }
        let mut names: Vec<String> = records
            .iter()
            .map(|record| record.name.clone())
            .take(MAX_NAMED_RECORDS)
            .collect();
        names.extend(
            (!was_seen)
                .then(|| {
                    (self.report)(Unreviewed::Step {
                        step,
                        states: &states,
                        losses: findings,
                    })
                })
                .flatten(),
        );
        if step.source == Source::Rbac && !step.is_first {
            assessment.new_admins += was
                .difference(*is)
                .iter()
                .filter(|shift| shift.makes_an_admin())
                .count();
        }
        // To approve the removal of what a lost admin would need is to give that admin up.
        let unbound: HashSet<_> = ledger
            .unbound_in(step)
            .map(|own| (own.name.clone(), own.is_user))
            .collect();
        let is_unbound = |loss: &Loss| {
            loss.bound
                .as_ref()
                .is_some_and(|own| unbound.contains(&(own.name.clone(), own.is_user)))
        };
        close(ledger, |_, loss| {
            approved.contains(&loss.key()) || (is_unbound(loss) && is_approved(&loss.key()))
        });
        let (before, strangers) = (ledger.assessed, ledger.strangers(step, &losses, was));
        ledger.assessed.step = step.number;
        ledger.incidents.push(Incident {
            source: step.source,
            at: step.at,
            before,
            after: ledger.assessed,
            losses,
            strangers,
            records: names,
        });
        ledger
            .steps
            .iter_mut()
            .filter(|own| own.number == step.number)
            .for_each(Step::forget_grounds);
        *facts = Facts {
            map: Default::default(),
            ..states.after.clone()
        };
        self.close_mended(ledger, facts);
        true
    }

    /// Whether the webhook has told the audit of each binding that makes a new admin in this step.
    fn has_records_of_grants(
        &self,
        step: &Step,
        since: Timestamp,
        BeforeAfter { before, after }: &BeforeAfter,
    ) -> bool {
        let Some((old, new)) = before
            .rbac
            .seen()
            .zip(after.rbac.seen())
            .filter(|_| step.source == Source::Rbac)
        else {
            return false;
        };
        let since = since.checked_sub(REVIEW_LEAD).unwrap_or(since);
        let written: HashSet<_> = self
            .records
            .iter()
            .filter(|own| own.last_seen >= since)
            .filter_map(|own| own.object.as_ref())
            .collect();
        let is_told = |binding: &str| {
            new.chain_of(binding)
                .iter()
                .any(|object| written.contains(&object.to_string()))
        };
        self.policy.bindings_mode == BindingsMode::Off
            || new
                .admins_beyond(old)
                .iter()
                .all(|own| is_told(&own.binding))
    }

    fn with_map(&self, ledger: &Ledger, facts: &Facts) -> Facts {
        let version = self.versions.range(..=ledger.assessed.version).next_back();
        facts.with_map(
            version
                .and_then(|(_, version)| version.document().ok())
                .flatten(),
        )
    }

    fn close_mended(&self, ledger: &mut Ledger, facts: &Facts) {
        ledger.incidents.retain(Incident::is_open);
        if ledger.incidents.is_empty() {
            return;
        }
        let (facts, at) = (self.with_map(ledger, facts), ledger.assessed);
        let in_cluster = facts.without_aws();
        close(ledger, |incident, loss| {
            match (incident.source, &loss.had) {
                // An adopted loss may be newer than this version.
                _ if incident.after.version > at.version || incident.after == at => false,
                (Source::Aws, _) | (_, EarlierGrant::AccessEntry(_)) => {
                    loss.is_regained(self.policy.on(&facts))
                }
                _ => loss.is_mended(self.policy.on(&in_cluster)),
            }
        });
    }

    /// Spares reading most of a long history that an earlier release left.
    fn may_mend(&self, ledger: &Ledger, version: &Version) -> bool {
        // Protected access that comes back can go again only in a version that is not harmless.
        let next = self
            .versions
            .range(version.number + 1..)
            .next()
            .map(|(_, next)| next);
        let is_turning_point = version.number >= ledger.adopted_through.min(self.complete_through)
            || [Some(version), next]
                .into_iter()
                .flatten()
                .any(|own| own.outcome != Outcome::Harmless);
        let others = ledger
            .incidents
            .iter()
            .flat_map(|incident| &incident.losses)
            .filter(|loss| !loss.is_protected);
        let names: Vec<PrincipalKey> = others.map(Loss::key).collect();
        is_turning_point
            || names.len() > MAX_SEARCHED_NAMES
            || (!names.is_empty()
                && version
                    .document()
                    .ok()
                    .flatten()
                    .is_some_and(|document| document.may_name(&names)))
    }

    fn close_accepted(&self, ledger: &mut Ledger) {
        let steps = std::mem::take(&mut ledger.steps);
        close(ledger, |incident, loss| match incident.source {
            Source::Map => self
                .versions
                .get(&incident.after.version)
                .is_some_and(|own| {
                    !own.accepted.is_empty() && own.accepted.contains(&Damage::id(&loss.key()))
                }),
            Source::Rbac if self.policy.bindings_mode == BindingsMode::Off => true,
            _ => steps.iter().any(|own| {
                own.number == incident.after.step && own.accepted.contains(loss.key().as_str())
            }),
        });
        ledger.steps = steps;
    }
}

fn since(ledger: &Ledger, step: &Step) -> Timestamp {
    let mut earlier = ledger
        .steps
        .iter()
        .filter(|own| own.source == step.source && own.number < step.number);
    earlier
        .rfind(|own| own.at < step.at)
        .map_or(step.at, |own| own.at)
}

fn close(ledger: &mut Ledger, is_closed: impl Fn(&Incident, &Loss) -> bool) {
    for incident in &mut ledger.incidents {
        let losses = std::mem::take(&mut incident.losses);
        incident.losses = losses
            .into_iter()
            .filter(|loss| !is_closed(incident, loss))
            .collect();
    }
    ledger.incidents.retain(Incident::is_open);
}
