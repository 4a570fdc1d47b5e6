//! What it takes to make one principal an admin by an access entry, and to undo that. No step
//! turns the map off, or takes anything from an entry that was there.

use crate::access::{
    ADMIN_POLICY, AccessEntry, Association, AuthMode, Eks, EntryType, Facts, IamArn, Obstacle,
    RESCUE_USERNAME_PREFIX, Topic,
};
use crate::rules::Protection;
use crate::text::shown;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RescueStep {
    TurnOnEntries,
    CreateEntry,
    AttachPolicy,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Withdrawal {
    DeleteEntry,
    DetachPolicy,
    /// The entry had the admin policy before, in these namespaces only.
    NarrowPolicy(Vec<String>),
}

/// By which an entry is known for one of these, and its holder in the audit log.
pub fn username(principal: &IamArn) -> String {
    let name = principal.name();
    format!(
        "{RESCUE_USERNAME_PREFIX}{name}{}",
        if principal.is_role() {
            ":{{SessionName}}"
        } else {
            ""
        }
    )
}

#[derive(Default)]
pub struct RescuePlan {
    /// Those that are still to do.
    pub steps: Vec<RescueStep>,
    /// What it costs others, and what could not be ruled out.
    pub cautions: Vec<String>,
}

impl Protection<'_> {
    /// Or why the principal cannot be made an admin.
    pub fn rescue(self, principal: &IamArn) -> Result<RescuePlan, String> {
        let (facts, key) = (self.facts, principal.key());
        let (now, other) = (
            self.resolve(&key),
            "Run this as another role, or pass one as --principal",
        );
        // One that could not be read may not exist, and creating one that does changes nothing.
        let entry_type = now.entry().and_then(|entry| entry.entry_type.as_ref());
        if let Some(entry_type) =
            entry_type.filter(|entry_type| **entry_type != EntryType::Standard)
        {
            return Err(format!(
                "{principal} has an access entry of type {entry_type}, which is for nodes. {other}"
            ));
        }
        if now.is_for_nodes() || self.by_map_alone(&key).is_for_nodes() {
            let user = facts
                .compute_with(&key)
                .map_or("nodes".to_owned(), |compute| shown(&compute.origin));
            return Err(format!(
                "{principal} is the role of {user}, and an admin's entry would lock those out. {other}"
            ));
        }
        if now.obstacle == Some(Obstacle::EntryIsOlder) {
            return Err(format!(
                "the access entry of {principal} is older than that principal, so it lets nobody in, and this never deletes an \
                 entry that it did not make. Note its groups and policies, delete it with aws eks delete-access-entry, and run \
                 this again"
            ));
        }
        let steps = [
            (
                RescueStep::TurnOnEntries,
                facts.mode() == Some(AuthMode::ConfigMap),
            ),
            (RescueStep::CreateEntry, entry_type.is_none()),
            (
                RescueStep::AttachPolicy,
                entry_type.is_none() || now.has_policy(ADMIN_POLICY) != Some(true),
            ),
        ];
        let steps: Vec<RescueStep> = steps
            .into_iter()
            .filter_map(|(step, is_needed)| is_needed.then_some(step))
            .collect();
        let mut cautions = self.prove_rescue(principal, &self.rescued(principal))?;
        let unseen = facts.not_checked();
        if entry_type.is_none()
            && principal.is_role()
            && (unseen.contains(&Topic::Map) || unseen.contains(&Topic::Nodes))
        {
            cautions
                .push(format!("It could not see whether any nodes use {principal}. If they do, this locks them out"));
        }
        Ok(RescuePlan { steps, cautions })
    }

    /// The facts once every step is done.
    pub fn rescued(self, principal: &IamArn) -> Facts {
        let is_kept = |eks: &Eks| {
            eks.entry(principal)
                .is_some_and(|own| own.entry_type.is_some())
        };
        self.with_entries_on().with_eks(|eks| {
            if !is_kept(eks) {
                eks.remove_entry(principal);
                eks.add_entry(AccessEntry {
                    username: Some(username(principal)),
                    ..AccessEntry::new(principal.clone(), EntryType::Standard)
                });
            }
            eks.add_association(Association::new(principal, ADMIN_POLICY));
        })
    }

    /// Gives what turning access entries on costs others. That must not stop a rescue, which has no other way.
    fn prove_rescue(self, principal: &IamArn, after: &Facts) -> Result<Vec<String>, String> {
        let (key, will_be) = (principal.key(), self.policy.on(after));
        let entries = after
            .eks
            .seen()
            .map_or(&[][..], |eks| eks.entries_of(Some(&key)));
        if let Some(why) = entries
            .iter()
            .find_map(|entry| after.refusal_of_entry(entry))
        {
            return Err(format!(
                "EKS would refuse an entry for {principal}: {why}. Pass a whole ARN as --principal"
            ));
        }
        let rescued = will_be.resolve(&key);
        if !rescued.is_admin() {
            let why = if rescued.obstacle == Some(Obstacle::NotInIam) {
                "IAM has no such principal"
            } else {
                "its entry would not work"
            };
            return Err(format!("{principal} would be no admin: {why}"));
        }
        let shifts = self.difference(*will_be);
        let costs = shifts
            .iter()
            .filter(|shift| shift.before.key != key && !shift.after.is_admin())
            .filter_map(|shift| {
                let loss = shift.losses().into_iter().next()?;
                Some(format!(
                    "EKS will make an access entry for {}, which hides the map's, and {}",
                    shown(shift.before.arn()),
                    loss.words
                ))
            });
        Ok(costs.collect())
    }

    /// What takes back all that this or an earlier rescue gives. These facts are from before the policy is attached.
    pub fn rescue_withdrawal(self, principal: &IamArn) -> Option<Withdrawal> {
        let now = self.resolve(&principal.key());
        if now.entry().is_none_or(AccessEntry::is_rescues) {
            return Some(Withdrawal::DeleteEntry);
        }
        match now
            .policies
            .iter()
            .find(|policy| policy.name() == Some(ADMIN_POLICY))
        {
            None => Some(Withdrawal::DetachPolicy),
            Some(policy) if policy.is_cluster_wide == Some(true) => None,
            Some(policy) => Some(Withdrawal::NarrowPolicy(policy.namespaces.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RescueStep::*;
    use super::*;
    use crate::access::NodeKind;
    use crate::rules::tests::node;
    use crate::rules::world::{World, arn};

    #[test]
    fn only_what_is_left_is_done_and_only_that_is_withdrawn() {
        let plan = |world: World| {
            let facts = world.role("me").facts();
            let policy = crate::rules::Policy::default();
            (
                policy.on(&facts).rescue(&arn("me")).unwrap().steps,
                policy.on(&facts).rescue_withdrawal(&arn("me")),
            )
        };
        let (with_entry, own) = (
            || World::new("").entry("me", EntryType::Standard, &["dev"]),
            Some(Withdrawal::DeleteEntry),
        );
        assert_eq!(
            plan(World::new("").mode(AuthMode::ConfigMap)),
            (vec![TurnOnEntries, CreateEntry, AttachPolicy], own.clone())
        );
        assert_eq!(
            plan(World::new("").mode(AuthMode::Api)),
            (vec![CreateEntry, AttachPolicy], own.clone())
        );
        assert_eq!(
            plan(with_entry()),
            (vec![AttachPolicy], Some(Withdrawal::DetachPolicy))
        );
        assert_eq!(plan(with_entry().admin_policy("me", &[])), (vec![], None));
        let narrowed = Some(Withdrawal::NarrowPolicy(vec!["a".into()]));
        assert_eq!(
            plan(with_entry().admin_policy("me", &["a"])),
            (vec![AttachPolicy], narrowed)
        );
        assert_eq!(
            plan(World::new("").named_entry("me", &username(&arn("me")), &[])),
            (vec![AttachPolicy], own)
        );
    }

    #[test]
    fn a_node_role_and_a_dead_entry_are_refused() {
        for (world, why) in [
            (World::new(""), "IAM has no such principal"),
            (World::new(&node("me")), "lock those out"),
            (World::new("").node_group("me"), "node group me"),
            (
                World::new("").running("me", NodeKind::Hybrid),
                "lock those out",
            ),
            (
                World::new(&node("me")).mode(AuthMode::Api),
                "lock those out",
            ),
            (
                World::new("").entry("me", EntryType::Linux, &[]),
                "EC2_LINUX",
            ),
            (
                World::new("")
                    .entry("me", EntryType::Standard, &[])
                    .recreated("me"),
                "older than",
            ),
        ] {
            assert!(
                crate::rules::Policy::default()
                    .on(&world.facts())
                    .rescue(&arn("me"))
                    .err()
                    .unwrap()
                    .contains(why),
                "{why}"
            );
        }
    }
}
