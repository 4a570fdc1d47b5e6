//! Allowed writes that someone will ask about later: who armed an approval, who gave
//! access, who removed anyone, and who restored.

use std::collections::{BTreeSet, HashSet};

use super::occurrence::{Occurrence, short_name};
use super::record::{Activity, RecordVerdict};
use crate::access::{Level, Principal, PrincipalDiff};
use crate::digest::digest;
use crate::rules::{Approval, Comparison, Decision, Policy, Verdict, Write, resolved_changes};
use crate::text::listed;

pub const RESTORE_FIELD_MANAGER: &str = "aws-auth-guard-restore";

impl Occurrence {
    /// `None` for an allowed write that nobody will ask about.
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

    /// A binding or a role that `restore` has put back.
    pub fn rebound(write: &Write, decision: &Decision) -> Self {
        let mut occurrence = Self::new(RecordVerdict::Allowed, write, decision, None, "");
        occurrence.record.activity = [Activity::Restored].into();
        occurrence.record.summary = format!("restored {}", listed(&occurrence.record.object, 1));
        occurrence
    }

    /// `None` for a write that does none of those things.
    pub fn allowed(
        policy: &Policy,
        write: &Write,
        decision: &Decision,
        object_uid: Option<String>,
        distinction: &str,
    ) -> Option<Self> {
        let (before, after, comparison) = (
            write.before.mapped(),
            write.after.mapped(),
            Comparison::new(policy, write),
        );
        let (mut admins, mut nodes, mut others, mut removed) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for PrincipalDiff { before, after } in &comparison.shifts {
            let is_given = |level: fn(&Principal) -> Level| {
                level(after).is_granted() && !level(before).is_granted()
            };
            let has_way = |own: &Principal| own.mapped.is_some() || own.entry().is_some();
            let name = |own: &Principal| short_name(own.arn()).to_owned();
            match (has_way(before), has_way(after)) {
                (false, false) => {}
                (true, false) => removed.push(name(before)),
                _ if is_given(|own| own.admin) => admins.push(name(after)),
                _ if is_given(|own| own.node) => nodes.push(name(after)),
                _ if !after.losses(before).is_empty() => others.push(name(after)),
                _ => removed.extend(
                    before
                        .entry()
                        .map(|_| format!("rights of {}", name(before))),
                ),
            }
        }
        // A binding may make admins of whom no map knows.
        let bound = write
            .before
            .rbac
            .seen()
            .zip(write.after.rbac.seen())
            .filter(|_| write.object.is_some());
        let bound: Vec<String> = bound
            .into_iter()
            .flat_map(|(old, new)| new.admins_beyond(old))
            .map(|own| own.to_string())
            .collect();
        admins.extend(bound.iter().cloned());
        others.extend(
            after
                .accounts
                .difference(&before.accounts)
                .map(|account| format!("account {account}")),
        );
        removed.extend(
            before
                .accounts
                .difference(&after.accounts)
                .map(|account| format!("account {account}")),
        );
        let [old_approval, new_approval] = Approval::around(write);
        let armed_before: HashSet<&str> = old_approval.items().collect();
        let armed: BTreeSet<&str> = new_approval
            .items()
            .filter(|item| !armed_before.contains(item))
            .collect();
        let is_restore = write.field_manager == Some(RESTORE_FIELD_MANAGER)
            && write.old_map().map(|old| &old.data) != write.new_map().map(|new| &new.data);

        let parts = [
            (
                Activity::Restored,
                "restored",
                Vec::from_iter(is_restore.then(|| "the map".to_owned())),
            ),
            (
                Activity::Armed,
                "armed",
                armed
                    .into_iter()
                    .map(|item| short_name(item).to_owned())
                    .collect(),
            ),
            (Activity::Granted, "gave admin access to", admins),
            (Activity::Granted, "gave node access to", nodes),
            (Activity::Granted, "gave access to", others),
            (Activity::Removed, "removed", removed),
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .filter(|(.., names)| !names.is_empty())
            .collect();
        parts.first()?;
        let mut occurrence = Self::new(
            RecordVerdict::Allowed,
            write,
            decision,
            object_uid,
            &(distinction.to_owned() + &bound.concat()),
        );
        if write.object.is_some() {
            occurrence = occurrence.with_changes(resolved_changes(&comparison));
        }
        occurrence.record.activity = parts.iter().map(|(activity, ..)| *activity).collect();
        occurrence.record.summary = parts
            .iter()
            .map(|(_, verb, names)| format!("{verb} {}", listed(names, 3)))
            .collect::<Vec<_>>()
            .join("; ");
        if is_restore {
            // The command reports it too, in case the guard is down. Both say the same, and it counts once.
            let revision = occurrence.record.last_revision.to_be_bytes();
            let moment = if write.old_map().is_some() {
                0
            } else {
                write.time.as_second() / 60
            };
            occurrence.name = format!(
                "restored-{}",
                digest([occurrence.name.as_bytes(), &revision, &moment.to_be_bytes()])
            );
            occurrence.record.batches = vec![occurrence.name.clone()];
        }
        Some(occurrence)
    }
}
