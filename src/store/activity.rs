//! Records the allowed writes that someone will ask about later: who set an approval, who gave
//! access, who removed anyone, and who restored.

use std::collections::{BTreeSet, HashSet};

use super::occurrence::{Occurrence, short_name};
use super::record::{Activity, RecordVerdict};
use crate::access::{Principal, PrincipalDiff};
use crate::digest::digest;
use crate::rules::{Approval, Comparison, Decision, Policy, Verdict, Write, resolved_changes};
use crate::text::listed;

pub const RESTORE_FIELD_MANAGER: &str = "aws-auth-guard-restore";
pub const ADD_FIELD_MANAGER: &str = "aws-auth-guard-add";

/// The short names of those whom an allowed write concerns.
#[derive(Default)]
struct Effects {
    restored: Vec<String>,
    approved: Vec<String>,
    new_admins: Vec<String>,
    new_nodes: Vec<String>,
    other_grants: Vec<String>,
    removed: Vec<String>,
}

impl Effects {
    fn of(write: &Write, comparison: &Comparison) -> Self {
        let mut effects = Self::default();
        for diff in comparison.diffs() {
            effects.add_principal(diff);
        }
        effects.new_admins.extend(new_admin_subjects(write));

        let before = &write.before.mapped().accounts;
        let after = &write.after.mapped().accounts;
        effects.other_grants.extend(
            after
                .difference(before)
                .map(|account| format!("account {account}")),
        );
        effects.removed.extend(
            before
                .difference(after)
                .map(|account| format!("account {account}")),
        );

        let approvals = Approval::on_both_maps(write);
        let approved_before: HashSet<&str> = approvals.before.items().collect();
        let newly_approved: BTreeSet<&str> = approvals
            .after
            .items()
            .filter(|item| !approved_before.contains(item))
            .collect();
        effects.approved = newly_approved
            .into_iter()
            .map(|item| short_name(item).to_owned())
            .collect();

        if write.field_manager == Some(RESTORE_FIELD_MANAGER) && changes_data(write) {
            effects.restored.push("the map".to_owned());
        }
        effects
    }

    fn add_principal(&mut self, PrincipalDiff { before, after }: &PrincipalDiff) {
        let is_listed =
            |principal: &Principal| principal.mapped.is_some() || principal.entry().is_some();
        let name = |principal: &Principal| short_name(principal.arn()).to_owned();
        if !is_listed(after) {
            if is_listed(before) {
                self.removed.push(name(before));
            }
        } else if after.admin.is_granted() && !before.admin.is_granted() {
            self.new_admins.push(name(after));
        } else if after.node.is_granted() && !before.node.is_granted() {
            self.new_nodes.push(name(after));
        } else if !after.losses(before).is_empty() {
            // What the principal would lose by going back is what it has gained.
            self.other_grants.push(name(after));
        } else if before.entry().is_some() {
            self.removed.push(format!("rights of {}", name(before)));
        }
    }

    /// One phrase for each thing that the write did.
    fn phrases(&self) -> Vec<(Activity, String)> {
        let all = [
            (Activity::Restored, "restored", &self.restored),
            (Activity::Armed, "armed", &self.approved),
            (Activity::Granted, "gave admin access to", &self.new_admins),
            (Activity::Granted, "gave node access to", &self.new_nodes),
            (Activity::Granted, "gave access to", &self.other_grants),
            (Activity::Removed, "removed", &self.removed),
        ];
        let done = all.into_iter().filter(|(.., names)| !names.is_empty());
        done.map(|(activity, verb, names)| (activity, format!("{verb} {}", listed(names, 3))))
            .collect()
    }
}

/// A binding may make admins of users and groups that the map knows nothing of.
fn new_admin_subjects(write: &Write) -> Vec<String> {
    match (
        write.object,
        write.before.rbac.seen(),
        write.after.rbac.seen(),
    ) {
        (Some(_), Some(old), Some(new)) => new
            .admins_beyond(old)
            .iter()
            .map(ToString::to_string)
            .collect(),
        _ => Vec::new(),
    }
}

fn changes_data(write: &Write) -> bool {
    write.old_map().map(|old| &old.data) != write.new_map().map(|new| &new.data)
}

impl Occurrence {
    /// Gives `None` for an allowed write that nobody will ask about.
    pub fn reviewed(
        policy: &Policy,
        write: &Write,
        decision: &Decision,
        object_uid: Option<String>,
    ) -> Option<Self> {
        let verdict = match decision.verdict {
            Verdict::Allowed => return Self::allowed(policy, write, decision, object_uid, ""),
            Verdict::Denied => RecordVerdict::Denied,
            Verdict::Warned => RecordVerdict::Warned,
            Verdict::Excused => RecordVerdict::Excused,
            Verdict::Overridden => RecordVerdict::Overridden,
        };
        Some(Self::new(verdict, write, decision, object_uid, ""))
    }

    /// The record of a binding or a role that `restore` has put back.
    pub fn rebound(write: &Write, decision: &Decision) -> Self {
        let mut occurrence = Self::new(RecordVerdict::Allowed, write, decision, None, "");
        occurrence.record.activity = [Activity::Restored].into();
        occurrence.record.summary = format!("restored {}", listed(&occurrence.record.object, 1));
        occurrence
    }

    /// Gives `None` for a write that approves, grants, removes and restores nothing.
    pub fn allowed(
        policy: &Policy,
        write: &Write,
        decision: &Decision,
        object_uid: Option<String>,
        distinction: &str,
    ) -> Option<Self> {
        let comparison = Comparison::new(policy, write);
        let effects = Effects::of(write, &comparison);
        let (activity, phrases): (BTreeSet<Activity>, Vec<String>) =
            effects.phrases().into_iter().unzip();
        if phrases.is_empty() {
            return None;
        }
        let distinction = distinction.to_owned() + &new_admin_subjects(write).concat();
        let mut occurrence = Self::new(
            RecordVerdict::Allowed,
            write,
            decision,
            object_uid,
            &distinction,
        );
        if write.object.is_some() {
            occurrence = occurrence.with_changes(resolved_changes(&comparison));
        }
        occurrence.record.activity = activity;
        occurrence.record.summary = phrases.join("; ");
        occurrence.record.makes_admin = !effects.new_admins.is_empty();
        Some(match write.field_manager {
            Some(RESTORE_FIELD_MANAGER) if changes_data(write) => {
                occurrence.named_as_repair("restored", write)
            }
            Some(ADD_FIELD_MANAGER) if changes_data(write) => {
                occurrence.named_as_repair("allowed", write)
            }
            _ => occurrence,
        })
    }

    /// A repair command stores its own record too, in case the guard is down. Both get the same
    /// name, which no later repair has, so that the write counts once.
    fn named_as_repair(mut self, prefix: &str, write: &Write) -> Self {
        // A create has no resourceVersion to tell it from a later one, so its minute does.
        let minute = if write.old_map().is_some() {
            0
        } else {
            write.time.as_second() / 60
        };
        let id = digest([
            self.name.as_bytes(),
            &self.record.last_revision.to_be_bytes(),
            &minute.to_be_bytes(),
        ]);
        self.name = format!("{prefix}-{id}");
        self.counted_once_as(id)
    }
}
