//! What a principal has in one result of `resolve`, and lacks in another.

use std::collections::{BTreeSet, HashSet};

use super::eks::{ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry, Association};
use super::principal::{AuthSource, Obstacle, Principal};
use super::refusals::{is_reserved, unusable_username};
use super::resolve::Access;
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::node::{
    BOOTSTRAPPERS, FARGATE_PROXY, INSTANCE_TEMPLATE, NODES, WINDOWS_PROXY,
};
use crate::text::{listed, shown};

const NODE_GROUPS: [&str; 4] = [NODES, BOOTSTRAPPERS, FARGATE_PROXY, WINDOWS_PROXY];

/// One principal in two states.
pub struct PrincipalDiff<'a> {
    pub before: Principal<'a>,
    pub after: Principal<'a>,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lost {
    Node,
    Admin,
    Login,
    Groups,
    Policies,
    Username,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub of: Lost,
    /// Between two entries of the map, what goes. Where an access entry decides, what it lacks.
    pub words: String,
    /// False where what the access entry grants is not known.
    pub is_certain: bool,
}

impl Loss {
    pub fn is_vital(&self) -> bool {
        matches!(self.of, Lost::Node | Lost::Admin)
    }
}

impl<'a> Access<'a> {
    /// Everyone whose access differs, those of the earlier map first.
    pub fn difference(self, after: Self) -> Vec<PrincipalDiff<'a>> {
        let (old, new, was, now) = (
            self.facts.mapped(),
            after.facts.mapped(),
            self.facts,
            after.facts,
        );
        let is_rest_the_same = was.rbac.is(&now.rbac)
            && was.eks.is(&now.eks)
            && was.iam.is(&now.iam)
            && was.nodes.is(&now.nodes);
        let has_twins =
            |key: &PrincipalKey| !old.twins(key).is_empty() || !new.twins(key).is_empty();
        let mut kept = 0;
        let changed = old.principals().filter(|(key, entry)| {
            let later = new.get(key).inspect(|_| kept += 1);
            !(is_rest_the_same
                && later.is_some_and(|later| later.grants_the_same_as(entry))
                && !has_twins(key))
        });
        let mut keys: Vec<PrincipalKey> = changed.map(|(key, _)| key.clone()).collect();
        let added = new
            .principals()
            .filter(|(key, _)| old.get(key).is_none())
            .take(new.count() - kept);
        keys.extend(added.map(|(key, _)| key.clone()));
        let mut seen = HashSet::new();
        let others = self.unmapped_keys().chain(after.unmapped_keys());
        keys.extend(others.filter(|key| {
            old.get(key).is_none() && new.get(key).is_none() && seen.insert(key.clone())
        }));

        let shifts = keys.iter().map(|key| PrincipalDiff {
            before: self.resolve(key),
            after: after.resolve(key),
        });
        shifts
            .filter(|shift| {
                !shift.before.has_the_same_as(&shift.after) || has_twins(&shift.before.key)
            })
            .collect()
    }
}

impl PrincipalDiff<'_> {
    pub fn losses(&self) -> Vec<Loss> {
        self.before.real_losses(&self.after)
    }

    /// Where only EKS and IAM differ.
    pub fn cause_in_aws(&self) -> &'static str {
        match (self.after.obstacle, self.before.entry(), self.after.entry()) {
            (Some(Obstacle::NotInIam), ..) => "IAM no longer has it",
            (Some(Obstacle::EntryIsOlder), ..) => {
                "it was made again in IAM, and its access entry is the old one's"
            }
            (Some(Obstacle::TrustsNobody), ..) => "its trust policy trusts nobody",
            (Some(Obstacle::ServiceNotTrusted), ..) => {
                "its trust policy leaves out the service that starts its nodes"
            }
            (_, Some(_), Some(_)) => "its access entry or that entry's policies changed",
            (_, Some(_), None) => "its access entry was deleted",
            (_, None, Some(_)) => "a new access entry hides the map's",
            (_, None, None) => "the mode became API",
        }
    }

    pub fn makes_an_admin(&self) -> bool {
        self.after.is_admin() && !self.before.is_admin()
    }

    pub fn loss_of(&self, lost: Lost) -> Option<Loss> {
        self.losses().into_iter().find(|loss| loss.of == lost)
    }
}

