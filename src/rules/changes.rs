//! Lists each principal's access before and after a change, whether it is protected or not.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use super::protection::Protection;
use crate::access::{IamArn, Principal, PrincipalDiff};
use crate::aws_auth::{AuthMap, Entry, PrincipalKey};
use crate::text::{listed, shown};

/// One principal or account whose access differs. JSON reports and stored records hold these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Grant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Grant>,
    /// It is set only where a change is to several clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
}

/// What a principal gets in as.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub username: String,
    pub groups: Vec<String>,
    /// It is absent where only the map's text is compared, as in a record.
    #[serde(flatten)]
    pub resolved: Option<Resolved>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    pub admin: bool,
    pub node: bool,
    pub by: String,
    pub policies: Vec<String>,
}

impl Resolved {
    fn of(principal: &Principal) -> Self {
        Self {
            admin: principal.is_admin(),
            node: principal.is_node(),
            by: principal.source.name().unwrap_or("map").to_owned(),
            policies: principal.policy_names(),
        }
    }
}

impl Grant {
    /// A principal who does not get in has none.
    fn of(principal: &Principal) -> Option<Self> {
        if principal.source.name().is_none() || principal.obstacle.is_some() {
            return None;
        }
        Some(Self {
            username: principal.username.as_deref().unwrap_or_default().to_owned(),
            groups: principal.groups.unwrap_or_default().to_vec(),
            resolved: Some(Resolved::of(principal)),
        })
    }

    fn is_admin(&self) -> bool {
        self.resolved
            .as_ref()
            .is_some_and(|resolved| resolved.admin)
    }
}

impl From<&Entry> for Grant {
    fn from(entry: &Entry) -> Self {
        Self {
            username: entry.username.clone(),
            groups: entry.groups.clone(),
            resolved: None,
        }
    }
}

impl Change {
    fn new(arn: &str, before: Option<Grant>, after: Option<Grant>) -> Self {
        Self {
            arn: arn.to_owned(),
            before,
            after,
            cluster: None,
        }
    }

    pub fn makes_an_admin(&self) -> bool {
        self.after.as_ref().is_some_and(Grant::is_admin)
            && !self.before.as_ref().is_some_and(Grant::is_admin)
    }

    fn key(&self) -> PrincipalKey {
        IamArn::new(&self.arn).key()
    }
}

/// Lists everyone whose real access differs, and each account that comes or goes.
pub fn resolved_changes(comparison: &Comparison) -> Vec<Change> {
    let mut changes = Vec::new();
    for PrincipalDiff { before, after } in comparison.diffs() {
        if before.has_the_same_as(after) {
            continue;
        }
        match (Grant::of(before), Grant::of(after)) {
            (None, None) => {}
            (None, new) => changes.push(Change::new(after.arn(), None, new)),
            (old, new) => changes.push(Change::new(before.arn(), old, new)),
        }
    }

    let counted_accounts = |state: Protection| {
        if state.facts.map_may_count() {
            state.facts.mapped().accounts.clone()
        } else {
            BTreeSet::new()
        }
    };
    let by_account = Grant {
        resolved: Some(Resolved {
            admin: false,
            node: false,
            by: "account".to_owned(),
            policies: Vec::new(),
        }),
        ..Grant::default()
    };
    let old = counted_accounts(comparison.was);
    let new = counted_accounts(comparison.will_be);
    changes.extend(account_changes(&old, &new, by_account));
    changes
}

/// Lists the same, and also each entry of the map that changes to no effect.
pub fn changes_with_the_maps(comparison: &Comparison) -> Vec<Change> {
    let mut changes = resolved_changes(comparison);
    let listed: HashSet<PrincipalKey> = changes.iter().map(Change::key).collect();
    for mut change in map_changes(comparison.before, comparison.after) {
        let key = change.key();
        if listed.contains(&key) {
            continue;
        }
        if let Some(grant) = &mut change.before {
            grant.resolved = Some(Resolved::of(&comparison.was.resolve(&key)));
        }
        if let Some(grant) = &mut change.after {
            grant.resolved = Some(Resolved::of(&comparison.will_be.resolve(&key)));
        }
        changes.push(change);
    }
    changes
}

/// Lists what differs in the map's text: those who had an entry, those who gain one, and accounts.
pub fn map_changes<'a>(
    before: &'a AuthMap,
    after: &'a AuthMap,
) -> impl Iterator<Item = Change> + 'a {
    let changed = before
        .principals()
        .filter_map(|(key, old)| match after.get(key) {
            Some(new) if new.grants_the_same_as(old) => None,
            new => Some(Change::new(
                &old.arn,
                Some(old.into()),
                new.map(Grant::from),
            )),
        });
    let added = after
        .principals()
        .filter(|(key, _)| before.get(key).is_none())
        .map(|(_, new)| Change::new(&new.arn, None, Some(new.into())));
    let accounts = account_changes(&before.accounts, &after.accounts, Grant::default());
    changed.chain(added).chain(accounts)
}

fn account_changes<'a>(
    old: &'a BTreeSet<String>,
    new: &'a BTreeSet<String>,
    grant: Grant,
) -> impl Iterator<Item = Change> + 'a {
    old.symmetric_difference(new).map(move |account| {
        let name = format!("account {account}");
        if old.contains(account) {
            Change::new(&name, Some(grant.clone()), None)
        } else {
            Change::new(&name, None, Some(grant.clone()))
        }
    })
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let username = shown(&self.username);
        let names = format!("\"{username}\" [{}]", listed(&self.groups, 10));
        let Some(resolved) = &self.resolved else {
            return f.write_str(&names);
        };
        if resolved.admin {
            f.write_str("ADMIN ")?;
        }
        if resolved.node {
            f.write_str("node ")?;
        }
        write!(f, "by {}", resolved.by.replace('_', " "))?;

        // Names that EKS chose tell the reader nothing.
        let is_node_entry = resolved.node && resolved.by != "map";
        let has_default_username = self.username.is_empty() || self.username.starts_with("arn:");
        let has_default_names = is_node_entry || (has_default_username && self.groups.is_empty());
        if !has_default_names {
            write!(f, " {names}")?;
        }
        if !resolved.policies.is_empty() {
            write!(f, " with {}", listed(&resolved.policies, 5))?;
        }
        Ok(())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut who = shown(&self.arn);
        if let Some(cluster) = &self.cluster {
            who += &format!(" in {}", shown(cluster));
        }
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => write!(f, "~ {who}  {before} -> {after}"),
            (Some(before), None) => write!(f, "- {who}  {before}"),
            (None, Some(after)) => write!(f, "+ {who}  {after}"),
            (None, None) => write!(f, "  {who}"),
        }
    }
}
