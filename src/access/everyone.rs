//! Finds the principals that are worth resolving, which are those whom any fact names.

use std::collections::HashSet;

use super::arn::IamArn;
use super::principal::{AuthSource, Principal};
use super::resolve::Access;
use crate::aws_auth::PrincipalKey;

impl<'a> Access<'a> {
    /// Resolves everyone whom any fact names. Those in the map come first, in the map's order.
    pub fn everyone(self) -> impl Iterator<Item = Principal<'a>> {
        let mapped = self.facts.mapped().principals().map(|(key, _)| key.clone());
        mapped
            .chain(self.unmapped_keys())
            .map(move |key| self.resolve(&key))
    }

    /// Those who are admins or may be.
    pub fn possible_admins(self) -> impl Iterator<Item = Principal<'a>> {
        self.everyone().filter(move |principal| {
            (principal.is_admin() || principal.may_be_admin())
                && !self.is_listed_by_its_roles(&principal.key)
        })
    }

    /// Once IAM has been asked for the roles of an `sso:` matcher, each of those is listed itself.
    pub fn is_listed_by_its_roles(self, key: &PrincipalKey) -> bool {
        key.is_matcher() && self.facts.iam.has(key).is_some()
    }

    /// The admins whom only a ClusterRoleBinding names, so that [`Self::everyone`] leaves them out.
    /// `mapAccounts` lets each principal of an account in, with its ARN as its username.
    pub fn admins_by_account(self) -> Vec<Principal<'a>> {
        let Some(rbac) = self.facts.rbac.seen() else {
            return Vec::new();
        };
        let mut admins = Vec::new();
        for username in rbac.admins.users.keys() {
            let key = PrincipalKey::of(username);
            if self.is_in_map_accounts(&key) && key.flaw().is_none() {
                let principal = self.resolve(&key);
                if matches!(principal.source, AuthSource::Account) && principal.is_admin() {
                    admins.push(principal);
                }
            }
        }
        admins
    }

    /// Every username and group that anyone has, in the form of [`Principal::subjects`]. That
    /// includes those of map entries that an access entry hides.
    pub fn known_subjects(self) -> HashSet<(String, bool)> {
        let mut subjects = HashSet::new();
        for (_, entry) in self.facts.mapped().principals() {
            subjects.extend(self.supposing(entry).subjects());
        }
        for principal in self.everyone() {
            subjects.extend(principal.subjects());
        }
        subjects
    }

    /// Those who created the cluster and are admins for that reason. No API names the creator, so
    /// we know it only from the operator, or by seeing it call the cluster.
    pub fn creators(self) -> impl Iterator<Item = &'a IamArn> {
        let mut declared = self.declared.creators.as_slice();
        let mut caller = self.facts.creator_by_call();
        if !self.creator_may_be_admin() {
            declared = &[];
            caller = None;
        }
        declared.iter().chain(caller)
    }

    /// The creator with this key, if there is one.
    pub fn creator(self, key: &PrincipalKey) -> Option<&'a IamArn> {
        self.creators().find(|creator| creator.key() == *key)
    }

    /// False only if the cluster is known to have been made without admin rights for its creator.
    pub(super) fn creator_may_be_admin(self) -> bool {
        let cluster = self.facts.cluster();
        cluster.is_none_or(|cluster| cluster.creator_is_admin != Some(false))
    }

    /// Everyone whom a fact names and the map does not, each of them once.
    pub(super) fn unmapped_keys(self) -> Vec<PrincipalKey> {
        let facts = self.facts;
        let mut keys = Vec::new();
        if let Some(eks) = facts.eks.seen() {
            keys.extend(eks.keys().cloned());
        }
        if let Some(nodes) = facts.nodes.seen() {
            keys.extend(nodes.roles().cloned());
        }
        keys.extend(self.creators().map(IamArn::key));
        keys.extend(facts.compute_roles().map(IamArn::key));
        if let Some(iam) = facts.iam.seen() {
            for (key, _) in facts.mapped().principals() {
                if key.is_matcher() {
                    keys.extend(iam.matched_by(key).map(|role| role.arn.key()));
                }
            }
        }

        let mut listed = HashSet::new();
        keys.retain(|key| facts.mapped().get(key).is_none() && listed.insert(key.clone()));
        keys
    }
}
