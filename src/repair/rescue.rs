//! Works out what it takes to make one principal an admin by an access entry, and to undo that.
//!
//! No step turns the map off, or takes anything from an entry that was there.

use crate::access::{
    ADMIN_POLICY, AccessEntry, Association, AuthMode, EntryType, Facts, IamArn, Obstacle,
    RESCUE_USERNAME_PREFIX, Topic,
};
use crate::aws_auth::PrincipalKey;
use crate::rules::Protection;
use crate::text::shown;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RescueStep {
    TurnOnEntries,
    CreateEntry,
    AttachPolicy,
}

/// How to take back what a rescue gave.
#[derive(Clone, Debug, PartialEq)]
pub enum Withdrawal {
    DeleteEntry,
    DetachPolicy,
    /// The entry had the admin policy before, in these namespaces only.
    NarrowPolicy(Vec<String>),
}

/// The username marks an entry as a rescue's, and names its holder in the audit log.
pub fn username(principal: &IamArn) -> String {
    let mut username = format!("{RESCUE_USERNAME_PREFIX}{}", principal.name());
    if principal.is_role() {
        username += ":{{SessionName}}";
    }
    username
}

#[derive(Default)]
pub struct RescuePlan {
    /// The steps that are still to do.
    pub steps: Vec<RescueStep>,
    /// What it costs others, and what could not be ruled out.
    pub cautions: Vec<String>,
}

impl Protection<'_> {
    /// An error says why the principal cannot be made an admin.
    pub fn rescue(self, principal: &IamArn) -> Result<RescuePlan, String> {
        self.refuse_unfit_principal(principal)?;
        let now = self.resolve(&principal.key());
        // An entry that could not be read may not exist, and creating one that does changes nothing.
        let has_entry = now.entry().is_some_and(|entry| entry.entry_type.is_some());

        let mut steps = Vec::new();
        if self.facts.mode() == Some(AuthMode::ConfigMap) {
            steps.push(RescueStep::TurnOnEntries);
        }
        if !has_entry {
            steps.push(RescueStep::CreateEntry);
        }
        if !has_entry || now.has_policy(ADMIN_POLICY) != Some(true) {
            steps.push(RescueStep::AttachPolicy);
        }

        let rescued = self.rescued(principal);
        self.policy.on(&rescued).prove_admin(principal)?;
        let mut cautions = self.costs_to_others(principal, &rescued);
        let unseen = self.facts.not_checked();
        let may_have_unseen_nodes = unseen.contains(&Topic::Map) || unseen.contains(&Topic::Nodes);
        if !has_entry && principal.is_role() && may_have_unseen_nodes {
            cautions.push(format!(
                "It could not see whether any nodes use {principal}. If they do, this locks them out"
            ));
        }
        Ok(RescuePlan { steps, cautions })
    }

    fn refuse_unfit_principal(self, principal: &IamArn) -> Result<(), String> {
        const USE_ANOTHER: &str = "Run this as another role, or pass one as --principal";
        let key = principal.key();
        let now = self.resolve(&key);
        if let Some(entry_type) = now.entry().and_then(|entry| entry.entry_type.as_ref())
            && *entry_type != EntryType::Standard
        {
            return Err(format!(
                "{principal} has an access entry of type {entry_type}, which is for nodes. \
                 {USE_ANOTHER}"
            ));
        }
        if let Some(nodes) = self.nodes_that_use(&key) {
            return Err(format!(
                "{principal} is the role of {nodes}, and an admin's entry would lock those out. \
                 {USE_ANOTHER}"
            ));
        }
        if now.obstacle == Some(Obstacle::EntryIsOlder) {
            return Err(format!(
                "the access entry of {principal} is older than that principal, so it lets nobody \
                 in, and this never deletes an entry that it did not make. Note its groups and \
                 policies, delete it with aws eks delete-access-entry, and run this again"
            ));
        }
        Ok(())
    }

    /// Names the nodes that a role is for, such as "node group workers", if anything shows any.
    pub fn nodes_that_use(self, role: &PrincipalKey) -> Option<String> {
        // The history keeps that a role is in use, and not the name of what uses it.
        if let Some(compute) = self.facts.compute_with(role)
            && !compute.origin.is_empty()
        {
            return Some(shown(&compute.origin));
        }
        let is_for_nodes =
            self.resolve(role).is_for_nodes() || self.by_map_alone(role).is_for_nodes();
        is_for_nodes.then(|| "nodes".to_owned())
    }

    /// Gives the facts as they are once every step is done.
    pub fn rescued(self, principal: &IamArn) -> Facts {
        self.with_entries_on().with_eks(|eks| {
            let entry = eks.entry(principal);
            if entry.is_none_or(|entry| entry.entry_type.is_none()) {
                eks.remove_entry(principal);
                eks.add_entry(AccessEntry {
                    username: Some(username(principal)),
                    ..AccessEntry::new(principal.clone(), EntryType::Standard)
                });
            }
            eks.add_association(Association::new(principal, ADMIN_POLICY));
        })
    }

    /// Shows that EKS would accept the principal's entry in these facts, and that it makes an admin.
    fn prove_admin(self, principal: &IamArn) -> Result<(), String> {
        let key = principal.key();
        if let Some(eks) = self.facts.eks.seen() {
            for entry in eks.entries_of(Some(&key)) {
                if let Some(why) = self.facts.refusal_of_entry(entry) {
                    return Err(format!(
                        "EKS would refuse an entry for {principal}: {why}. Pass a whole ARN as \
                         --principal"
                    ));
                }
            }
        }
        let rescued = self.resolve(&key);
        if rescued.is_admin() {
            return Ok(());
        }
        let why = match rescued.obstacle {
            Some(Obstacle::NotInIam) => "IAM has no such principal",
            _ => "its entry would not work",
        };
        Err(format!("{principal} would be no admin: {why}"))
    }

    /// Turning access entries on may cost others something. That is only a caution, since someone
    /// who is locked out has no other choice.
    fn costs_to_others(self, principal: &IamArn, rescued: &Facts) -> Vec<String> {
        let mut costs = Vec::new();
        for diff in self.difference(*self.policy.on(rescued)) {
            if diff.before.key == principal.key() || diff.after.is_admin() {
                continue;
            }
            if let Some(loss) = diff.losses().first() {
                costs.push(format!(
                    "EKS will make an access entry for {}, which hides the map's, and {}",
                    shown(diff.before.arn()),
                    loss.words
                ));
            }
        }
        costs
    }

    /// Gives what takes back all that this or an earlier rescue gave. The facts must be from before
    /// the policy is attached.
    pub fn rescue_withdrawal(self, principal: &IamArn) -> Option<Withdrawal> {
        let now = self.resolve(&principal.key());
        if now.entry().is_none_or(AccessEntry::is_made_by_rescue) {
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
        let with_entry = || World::new("").entry("me", EntryType::Standard, &["dev"]);
        let delete = Some(Withdrawal::DeleteEntry);
        assert_eq!(
            plan(World::new("").mode(AuthMode::ConfigMap)),
            (
                vec![TurnOnEntries, CreateEntry, AttachPolicy],
                delete.clone()
            )
        );
        assert_eq!(
            plan(World::new("").mode(AuthMode::Api)),
            (vec![CreateEntry, AttachPolicy], delete.clone())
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
            (vec![AttachPolicy], delete)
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
