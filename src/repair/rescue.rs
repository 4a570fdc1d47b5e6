//! What it takes to make one principal an admin by an access entry, and to undo that. No step
//! turns the map off, or takes anything from an entry that was there.

use crate::access::{AccessEntry, AuthMode, EntryType, Facts, Freshness, IamArn, RESCUE_USERNAME_PREFIX};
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
    let name = principal.as_str().rsplit(['/', ':']).next().unwrap_or_default();
    format!("{RESCUE_USERNAME_PREFIX}{name}{}", if principal.is_role() { ":{{SessionName}}" } else { "" })
}

impl Facts {
    /// Those that are still to do, or why the principal cannot be made an admin.
    pub fn rescue_steps(&self, principal: &IamArn) -> Result<Vec<RescueStep>, String> {
        let key = principal.key();
        let other = "Run this as another role, or pass one as --principal";
        // One that could not be read may not exist, and creating one that does changes nothing.
        let Some(entry) = self.access_entry(&key).filter(|entry| entry.entry_type.is_some()) else {
            let compute = self.eks.seen().and_then(|eks| eks.compute_with(&key));
            if compute.is_some() || self.mapped().get(&key).is_some_and(|mapped| mapped.is_node()) {
                let user = compute.map_or("nodes".to_owned(), |compute| shown(&compute.origin));
                return Err(format!(
                    "{principal} is the role of {user}, and an admin's entry would lock those out. {other}"
                ));
            }
            let planned = AccessEntry {
                origin: String::new(),
                principal: Some(principal.clone()),
                entry_type: Some(EntryType::Standard),
                groups: Some(Vec::new()),
                username: Some(username(principal)),
                freshness: Freshness::New,
                created: None,
            };
            if let Some(why) = self.refusal_on_its_own(&planned) {
                return Err(format!(
                    "EKS would refuse an entry for {principal}: {why}. Pass a whole ARN as --principal"
                ));
            }
            let turn_on = (self.mode() == Some(AuthMode::ConfigMap)).then_some(RescueStep::TurnOnEntries);
            return Ok(turn_on.into_iter().chain([RescueStep::CreateEntry, RescueStep::AttachPolicy]).collect());
        };
        if let Some(entry_type) = entry.entry_type.as_ref().filter(|entry_type| **entry_type != EntryType::Standard) {
            return Err(format!("{principal} has an access entry of type {entry_type}, which is for nodes. {other}"));
        }
        if self.has_outlived_its_principal(entry) {
            return Err(format!(
                "the access entry of {principal} is older than that principal, so it lets nobody in, and this never deletes an \
                 entry that it did not make. Note its groups and policies, delete it with aws eks delete-access-entry, and run \
                 this again"
            ));
        }
        let is_admin = self.eks.seen().is_some_and(|eks| eks.has_admin_policy(&key));
        Ok(if is_admin { Vec::new() } else { vec![RescueStep::AttachPolicy] })
    }

    /// What takes back all that this or an earlier rescue gives. These facts are from before the policy is attached.
    pub fn rescue_withdrawal(&self, principal: &IamArn) -> Option<Withdrawal> {
        let key = principal.key();
        if self.access_entry(&key).is_none_or(|entry| entry.is_rescues()) {
            return Some(Withdrawal::DeleteEntry);
        }
        match self.eks.seen()?.associations_of(Some(&key)).iter().find(|policy| policy.is_of_admin_policy()) {
            None => Some(Withdrawal::DetachPolicy),
            Some(policy) if policy.makes_admin() => None,
            Some(policy) => Some(Withdrawal::NarrowPolicy(policy.namespaces.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RescueStep::*;
    use super::*;
    use crate::rules::diagnosis::tests::{World, arn};
    use crate::rules::tests::node;

    #[test]
    fn only_what_is_left_is_done_and_only_that_is_withdrawn() {
        let plan = |world: World| {
            let facts = world.role("me").facts();
            (facts.rescue_steps(&arn("me")).unwrap(), facts.rescue_withdrawal(&arn("me")))
        };
        let (with_entry, own) =
            (|| World::new("").entry("me", EntryType::Standard, &["dev"]), Some(Withdrawal::DeleteEntry));
        assert_eq!(
            plan(World::new("").mode(AuthMode::ConfigMap)),
            (vec![TurnOnEntries, CreateEntry, AttachPolicy], own.clone())
        );
        assert_eq!(plan(World::new("").mode(AuthMode::Api)), (vec![CreateEntry, AttachPolicy], own.clone()));
        assert_eq!(plan(with_entry()), (vec![AttachPolicy], Some(Withdrawal::DetachPolicy)));
        assert_eq!(plan(with_entry().admin_policy("me", &[])), (vec![], None));
        let narrowed = Some(Withdrawal::NarrowPolicy(vec!["a".into()]));
        assert_eq!(plan(with_entry().admin_policy("me", &["a"])), (vec![AttachPolicy], narrowed));
        assert_eq!(plan(World::new("").named_entry("me", &username(&arn("me")), &[])), (vec![AttachPolicy], own));
    }

    #[test]
    fn a_node_role_and_a_dead_entry_are_refused() {
        for (world, why) in [
            (World::new(""), "IAM has no such principal"),
            (World::new(&node("me")), "lock those out"),
            (World::new("").node_group("me"), "node group me"),
            (World::new("").entry("me", EntryType::Linux, &[]), "EC2_LINUX"),
            (World::new("").entry("me", EntryType::Standard, &[]).recreated("me"), "older than"),
        ] {
            assert!(world.facts().rescue_steps(&arn("me")).unwrap_err().contains(why), "{why}");
        }
    }
}
