//! The one thing that decides for each principal: its access entry, or else the map.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::access::{AccessEntry, AuthMode, EntryType};
use crate::aws_auth::{Entry, PrincipalKey};
use crate::rules::protection::Protection;
use crate::text::listed;

pub type WaysIn = BTreeMap<PrincipalKey, WayIn>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum By {
    Map,
    AccessEntry,
    Creator,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WayIn {
    pub arn: String,
    pub by: By,
    pub entry_type: Option<String>,
    pub username: Option<String>,
    pub groups: Vec<String>,
    pub policies: Vec<String>,
    pub node: bool,
    pub admin: bool,
    /// `None` where something that decides it was not checked.
    pub works: Option<bool>,
    /// It is not seen to be an admin, and what was not checked could make it one.
    #[serde(skip)]
    pub may_be_admin: bool,
}

impl Protection<'_> {
    pub fn ways_in(self) -> WaysIn {
        let facts = self.facts;
        let mut ways = WaysIn::new();
        // Once access entries are on, the creator has one like anyone else.
        let is_creator_hidden = facts.mode() == Some(AuthMode::ConfigMap)
            && facts.cluster().is_some_and(|cluster| cluster.creator_is_admin != Some(false));
        for creator in self.policy.creators.iter().filter(|_| is_creator_hidden) {
            let works = facts.iam.has(&creator.key()).filter(|exists| !exists || facts.map.is_whole());
            ways.insert(creator.key(), WayIn { admin: true, works, ..WayIn::new(creator.as_str(), By::Creator) });
        }
        let mapped = facts.mapped().principals().filter(|_| facts.map_may_count());
        ways.extend(mapped.map(|(key, entry)| (key.clone(), self.by_map(entry))));
        ways.extend(facts.access_entries().map(|(key, entry)| (key.clone(), self.by_entry(key, entry))));
        ways
    }

    fn by_map(self, entry: &Entry) -> WayIn {
        let (node, admin) = (entry.is_node(), self.is_admin(entry));
        let is_broken = node && !admin && !entry.has_working_node_username();
        let works = if is_broken { Some(false) } else { self.facts.iam.has(&entry.principal) };
        WayIn {
            username: Some(entry.username.clone()),
            groups: entry.groups.clone(),
            node,
            admin,
            works: works.filter(|works| !works || !self.facts.may_have_unseen_entries()),
            may_be_admin: !admin && !node && !self.facts.rbac.is_whole(),
            ..WayIn::new(&entry.arn, By::Map)
        }
    }

    fn by_entry(self, key: &PrincipalKey, entry: &AccessEntry) -> WayIn {
        let facts = self.facts;
        let associations = facts.eks.seen().map(|eks| eks.associations_of(Some(key))).unwrap_or_default();
        let policies = associations.iter().filter_map(|association| {
            let name = association.policy_arn.as_deref()?.rsplit('/').next()?;
            Some(match association.is_cluster_wide {
                Some(false) => format!("{name} in {}", listed(&association.namespaces, 5)),
                _ => name.to_owned(),
            })
        });
        let is_broken = facts.has_outlived_its_principal(entry)
            || (entry.entry_type == Some(EntryType::AutoMode) && associations.is_empty());
        let works = if is_broken { Some(false) } else { facts.iam.has(key) };
        let admin = self.is_admin_by_entry(key, entry);
        let has_unseen_policy = associations.iter().any(|association| association.policy_arn.is_none());
        WayIn {
            entry_type: entry.entry_type.as_ref().map(|entry_type| entry_type.name().to_owned()),
            username: entry.username.clone(),
            groups: entry.groups.clone().unwrap_or_default(),
            policies: policies.collect(),
            node: entry.is_node(),
            admin,
            works: works.filter(|works| !works || entry.entry_type.is_some()),
            may_be_admin: !admin
                && !entry.is_node()
                && (has_unseen_policy || entry.groups.is_none() || !facts.rbac.is_whole()),
            ..WayIn::new(entry.principal.as_ref().map_or(key.as_str(), |arn| arn.as_str()), By::AccessEntry)
        }
    }
}

impl WayIn {
    fn new(arn: &str, by: By) -> Self {
        Self {
            arn: arn.to_owned(),
            by,
            entry_type: None,
            username: None,
            groups: Vec::new(),
            policies: Vec::new(),
            node: false,
            admin: false,
            works: None,
            may_be_admin: false,
        }
    }
}
