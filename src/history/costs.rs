//! Works out whom one observed change cost access.

use std::collections::HashSet;

use anyhow::Result;

use super::admitted_write::{Grounds, Trace};
use super::earlier_grant::{EarlierGrant, Harm};
use super::incident::Incident;
use super::loss::{CloseReason, Loss};
use super::position::Source;
use super::saved_entry::SavedEntry;
use super::step::Step;
use super::version::{Outcome, Version, loses_access};
use crate::access::{BeforeAfter, Bound, Fact, Facts, Lost, Map, Principal};
use crate::aws_auth::{PrincipalKey, RecentReadings};
use crate::rules::{Approval, BindingsMode, Finding, Policy, Protection, Rule};
use crate::text::shown;

/// What one version of the map took away.
pub(super) struct MapCost {
    losses: Vec<Loss>,
    trace: Trace,
    follows_outage: bool,
    /// The new map, as it was parsed for this.
    pub map: Fact<Map>,
}

impl MapCost {
    /// Judges the stored pair again, as the webhook would judge the write.
    pub fn of(
        previous: &Version,
        version: &Version,
        facts: &Facts,
        policy: &Policy,
        recent: &RecentReadings,
    ) -> Result<Self> {
        let states = version.change_from(previous, facts, recent)?;
        let write = version.as_write(&states);
        let decision = policy.for_losses().judge(&write);
        let is_harmful = loses_access(&write, &decision);
        let protected: HashSet<PrincipalKey> = decision
            .violations
            .iter()
            .filter_map(Finding::principal_key)
            .collect();
        let breaks_a_key = is_harmful
            && decision
                .violations
                .iter()
                .any(|violation| violation.rule == Rule::Unreadable);

        let mut losses = Vec::new();
        for Harm { had, is_approved } in policy.harmed(&write, &decision) {
            // An ordinary removal of someone unprotected is no loss. An approved one gives it up.
            if !is_harmful && !is_approved {
                continue;
            }
            // One bad character costs every entry in the key, protected or not.
            let is_unreadable = matches!(&had, EarlierGrant::Entry(entry) if states.after.mapped().unreadable(entry.key).is_some());
            let is_protected = protected.contains(&had.key()) || (breaks_a_key && is_unreadable);
            let mut loss = Loss::new(
                had,
                is_protected,
                states.as_ref().map(|facts| policy.on(facts)),
            );
            if is_approved {
                loss.excuse = Some(CloseReason::Approved);
            }
            // The replica that reviewed the write has said so, even if its record was never stored.
            if version.outcome == Outcome::Approved {
                loss.grounds = Some(Grounds::Approved);
            }
            losses.push(loss);
        }
        let trace = Trace::Map {
            from: previous.last_revision(),
            to: version.revision,
            created_at: previous.deleted.then_some(version.changed_at),
            has_new_break_glass_reason: version
                .break_glass_after(previous)
                .is_some_and(|reason| !version.has_seen(reason)),
            breaks_a_key,
        };
        Ok(Self {
            losses,
            trace,
            map: states.after.map.clone(),
            follows_outage: version.follows_outage && !is_harmful,
        })
    }

    pub fn add_to(self, incident: &mut Incident) {
        incident.losses = self.losses;
        incident.trace = Some(self.trace);
        // No record is waited for where nothing was lost, but after an outage there surely is none.
        incident.is_unreviewed = self.follows_outage;
    }
}

/// The loss of the admin access that the cluster's creator has for as long as it has no entry.
pub(super) fn demoted_creator(arn: &str, policy: &Policy) -> Loss {
    let no_facts = Facts::default();
    let unknown = policy.on(&no_facts);
    Loss::new(
        EarlierGrant::NoEntry(arn.to_owned()),
        true,
        BeforeAfter::new(unknown, unknown),
    )
}

