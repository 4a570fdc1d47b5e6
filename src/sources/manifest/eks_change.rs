//! Works out what EKS holds before and after eksctl or ACK applies a file.

use super::entry::{StatedEntry, Upkeep};
use super::node_group::NodeGroup;
use super::stated::{Stated, StatedCluster};
use crate::access::{
    AccessEntry, AuthMode, AutoMode, BeforeAfter, Circumstance, Cluster, Deletion, Eks, Fact,
    Facts, Freshness,
};
use crate::text::shown;

/// What the new file means for the objects of the old one that it leaves out.
#[derive(Clone, Copy, PartialEq)]
pub enum Omitted {
    Removed,
    /// The new file is a patch or a part, and says nothing of them.
    Untouched,
}

pub struct EksChange {
    pub states: BeforeAfter<Fact<Eks>>,
    pub circumstances: Vec<(String, Circumstance)>,
}

/// What was read from EKS, in `known`, counts for more than the old file's word.
pub fn between(files: BeforeAfter<&Stated>, known: &Facts, omitted: Omitted) -> EksChange {
    let mut builder = Builder {
        old: files.before,
        new: files.after,
        known,
        omitted,
        share: BeforeAfter::default(),
        circumstances: Vec::new(),
    };
    builder.add_cluster();
    builder.add_stored_entries();
    builder.add_new_entries();
    builder.add_omitted_entries();
    builder.add_compute();
    let states = if builder.share.iter().all(says_nothing) {
        BeforeAfter::new(known.eks.clone(), known.eks.clone())
    } else {
        known.eks.around(&builder.share)
    };
    EksChange {
        states,
        circumstances: builder.circumstances,
    }
}

fn says_nothing(eks: &Eks) -> bool {
    eks.cluster.is_none() && eks.compute.is_empty() && eks.entries().next().is_none()
}

struct Builder<'a> {
    old: &'a Stated,
    new: &'a Stated,
    known: &'a Facts,
    omitted: Omitted,
    /// The part of the cluster that the two files account for.
    share: BeforeAfter<Eks>,
    circumstances: Vec<(String, Circumstance)>,
}

