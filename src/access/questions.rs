//! Questions about a whole cluster, answered from what `resolve` says of each principal. Rules, the
//! history and the repairs ask these, and do not work the answers out for themselves.

use super::arn::IamArn;
use super::eks::{ADMIN_POLICY, AuthMode, Eks};
use super::principal::Principal;
use super::resolve::Access;

/// Whether a cluster has an admin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AdminPresence {
    Seen,
    /// None was seen, but something that was not checked may hold one.
    NotSeen,
    /// Everything was seen, and there is none.
    Absent,
}

impl<'a> Access<'a> {
    pub fn admin_presence(self) -> AdminPresence {
        let mut may_have_one = self.may_hide_an_admin() || self.may_have_unnamed_creator();
        for candidate in self.possible_admins() {
            if candidate.is_dependable_admin() {
                return AdminPresence::Seen;
            }
            may_have_one = true;
        }
        if may_have_one {
            AdminPresence::NotSeen
        } else {
            AdminPresence::Absent
        }
    }

    /// Whether someone whom no fact names may get in as an admin.
    pub fn may_hide_an_admin(self) -> bool {
        let facts = self.facts;
        let mut unnamed_entries = facts.accepted_entries(None);
        facts.may_have_unseen_entries()
            || (facts.map_may_count() && !facts.map.is_whole())
            || unnamed_entries.any(|entry| !entry.has_node_type())
    }

    /// Whether the cluster's creator is an admin, and we do not know who that is.
    pub fn may_have_unnamed_creator(self) -> bool {
        self.facts.mode() == Some(AuthMode::ConfigMap)
            && self.creator_may_be_admin()
            && self.creators().next().is_none()
    }

    /// Those who are admins in this state, and are not seen to be admins in the later one.
    pub fn admins_lost_in(self, later: Access) -> Vec<Principal<'a>> {
        self.possible_admins()
            .filter(|admin| admin.is_admin() && !later.resolve(&admin.key).is_admin())
            .collect()
    }

    /// Whether any access entry has the admin policy, or may have it. On a new cluster whose creator
    /// is no admin, that is the only way to become one, since it takes an admin to write a binding.
    pub fn may_have_admin_by_policy(self) -> bool {
        let has_unnamed_entry = self.facts.accepted_entries(None).next().is_some();
        let mut policies = self
            .facts
            .eks
            .seen()
            .into_iter()
            .flat_map(Eks::associations);
        if has_unnamed_entry && policies.any(|policy| policy.gives(ADMIN_POLICY) != Some(false)) {
            return true;
        }
        self.possible_admins().any(|candidate| {
            candidate.entry().is_some() && candidate.has_policy(ADMIN_POLICY) != Some(false)
        })
    }

    /// Whether EKS may give the cluster's creator an access entry in the change from `earlier` to
    /// this state. It does so when access entries come on.
    pub fn may_give_creator_an_entry(self, earlier: Access) -> bool {
        self.facts.cluster().is_some_and(|cluster| {
            let entries_come_on =
                cluster.is_new || earlier.facts.mode() == Some(AuthMode::ConfigMap);
            entries_come_on && self.creator_may_be_admin()
        })
    }

    pub fn is_creator(self, arn: &IamArn) -> bool {
        self.creator(&arn.key()).is_some()
    }
}