/// One change to RBAC or in AWS, with the whole cluster before and after it.
pub(super) struct StepChange<'a> {
    step: &'a Step,
    cluster: BeforeAfter<Protection<'a>>,
    approvals: Vec<Approval>,
}

impl<'a> StepChange<'a> {
    pub fn new(step: &'a Step, cluster: BeforeAfter<Protection<'a>>) -> Self {
        let approvals =
            step.context.approvals.iter().map(|annotations| {
                Approval::in_cluster(annotations, cluster.before.facts, step.at)
            });
        Self {
            step,
            cluster,
            approvals: approvals.collect(),
        }
    }

    pub fn add_cost_to(&self, incident: &mut Incident) {
        if self.step.is_first {
            return;
        }
        for (principal, _) in lost_principals(self.step.source, self.cluster) {
            if let Some(had) = grant_of(&principal, self.cluster.before) {
                let mut loss = Loss::new(had, true, self.cluster);
                loss.excuse = self.excuse_for(&principal.key);
                incident.losses.push(loss);
            }
        }
        if self.step.source == Source::Aws {
            incident.is_unreviewed = true;
            return;
        }
        incident.strangers = self.strangers(&incident.losses);
        incident.trace = Some(Trace::Rbac {
            since: self.step.since.unwrap_or(self.step.at),
            revisions: self.step.context.revisions.clone(),
            awaited_grants: self.grants(),
        });
    }

    /// Whether this step removes, with an approval for its principal, the subject that an earlier loss needs.
    pub fn approves_unbinding(&self, loss: &Loss) -> bool {
        let is_unbound = |bound: &Bound| {
            self.step
                .context
                .unbound
                .iter()
                .any(|gone| gone.name == bound.name && gone.is_user == bound.is_user)
        };
        loss.bound.as_ref().is_some_and(is_unbound) && self.is_approved(&loss.key())
    }

    fn is_approved(&self, key: &PrincipalKey) -> bool {
        self.step.context.approved.contains(key.as_str())
            || self.approvals.iter().any(|approval| approval.covers(key))
    }

    fn excuse_for(&self, key: &PrincipalKey) -> Option<CloseReason> {
        if self.step.context.latecomers.contains(key.as_str()) {
            Some(CloseReason::NeverHadAccess)
        } else if self.is_approved(key) {
            Some(CloseReason::Approved)
        } else if self.step.context.excused.contains(key.as_str()) {
            Some(CloseReason::Excused)
        } else {
            None
        }
    }

    /// For each new admin subject, the objects that make it one. The audit should say who wrote them.
    fn grants(&self) -> Vec<Vec<String>> {
        let BeforeAfter { before, after } = self.cluster;
        let (Some(old), Some(new)) = (before.facts.rbac.seen(), after.facts.rbac.seen()) else {
            return Vec::new();
        };
        if before.policy.bindings_mode == BindingsMode::Off {
            return Vec::new();
        }
        let mut bindings: Vec<String> = new
            .admins_beyond(old)
            .into_iter()
            .map(|bound| bound.binding)
            .collect();
        bindings.sort();
        bindings.dedup();
        let objects_of = |binding: &String| {
            new.chain_of(binding)
                .iter()
                .map(ToString::to_string)
                .collect()
        };
        bindings.iter().map(objects_of).collect()
    }

    /// A binding that went as a whole comes back with the subjects that no known principal has,
    /// such as a group of an OIDC provider.
    fn strangers(&self, losses: &[Loss]) -> Vec<Bound> {
        let still_makes_admins = |binding: &str| {
            self.cluster
                .after
                .facts
                .rbac
                .seen()
                .is_some_and(|rbac| !rbac.chain_of(binding).is_empty())
        };
        let mut gone: HashSet<&str> = losses
            .iter()
            .filter_map(|loss| Some(loss.bound.as_ref()?.binding.as_str()))
            .collect();
        gone.retain(|binding| !still_makes_admins(binding));
        if gone.is_empty() {
            return Vec::new();
        }
        let known = self.cluster.before.known_subjects();
        let is_stranger = |bound: &&Bound| {
            gone.contains(bound.binding.as_str())
                && !known.contains(&(bound.name.clone(), bound.is_user))
        };
        self.step
            .context
            .unbound
            .iter()
            .filter(is_stranger)
            .cloned()
            .collect()
    }
}

