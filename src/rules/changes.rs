//! Each principal's access before and after, protected or not.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use crate::access::{IamArn, Principal, PrincipalDiff};
use crate::aws_auth::{AuthMap, Entry, PrincipalKey};
use crate::text::{listed, shown};

/// Part of the JSON output and of stored records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Grant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Grant>,
    /// Where a plan holds several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub username: String,
    pub groups: Vec<String>,
    /// Absent where only the map's text is compared, as in a record.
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

impl Grant {
    /// `None` for one who does not get in.
    fn of(principal: &Principal) -> Option<Self> {
        let by = principal
            .way
            .name()
            .filter(|_| principal.obstacle.is_none())?
            .to_owned();
        Some(Self {
            username: principal.username.as_deref().unwrap_or_default().to_owned(),
            groups: principal.groups.unwrap_or_default().to_vec(),
            resolved: Some(Resolved {
                admin: principal.is_admin(),
                node: principal.is_node(),
                by,
                policies: principal.policy_names(),
            }),
        })
    }

    fn is_admin(&self) -> bool {
        self.resolved
            .as_ref()
            .is_some_and(|resolved| resolved.admin)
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
}

/// Everyone whose access differs, and each account that comes or goes.
pub fn resolved_changes(
    Comparison {
        shifts,
        was,
        will_be,
        ..
    }: &Comparison,
) -> Vec<Change> {
    let principals = shifts
        .iter()
        .filter(|shift| !shift.before.has_the_same_as(&shift.after))
        .filter_map(|PrincipalDiff { before, after }| {
            let (old, new) = (Grant::of(before), Grant::of(after));
            let arn = if old.is_some() {
                before.arn()
            } else {
                after.arn()
            };
            (old.is_some() || new.is_some()).then(|| Change::new(arn, old, new))
        });
    let [old, new] = [was, will_be].map(|state| {
        if state.facts.map_may_count() {
            state.facts.mapped().accounts.clone()
        } else {
            BTreeSet::new()
        }
    });
    let resolved = Resolved {
        admin: false,
        node: false,
        by: "account".to_owned(),
        policies: Vec::new(),
    };
    principals
        .chain(account_changes(&old, &new, Some(resolved)))
        .collect()
}

/// The same, and each entry of the map that changes to no effect. New admins first.
pub fn changes_with_the_maps(comparison: &Comparison) -> Vec<Change> {
    let mut all = resolved_changes(comparison);
    let key = |change: &Change| IamArn::new(&change.arn).key();
    let listed: HashSet<PrincipalKey> = all.iter().map(key).collect();
    for mut idle in map_changes(comparison.before, comparison.after)
        .filter(|change| !listed.contains(&key(change)))
    {
        let key = key(&idle);
        for (grant, state) in [
            (&mut idle.before, comparison.was),
            (&mut idle.after, comparison.will_be),
        ] {
            let (own, by) = (state.resolve(&key), "map");
            let resolved = Resolved {
                admin: own.is_admin(),
                node: own.is_node(),
                by: own.way.name().unwrap_or(by).to_owned(),
                policies: own.policy_names(),
            };
            grant
                .iter_mut()
                .for_each(|grant| grant.resolved = Some(resolved.clone()));
        }
        all.push(idle);
    }
    all.sort_by_key(|change| !change.makes_an_admin());
    all
}

fn account_changes<'a>(
    old: &'a BTreeSet<String>,
    new: &'a BTreeSet<String>,
    resolved: Option<Resolved>,
) -> impl Iterator<Item = Change> + 'a {
    old.symmetric_difference(new).map(move |account| {
        let grant = |accounts: &BTreeSet<String>| {
            accounts.contains(account).then(|| Grant {
                resolved: resolved.clone(),
                ..Grant::default()
            })
        };
        Change::new(&format!("account {account}"), grant(old), grant(new))
    })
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

/// In the map's text. Those who had access first, then those who gain it, then accounts.
pub fn map_changes<'a>(
    before: &'a AuthMap,
    after: &'a AuthMap,
) -> impl Iterator<Item = Change> + 'a {
    let changed = before.principals().filter_map(|(key, old)| {
        let new = after.get(key);
        (!new.is_some_and(|new| new.grants_the_same_as(old)))
            .then(|| Change::new(&old.arn, Some(old.into()), new.map(Grant::from)))
    });
    let added = after
        .principals()
        .filter(|(key, _)| before.get(key).is_none());
    let added = added.map(|(_, new)| Change::new(&new.arn, None, Some(new.into())));
    changed
        .chain(added)
        .chain(account_changes(&before.accounts, &after.accounts, None))
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = format!(
            "\"{}\" [{}]",
            shown(&self.username),
            listed(&self.groups, 10)
        );
        let Some(Resolved {
            admin,
            node,
            by,
            policies,
        }) = &self.resolved
        else {
            return f.write_str(&names);
        };
        let standing = [(*admin, "ADMIN "), (*node, "node ")]
            .map(|(is, word)| if is { word } else { "" })
            .concat();
        write!(f, "{standing}by {}", by.replace('_', " "))?;
        // EKS chooses the names of a node's entry, and a username that is an ARN.
        if !(*node && by != "map")
            && !(self.groups.is_empty()
                && (self.username.is_empty() || self.username.starts_with("arn:")))
        {
            write!(f, " {names}")?;
        }
        if policies.is_empty() {
            Ok(())
        } else {
            write!(f, " with {}", listed(policies, 5))
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arn = shown(&self.arn)
            + &self
                .cluster
                .as_ref()
                .map(|cluster| format!(" in {}", shown(cluster)))
                .unwrap_or_default();
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => write!(f, "~ {arn}  {before} -> {after}"),
            (Some(before), None) => write!(f, "- {arn}  {before}"),
            (None, Some(after)) => write!(f, "+ {arn}  {after}"),
            (None, None) => write!(f, "  {arn}"),
        }
    }
}
