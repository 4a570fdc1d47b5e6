//! Each principal's access before and after, protected or not.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::aws_auth::{AuthMap, Entry};
use crate::text::{listed, shown};

/// Part of the JSON output and of stored records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Grant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Grant>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub username: String,
    pub groups: Vec<String>,
}

impl From<&Entry> for Grant {
    fn from(entry: &Entry) -> Self {
        Self { username: entry.username.clone(), groups: entry.groups.clone() }
    }
}

/// Those who had access first, then those who gain it, then accounts.
pub fn changes<'a>(before: &'a AuthMap, after: &'a AuthMap) -> impl Iterator<Item = Change> + 'a {
    let changed = before.principals().filter_map(|(key, old)| {
        let new = after.get(key);
        (!new.is_some_and(|new| new.grants_the_same_as(old))).then(|| Change {
            arn: old.arn.clone(),
            before: Some(old.into()),
            after: new.map(Grant::from),
        })
    });
    let added = after.principals().filter(|(key, _)| before.get(key).is_none());
    let added = added.map(|(_, new)| Change { arn: new.arn.clone(), before: None, after: Some(new.into()) });
    let accounts = before.accounts.symmetric_difference(&after.accounts).map(|account| {
        let grant = |access: &AuthMap| access.accounts.contains(account).then(Grant::default);
        Change { arn: format!("account {account}"), before: grant(before), after: grant(after) }
    });
    changed.chain(added).chain(accounts)
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" [{}]", shown(&self.username), listed(&self.groups, 10))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arn = shown(&self.arn);
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => write!(f, "~ {arn}  {before} -> {after}"),
            (Some(before), None) => write!(f, "- {arn}  {before}"),
            (None, Some(after)) => write!(f, "+ {arn}  {after}"),
            (None, None) => write!(f, "  {arn}"),
        }
    }
}
