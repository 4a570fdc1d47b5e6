//! The access entry that grants what one entry of the map grants.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::access::{
    ADMIN_POLICY, AccessEntry, Association, Eks, EntryType, Freshness, IamArn, NodeKind, Principal,
    unusable_username,
};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::node::{INSTANCE_TEMPLATE, MASTERS};
use crate::rules::Protection;
use crate::text::shown;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wanted {
    /// With its path.
    pub principal_arn: String,
    #[serde(rename = "type")]
    pub entry_type: String,
    pub groups: Vec<String>,
    /// `None` leaves it to EKS.
    pub username: Option<String>,
    /// AmazonEKSClusterAdminPolicy, at cluster scope.
    pub admin_policy: bool,
    pub exists: bool,
    #[serde(skip)]
    pub needs_update: bool,
    #[serde(skip)]
    pub policy_exists: bool,
}

impl Wanted {
    /// EKS gives a node's entry its groups and username, and refuses them from anyone else.
    pub(super) fn existing(principal: &Principal) -> Option<Self> {
        let (entry, has_admin_policy) = (
            principal.entry()?,
            principal.has_policy(ADMIN_POLICY) == Some(true),
        );
        Some(Self {
            principal_arn: principal.arn().to_owned(),
            entry_type: entry.entry_type.as_ref()?.name().to_owned(),
            groups: entry
                .groups
                .clone()
                .filter(|_| !entry.has_node_type())
                .unwrap_or_default(),
            username: entry
                .username
                .clone()
                .filter(|name| !entry.has_node_type() && !name.starts_with("arn:")),
            admin_policy: has_admin_policy,
            exists: true,
            needs_update: false,
            policy_exists: has_admin_policy,
        })
    }

    /// It keeps every group and policy that it has, and a username of its own.
    pub(super) fn raised_to(self, wanted: Self) -> Self {
        let gained = wanted
            .groups
            .into_iter()
            .filter(|group| !self.groups.contains(group));
        let groups: Vec<String> = self.groups.iter().cloned().chain(gained).collect();
        let username = self.username.clone().or(wanted.username);
        let needs_update = (&groups, &username) != (&self.groups, &self.username);
        Self {
            groups,
            username,
            needs_update,
            admin_policy: self.admin_policy || wanted.admin_policy,
            ..self
        }
    }

    pub(super) fn apply_to(&self, eks: &mut Eks) {
        let principal = self.principal();
        let (groups, username) = (
            Some(self.groups.clone()),
            Some(self.username.clone().unwrap_or_default()),
        );
        if !self.exists {
            eks.add_entry(AccessEntry {
                groups,
                username,
                ..AccessEntry::new(principal.clone(), EntryType::parse(&self.entry_type))
            });
        } else if let Some(entry) = eks.entry_mut(&principal).filter(|_| self.needs_update) {
            (entry.groups, entry.freshness) = (groups, Freshness::Updated);
            entry.username = self.username.clone().or(entry.username.take());
        }
        if self.needs_policy() {
            eks.add_association(Association::new(&principal, ADMIN_POLICY));
        }
    }

    pub fn principal(&self) -> IamArn {
        IamArn::new(&self.principal_arn)
    }

    pub(super) fn is_standard(&self) -> bool {
        self.entry_type == EntryType::Standard.name()
    }

    pub fn needs_policy(&self) -> bool {
        self.admin_policy && !self.policy_exists
    }

    pub fn changes_anything(&self) -> bool {
        !self.exists || self.needs_update || self.needs_policy()
    }
}

impl Protection<'_> {
    /// With what it does not keep, or else why there is none.
    pub(super) fn equivalent(self, had: &Principal) -> Result<(Wanted, Vec<String>), String> {
        if !self.facts.mapped().twins(&had.key).is_empty() {
            return Err(
                "it has entries that differ only in letter case, and the authenticator picks one at random. Merge them"
                    .into(),
            );
        }
        let (entry_type, is_admin, mut notes) = (entry_type_for(had)?, had.is_admin(), Vec::new());
        let all: BTreeSet<&str> = had
            .groups
            .into_iter()
            .flatten()
            .map(String::as_str)
            .filter(|group| !group.is_empty())
            .collect();
        let (left_out, groups): (Vec<&str>, Vec<&str>) = all
            .into_iter()
            .partition(|group| had.is_implied_by_an_entry(group, is_admin));
        let groups: Vec<String> = groups
            .into_iter()
            .map(|group| had.filled(group).into_owned())
            .collect();
        if let Some(templated) = groups.iter().find(|group| group.contains("{{")) {
            return Err(format!(
                "an access entry's groups take no templates, as {} has. Use a fixed name",
                shown(templated)
            ));
        }
        let subsumed = left_out
            .into_iter()
            .filter(|group| is_admin && *group != MASTERS);
        notes.extend(subsumed.map(|group| {
            format!(
                "the group {} is left out, since EKS refuses it and an admin needs no more",
                shown(group)
            )
        }));

        let written = had
            .username
            .as_deref()
            .filter(|name| !name.is_empty() && !had.is_node());
        let mut username = written.map(|name| had.filled(name).into_owned());
        if let Some((name, why)) = written.zip(username.as_deref().and_then(unusable_username)) {
            let problem = format!("its username \"{}\" cannot be kept: {why}", shown(name));
            let excuse = match is_admin {
                true => "As an admin it needs none",
                false if had.can_spare_its_username() => "No binding names it",
                false => {
                    return Err(format!(
                        "{problem}. A binding may name it, so change it in the map first, and any such binding"
                    ));
                }
            };
            notes.push(format!(
                "{problem}. {excuse}, so EKS will name it by its ARN"
            ));
            username = None;
        }
        if had.node_kind() == NodeKind::SessionNamed {
            notes.push(
                "no node shows its kind. For nodes that are named by their instance ID, make the type EC2".to_owned(),
            );
        }
        let kept = NewEntry {
            arn: had.arn().to_owned(),
            username: username.clone().unwrap_or_default(),
            groups: groups.clone(),
        };
        let wanted = Wanted {
            principal_arn: had.iam_arn().as_str().to_owned(),
            entry_type: entry_type.name().to_owned(),
            groups,
            username,
            admin_policy: is_admin && !self.supposing(&kept.as_entry()).is_admin(),
            exists: false,
            needs_update: false,
            policy_exists: false,
        };
        Ok((wanted, notes))
    }
}

fn entry_type_for(had: &Principal) -> Result<EntryType, String> {
    let kind = had.node_kind();
    match (had.is_for_nodes(), had.is_node()) {
        (false, _) if had.map_entry().is_some_and(|entry| entry.is_for_instances()) => {
            Err(format!("no access entry of its kind can have {INSTANCE_TEMPLATE}. Change that in the map first"))
        }
        (false, _) => Ok(EntryType::Standard),
        _ if had.admin.is_granted() => Err("it is both a node and an admin, and an access entry is one or the other. Give the admins a role of their own".into()),
        (true, true) => Ok(kind.entry_type()),
        (true, false) => Err(format!(
            "its username or its groups are not a node's of its kind, so an entry of type {kind} would grant what the map does \
             not. Mend it in the map first, or make that entry yourself"
        )),
    }
}