impl Principal<'_> {
    pub fn has_the_same_as(&self, other: &Self) -> bool {
        let entry_type = |own: &Self| own.entry().map(|entry| entry.entry_type.clone());
        let standing = |own: &Self| {
            (
                own.way.name(),
                entry_type(own),
                own.obstacle,
                own.admin.is_granted(),
                own.is_admin(),
                own.is_node(),
            )
        };
        let scopes = |own: &Self| -> BTreeSet<_> {
            own.policies
                .iter()
                .map(|policy| {
                    (
                        policy.policy_arn.clone(),
                        policy.is_cluster_wide,
                        BTreeSet::from_iter(policy.namespaces.clone()),
                    )
                })
                .collect()
        };
        standing(self) == standing(other)
            && scopes(self) == scopes(other)
            && (self.has_eks_names()
                || (self.username == other.username && self.group_set() == other.group_set()))
    }

    /// Of what it could really use.
    pub fn real_losses(&self, after: &Self) -> Vec<Loss> {
        let mut losses = if self.gets_in == Some(false) {
            Vec::new()
        } else {
            self.losses(after)
        };
        losses.retain(|loss| loss.of != Lost::Admin || self.is_admin() || self.may_be_admin());
        losses
    }

    /// Of what its way in says, whether that works or not. The gravest first.
    pub fn losses(&self, after: &Self) -> Vec<Loss> {
        let is_out = matches!(after.way, AuthSource::Nothing) || after.is_void();
        let sure = |of, words| Loss {
            of,
            words,
            is_certain: true,
        };
        let is_barred = is_out || (after.obstacle.is_some() && self.obstacle.is_none());
        let login = (is_barred && !matches!(self.way, AuthSource::Nothing))
            .then(|| sure(Lost::Login, "it has no way in".to_owned()));
        let vital = [
            self.node_loss(after, is_out),
            self.admin_loss(after, is_out),
            login,
        ];
        let others = (!is_out).then(|| {
            [
                self.group_loss(after),
                self.policy_loss(after),
                self.username_loss(after),
            ]
        });
        vital
            .into_iter()
            .chain(others.into_iter().flatten())
            .flatten()
            .collect()
    }

    /// EKS gives a node's entry its groups and its username.
    fn has_eks_names(&self) -> bool {
        self.entry().is_some_and(AccessEntry::has_node_type)
    }

    fn group_set(&self) -> BTreeSet<&str> {
        self.groups
            .into_iter()
            .flatten()
            .map(String::as_str)
            .filter(|group| !group.is_empty())
            .collect()
    }

    fn node_loss(&self, after: &Self, is_out: bool) -> Option<Loss> {
        let loss = |words, is_certain| {
            Some(Loss {
                of: Lost::Node,
                words,
                is_certain,
            })
        };
        if let Some(old) = self
            .map_entry()
            .filter(|_| is_out || after.entry().is_none())
        {
            self.node.is_granted().then_some(())?;
            let Some(new) = after.map_entry().filter(|_| !is_out) else {
                return loss(NODES.to_owned(), true);
            };
            let groups = NODE_GROUPS
                .into_iter()
                .filter(|group| old.is_in(group) && !new.is_in(group));
            let mut lost: Vec<String> = groups.map(str::to_owned).collect();
            if old.username != new.username && old.has_working_node_username() {
                lost.push(format!(
                    "username {} becomes \"{}\"",
                    shown(&old.username),
                    shown(&new.username)
                ));
            } else if old.is_in(FARGATE_PROXY) {
                lost.extend(self.gained_instance_template(after));
            }
            return loss(lost.join(", "), true).filter(|_| !lost.is_empty());
        }
        let served = self
            .nodes
            .iter()
            .filter(|(_, gets_in)| *gets_in != Some(false));
        let lost = served
            .map(|(kind, was)| (*kind, *was, after.lets_in(*kind)))
            .filter(|(_, was, now)| now != was && *now != Some(true));
        let (kind, _, now) = lost.max_by_key(|(.., now)| now.is_some())?;
        let words = match after.entry().map(|entry| &entry.entry_type) {
            Some(Some(own)) if *own == kind.entry_type() && !is_out => {
                format!("its access entry lacks {AUTO_NODE_POLICY} at cluster scope")
            }
            Some(Some(own)) if !is_out => format!("its access entry has type {own}, not {kind}"),
            _ => format!("nothing is seen to let in its nodes, which need {kind}"),
        };
        loss(words, now.is_some())
    }

    fn admin_loss(&self, after: &Self, is_out: bool) -> Option<Loss> {
        let loss = |words, is_certain| {
            Some(Loss {
                of: Lost::Admin,
                words,
                is_certain,
            })
        };
        match after.entry() {
            _ if !self.admin.is_granted() => None,
            _ if after.admin.is_granted() && !is_out => {
                loss(self.gained_instance_template(after)?, true)
            }
            Some(_) if !is_out => loss(
                format!(
                    "its access entry has neither {ADMIN_POLICY} at cluster scope nor an admin group"
                ),
                after.groups.is_some() && after.has_policy(ADMIN_POLICY).is_some(),
            ),
            _ => loss(self.admin_grounds(), true),
        }
    }

    fn gained_instance_template(&self, after: &Self) -> Option<String> {
        (after.is_for_instances() && !self.is_for_instances()).then(|| {
            let is_in_username = after
                .username
                .as_ref()
                .is_some_and(|name| name.contains(INSTANCE_TEMPLATE));
            let place = if is_in_username {
                "its username"
            } else {
                "a group"
            };
            format!("{place} gains {INSTANCE_TEMPLATE}, which only EC2 instances have")
        })
    }

    /// An access entry cannot have these, and gives in another way what they are for.
    pub fn is_implied_by_an_entry(&self, group: &str, is_admin: bool) -> bool {
        group == "system:authenticated"
            || (is_admin && is_reserved(group))
            || (self.node.is_granted()
                && (NODE_GROUPS.contains(&group) || group.starts_with("sagemaker:")))
    }

    fn group_loss(&self, after: &Self) -> Option<Loss> {
        let kept: BTreeSet<_> = after
            .group_set()
            .into_iter()
            .map(|group| after.filled(group))
            .collect();
        let mut lost = self.group_set();
        lost.retain(|group| {
            !(kept.contains(&self.filled(group))
                || self.has_eks_names()
                || (after.entry().is_some()
                    && self.is_implied_by_an_entry(group, after.is_admin())))
        });
        let words = match after.entry() {
            _ if lost.is_empty() => return None,
            Some(_) => format!("its access entry lacks the groups {}", listed(lost, 10)),
            None => listed(lost, 5),
        };
        Some(Loss {
            of: Lost::Groups,
            words,
            is_certain: after.groups.is_some(),
        })
    }

    fn policy_loss(&self, after: &Self) -> Option<Loss> {
        let covers = |new: &Association, old: &Association| {
            new.name() == old.name()
                && (new.is_cluster_wide == Some(true)
                    || (old.is_cluster_wide != Some(true)
                        && old
                            .namespaces
                            .iter()
                            .all(|own| new.namespaces.contains(own))))
        };
        let lost = self
            .policies
            .iter()
            .filter(|old| !after.is_admin() && !after.policies.iter().any(|new| covers(new, old)));
        let lost: Vec<String> = lost.filter_map(|policy| policy.described()).collect();
        let is_certain = after
            .policies
            .iter()
            .all(|policy| policy.name().is_some() && policy.is_cluster_wide.is_some());
        (!lost.is_empty()).then(|| Loss {
            of: Lost::Policies,
            words: format!("it loses {}", listed(lost, 5)),
            is_certain,
        })
    }

    /// Whether it loses nothing with a username that no access entry can have.
    pub fn can_spare_its_username(&self) -> bool {
        let name = self.filled(self.username.as_deref().unwrap_or_default());
        unusable_username(&name).is_some() && !self.facts.rbac.may_bind(&name)
    }

    /// No binding adds anything to an admin's rights by its username, and a node's is its own.
    fn username_loss(&self, after: &Self) -> Option<Loss> {
        let old = self
            .username
            .as_deref()
            .filter(|name| !name.is_empty() && !after.is_admin() && !self.node.is_granted())?;
        let is_kept = after
            .username
            .as_deref()
            .is_some_and(|new| after.filled(new) == self.filled(old));
        (!is_kept && !self.can_spare_its_username()).then(|| Loss {
            of: Lost::Username,
            words: format!(
                "its access entry lacks the username \"{}\", so bindings to that name stop matching",
                shown(old)
            ),
            is_certain: after.username.is_some(),
        })
    }
}
