//! The move from aws-auth to access entries, for one cluster.

use jiff::Timestamp;

use super::access_entries::{AccessEntries, Coverage};
use super::cluster::{authentication_mode, switches_aws_auth_off};
use super::map_writes::Map;
use super::report::{Finding, Severity};
use super::resource::Resource;
use crate::aws_auth::{AuthMap, Entry, Key};
use crate::policy::protection::NODES;
use crate::policy::{Approval, Policy};
use crate::text::{fitted, listed, shown};

const MAX_LIST_BYTES: usize = 20_000;
const SWITCH: &str = "authentication_mode goes to API, which switches aws-auth off and cannot be undone.";

pub struct Migration<'a> {
    cluster: Option<&'a Resource>,
    map: Option<&'a Map>,
    /// What the map grants before and after the plan.
    access: [AuthMap; 2],
    before: AccessEntries<'a>,
    after: AccessEntries<'a>,
    policy: &'a Policy,
}

impl<'a> Migration<'a> {
    pub fn new(
        cluster: Option<&'a Resource>,
        resources: &[&'a Resource],
        map: Option<&'a Map>,
        policy: &'a Policy,
    ) -> Self {
        let access = [map.and_then(|map| map.before.as_ref()), map.and_then(|map| map.after.as_ref())].map(AuthMap::of);
        Self {
            cluster,
            map,
            access,
            before: AccessEntries::before(resources),
            after: AccessEntries::after(resources),
            policy,
        }
    }

    pub fn findings(&self, now: Timestamp) -> Vec<Finding> {
        let mut findings = Vec::new();
        match self.cluster {
            Some(cluster) if switches_aws_auth_off(cluster) => findings.extend(self.switch(cluster)),
            Some(cluster)
                if !cluster.change.does("create") && authentication_mode(&cluster.change.before) != Some("API") =>
            {
                findings.extend(self.hidden_entries(now));
            }
            Some(_) => {}
            None => findings.extend(self.hidden_entries(now)),
        }
        findings.extend(self.leaving_entries());
        findings.extend(self.lost_admin_entries());
        findings
    }

    /// An entry that leaves in the same plan counts: destroying the map proves nothing about it.
    fn mapped(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let [before, after] = &self.access;
        before.principals().chain(after.principals().filter(|(key, _)| before.get(key).is_none()))
    }

    fn knows(&self, key: Key) -> bool {
        self.map.is_some_and(|map| map.is_whole || map.before.as_ref().is_some_and(|before| before.text(key).is_some()))
    }

    fn switch(&self, cluster: &Resource) -> Vec<Finding> {
        let (mut lacking, mut doubtful) = (Vec::new(), Vec::new());
        for (key, entry) in self.mapped() {
            let is_protected = self.policy.protects(key, entry);
            let (list, why) = match self.after.coverage(key, entry, self.policy) {
                Coverage::Covered => continue,
                Coverage::Weak(why) => (&mut lacking, why),
                _ if self.after.is_made_by_eks(key, entry) && !self.policy.is_admin(entry) => (
                    &mut doubtful,
                    "EKS makes entries for managed node groups and Fargate profiles on its own".to_owned(),
                ),
                _ if self.policy.creators.iter().any(|creator| creator == key) => {
                    (&mut doubtful, "EKS makes the creator's entry on its own".to_owned())
                }
                Coverage::Unknown => {
                    (&mut doubtful, "an access entry that may be its own is unknown until apply".to_owned())
                }
                Coverage::Missing if is_protected => (&mut lacking, "it has no aws_eks_access_entry".to_owned()),
                Coverage::Missing => {
                    (&mut doubtful, "it has no aws_eks_access_entry, and is not a node or an admin".to_owned())
                }
            };
            list.push(format!("- {}: {why}", shown(&entry.arn)));
        }
        let mut findings = Vec::new();
        let mut add =
            |severity, kind, message: String| findings.push(Finding::new(severity, kind, [&cluster.address], message));
        if !lacking.is_empty() {
            let advice =
                "Add their access entries and apply that first. Remove from the map any that should lose access.";
            add(
                Severity::Blocked,
                "access_entry_missing",
                format!("{SWITCH} These would lose their access:\n{}\n{advice}", list(&lacking)),
            );
        }
        if !doubtful.is_empty() {
            let advice = "Check them with aws eks list-access-entries before you apply.";
            add(
                Severity::Warning,
                "access_entry_not_shown",
                format!("{SWITCH} The plan shows no entry for these:\n{}\n{advice}", list(&doubtful)),
            );
        }
        let advice = "Pass the live map with --aws-auth FILE to check that each node and admin has an access entry.";
        if !self.knows(Key::Roles) {
            add(Severity::Warning, "live_map_not_known", format!("{SWITCH} The map is not known. {advice}"));
        } else if !self.knows(Key::Users) {
            add(Severity::Note, "live_map_not_known", format!("The plan does not show mapUsers. {advice}"));
        }
        findings
    }

    /// While both are on, an access entry hides the map's entry for the same principal.
    fn hidden_entries(&self, now: Timestamp) -> Vec<Finding> {
        let documents = self.map.into_iter().flat_map(|map| map.before.iter().chain(&map.after));
        let approvals: Vec<Approval> = documents.map(|map| Approval::read(&map.annotations, now, |_| false)).collect();
        let hidden = self.mapped().filter_map(|(key, entry)| {
            let address = self.after.address(key)?;
            let was_weak = matches!(self.before.coverage(key, entry, self.policy), Coverage::Weak(_));
            let (severity, why) = match self.after.coverage(key, entry, self.policy) {
                Coverage::Weak(why) if was_weak || approvals.iter().any(|approval| approval.covers(key)) => (Severity::Warning, why),
                Coverage::Weak(why) => (Severity::Blocked, why),
                Coverage::Unknown => (Severity::Warning, "what that grants is unknown until apply".to_owned()),
                Coverage::Covered | Coverage::Missing => return None,
            };
            let message = format!(
                "An access entry hides the aws-auth entry of {}, which makes it {}, and {why}. Give the access entry the same rights.",
                shown(&entry.arn),
                if entry.is_in(NODES) { "a node" } else { "an admin" },
            );
            Some(Finding::new(severity, "access_entry_demotes", [address], message))
        });
        hidden.collect()
    }

    fn leaving_entries(&self) -> Option<Finding> {
        let [before, _] = &self.access;
        let leaving = self.map?.refused_losses.iter().filter_map(|key| Some((key, before.get(key)?)));
        let (covered, uncovered): (Vec<_>, Vec<_>) =
            leaving.partition(|(key, entry)| self.after.coverage(key, entry, self.policy) == Coverage::Covered);
        let arns = |principals: &[(&String, &Entry)]| listed(principals.iter().map(|(_, entry)| &entry.arn), 50);
        let mut lines = Vec::new();
        if !covered.is_empty() {
            lines.push(format!(
                "Covered by an access entry, and so safe to approve once that entry exists: {}",
                arns(&covered)
            ));
        }
        if !uncovered.is_empty() {
            lines.push(format!("Not covered by an access entry in this plan: {}", arns(&uncovered)));
        }
        self.after.principals().next()?;
        (!lines.is_empty()).then(|| Finding::new(Severity::Note, "covered_by_access_entry", [""; 0], lines.join("\n")))
    }

    fn lost_admin_entries(&self) -> Option<Finding> {
        let is_lost = |key: &&String| {
            self.before.is_admin(key, self.policy)
                && !self.after.is_admin(key, self.policy)
                && self.access.iter().all(|access| access.get(key).is_none())
        };
        let mut lost: Vec<&String> = self.before.principals().filter(is_lost).collect();
        lost.sort();
        (!lost.is_empty() && !self.cluster.is_some_and(|cluster| cluster.change.does("delete"))).then(|| {
            let message = format!(
                "These are admins by an access entry now, and the plan does not show that they stay so: {}",
                listed(&lost, 50)
            );
            Finding::new(
                Severity::Warning,
                "admin_access_entry_lost",
                lost.iter().filter_map(|key| self.before.address(key)),
                message,
            )
        })
    }
}

fn list(lines: &[String]) -> String {
    fitted(lines.iter(), MAX_LIST_BYTES).join("\n")
}