impl Builder<'_> {
    fn add_cluster(&mut self) {
        let old = self.old.cluster.as_ref();
        let new = self.new.cluster.as_ref();
        let Some(stated) = new.or(old) else {
            self.share.before.cluster = self.known.cluster().cloned();
            self.share.after.cluster = self.known.cluster().cloned();
            return;
        };
        let before = self.known.cluster().cloned().unwrap_or_else(|| Cluster {
            origin: stated.origin.clone(),
            mode: self.old.mode(),
            auto_mode: old.map_or(AutoMode::Off, |cluster| cluster.auto_mode),
            ..Cluster::default()
        });
        let is_deleted = new.is_none()
            && self.omitted == Omitted::Removed
            && stated.upkeep == Upkeep::UpdatesAndDeletes;
        if is_deleted {
            self.share.before.cluster = Some(before);
            return self.report_deletion(stated);
        }
        let mut after = before.clone();
        after.mode = self.new.mode().or(before.mode);
        if let Some(new) = new
            && (old.is_some() || new.auto_mode != AutoMode::Off)
        {
            after.auto_mode = new.auto_mode;
        }
        let is_informative = |it: &Cluster| it.mode.is_some() || it.auto_mode != AutoMode::Off;
        if is_informative(&before) || is_informative(&after) {
            self.share.before.cluster = Some(before);
            self.share.after.cluster = Some(after);
        }
    }

    fn report_deletion(&mut self, cluster: &StatedCluster) {
        let deletion = Deletion {
            name: self.old.cluster_name.clone().unwrap_or_default(),
            is_replacement: false,
            forced_by: Vec::new(),
            reason: Some("Its object leaves the file, and ACK deletes the cluster with it.".into()),
        };
        self.circumstances.push((
            cluster.origin.clone(),
            Circumstance::ClusterDeleted(deletion),
        ));
    }

    fn add_stored_entries(&mut self) {
        let stored = &mut self.share.before;
        match self.known.eks.seen() {
            Some(live) if live.has_every_entry => {
                for entry in self.old.entries.iter().chain(&self.new.entries) {
                    stored.copy_entry(live, &entry.arn());
                }
            }
            _ => {
                for entry in &self.old.entries {
                    entry.add_as_stored(stored);
                }
            }
        }
    }

    fn add_new_entries(&mut self) {
        for entry in &self.new.entries {
            let arn = entry.arn();
            let exists = self.share.before.entry(&arn).is_some();
            if exists && entry.upkeep == Upkeep::OnlyCreates {
                self.keep_unedited(entry);
                continue;
            }
            if !exists && let Some(group) = self.group_in_the_way_of(entry) {
                self.refuse_beside_node_entry(entry, &group);
            } else {
                entry.add_as_change(&mut self.share.after, &self.share.before);
            }
        }
    }

    fn keep_unedited(&mut self, entry: &StatedEntry) {
        let arn = entry.arn();
        self.share.after.copy_entry(&self.share.before, &arn);
        if entry.is_held_by(&self.share.before)
            || self.old.entries.iter().any(|old| old.is_same_as(entry))
        {
            return;
        }
        self.report_not_applied(
            entry,
            format!("{arn} has an access entry already, so eksctl will not apply this edit."),
            "Change it with aws eks update-access-entry or associate-access-policy, or run eksctl \
             delete accessentry and create it again.",
        );
    }

    /// eksctl gives a self-managed group's role an entry of its own, which no file lists. That is
    /// taken for granted only where it gets in this entry's way, so that it never hides a loss.
    fn group_in_the_way_of(&self, entry: &StatedEntry) -> Option<NodeGroup> {
        let arn = entry.arn();
        let mode = self.share.after.mode();
        let is_in_map =
            mode != Some(AuthMode::Api) && self.known.mapped().get(&arn.key()).is_some();
        if is_in_map || mode == Some(AuthMode::ConfigMap) {
            return None;
        }
        let sharing = || {
            let groups = self.new.self_managed_groups();
            groups.filter(|group| group.role.arn().is_some_and(|role| role.is(&arn)))
        };
        if sharing().any(|group| group.kind.entry_type() == entry.entry_type()) {
            return None;
        }
        sharing().next().cloned()
    }

    fn refuse_beside_node_entry(&mut self, entry: &StatedEntry, group: &NodeGroup) {
        let arn = entry.arn();
        let node_entry = AccessEntry {
            origin: group.origin.clone(),
            freshness: Freshness::Stored,
            ..AccessEntry::new(arn.clone(), group.kind.entry_type())
        };
        self.share.before.add_entry(node_entry.clone());
        self.share.after.add_entry(node_entry);
        entry.add_as_change(&mut self.share.after, &self.share.before);
        self.share.after.remove_associations(&arn, |_| true);
        self.report_not_applied(
            entry,
            format!(
                "{arn} is the role of {}, whose nodes need an entry of type {}. It cannot have \
                 this one of type {} as well.",
                shown(&group.origin),
                group.kind,
                entry.entry_type()
            ),
            "Give these rights to a role that no node uses.",
        );
    }

    fn add_omitted_entries(&mut self) {
        for entry in &self.old.entries {
            let arn = entry.arn();
            let is_removed = self.omitted == Omitted::Removed;
            let is_deleted = is_removed && entry.upkeep == Upkeep::UpdatesAndDeletes;
            if is_deleted || self.share.after.entry(&arn).is_some() {
                continue;
            }
            self.share.after.copy_entry(&self.share.before, &arn);
            if is_removed && self.share.after.entry(&arn).is_some() {
                let advice = if entry.upkeep == Upkeep::OnlyCreates {
                    "Delete it with eksctl delete accessentry."
                } else {
                    "Delete it with aws eks delete-access-entry."
                };
                let what = format!("{arn} leaves the file, and its access entry stays in EKS.");
                self.report_not_applied(entry, what, advice);
            }
        }
    }

    /// A group that leaves the file is taken to be deleted, as `eksctl delete nodegroup
    /// --only-missing` and ACK do.
    fn add_compute(&mut self) {
        let old_lists_groups = self.old.has_cluster_config || !self.old.groups.is_empty();
        if !old_lists_groups {
            // Nothing shows whether these groups exist yet, unless EKS itself was asked.
            if self.known.eks.seen().is_none() {
                self.share.before.compute = self.new.compute();
                self.share.after.compute = self.new.compute();
            }
            return;
        }
        self.share.before.compute = self.old.compute();
        let mut after = self.new.compute();
        let lost_its_config = self.old.has_cluster_config && !self.new.has_cluster_config;
        if self.omitted == Omitted::Untouched || lost_its_config {
            let mut kept = self.old.compute();
            kept.retain(|old| after.iter().all(|new| new.origin != old.origin));
            after.extend(kept);
        }
        self.share.after.compute = after;
    }

    fn report_not_applied(&mut self, entry: &StatedEntry, what: String, advice: &str) {
        let circumstance = Circumstance::NotApplied {
            principal: Some(entry.arn()),
            what,
            advice: advice.to_owned(),
        };
        self.circumstances
            .push((entry.origin.clone(), circumstance));
    }
}