/// The losses of one change to RBAC or in AWS, in the words of an audit record.
pub fn step_findings(source: Source, cluster: BeforeAfter<Protection>) -> Vec<Finding> {
    lost_principals(source, cluster)
        .into_iter()
        .map(|(_, finding)| finding)
        .collect()
}

/// Each principal that loses protected access, as it was before, with what it loses.
fn lost_principals(
    source: Source,
    cluster: BeforeAfter<Protection<'_>>,
) -> Vec<(Principal<'_>, Finding)> {
    match source {
        Source::Aws => lost_in_aws(cluster),
        _ if cluster.before.policy.bindings_mode == BindingsMode::Off => Vec::new(),
        _ => lost_by_rbac(cluster),
    }
}

fn lost_in_aws(
    BeforeAfter { before, after }: BeforeAfter<Protection<'_>>,
) -> Vec<(Principal<'_>, Finding)> {
    let mut lost = Vec::new();
    for diff in before.difference(*after) {
        let Some(loss) = diff
            .losses()
            .into_iter()
            .find(|loss| before.policy.protects_from(&diff.before, loss))
        else {
            continue;
        };
        let (rule, kind) = match loss.of {
            Lost::Node => (Rule::NodeAccessLost, "node"),
            Lost::Admin => (Rule::AdminAccessLost, "admin"),
            _ => (Rule::ProtectedAccessLost, "pinned"),
        };
        let finding = Finding::new(rule, format!("loses {kind} access ({})", loss.words))
            .about(diff.before.arn())
            .because(diff.cause_in_aws());
        lost.push((diff.before, finding));
    }
    lost
}

fn lost_by_rbac(
    BeforeAfter { before, after }: BeforeAfter<Protection<'_>>,
) -> Vec<(Principal<'_>, Finding)> {
    let mut admins = Vec::new();
    if before.facts.map_may_count() {
        // As in the webhook, an entry of the map counts even where an access entry hides it.
        for (_, entry) in before.facts.mapped().principals() {
            admins.push(BeforeAfter::new(
                before.supposing(entry),
                after.supposing(entry),
            ));
        }
    }
    for admin in before
        .everyone()
        .filter(|principal| principal.entry().is_some() && principal.is_admin())
    {
        let afterwards = after.resolve(&admin.key);
        admins.push(BeforeAfter::new(admin, afterwards));
    }

    let mut lost = Vec::new();
    for BeforeAfter {
        before: admin,
        after: afterwards,
    } in admins
    {
        let Some(binding) = admin.binding() else {
            continue;
        };
        if admin.admin.is_granted() && !afterwards.admin.is_granted() {
            let finding = Finding::new(
                Rule::AdminAccessLost,
                format!("loses admin access ({})", admin.admin_reasons()),
            )
            .about(admin.arn())
            .because(format!(
                "ClusterRoleBinding {} no longer makes it one",
                shown(binding)
            ));
            lost.push((
                admin,
                Finding {
                    binding: Some(binding.clone()),
                    ..finding
                },
            ));
        }
    }
    lost
}

/// The access entry or the entry of the map by which a principal gets in.
pub(super) fn grant_of(principal: &Principal, cluster: Protection) -> Option<EarlierGrant> {
    match (principal.entry(), cluster.facts.eks.seen()) {
        (Some(entry), Some(eks)) => SavedEntry::of(entry, eks).map(EarlierGrant::AccessEntry),
        _ => principal.map_entry().cloned().map(EarlierGrant::Entry),
    }
}
