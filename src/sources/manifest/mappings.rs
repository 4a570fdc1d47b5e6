//! The `iamIdentityMappings` of an eksctl `ClusterConfig`.
//!
//! eksctl only appends these to aws-auth. It never edits a mapping, and never removes one.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::access::{Circumstance, IamArn};
use crate::aws_auth::edit::{NewEntry, appended, with_accounts};
use crate::aws_auth::{AuthMap, Document, Key, PrincipalKey};
use crate::text::shown;

const ORIGIN: &str = "iamIdentityMappings";

#[derive(Clone, PartialEq, Deserialize)]
pub struct Mapping {
    pub arn: Option<String>,
    /// YAML reads an account's ID as a number unless it is quoted.
    account: Option<Value>,
    username: Option<String>,
    groups: Option<Vec<String>>,
    #[serde(rename = "noDuplicateARNs")]
    no_duplicate_arns: Option<bool>,
}

/// What a mapping makes of a principal.
#[derive(PartialEq)]
struct Identity {
    username: String,
    groups: BTreeSet<String>,
}

impl Mapping {
    fn account(&self) -> Option<String> {
        Some(match self.account.as_ref()? {
            Value::String(id) => id.clone(),
            number => number.to_string(),
        })
    }

    fn key(&self) -> Option<PrincipalKey> {
        self.arn.as_deref().map(PrincipalKey::of)
    }

    fn identity(&self) -> Identity {
        Identity {
            username: self.username.clone().unwrap_or_default(),
            groups: self.groups.iter().flatten().cloned().collect(),
        }
    }
}

pub struct Appended {
    pub map: Document,
    /// The mappings on which eksctl fails.
    pub refusals: Vec<(String, Circumstance)>,
}

pub fn append(old: &Document, mappings: &[Mapping]) -> Result<Appended> {
    let present = AuthMap::of(Some(old));
    let mut mapped: HashMap<PrincipalKey, Vec<Identity>> = HashMap::new();
    let entries = present.principals().map(|(_, entry)| entry);
    for entry in entries.chain(&present.never_matching) {
        let identity = Identity {
            username: entry.username.clone(),
            groups: entry.groups.iter().cloned().collect(),
        };
        mapped
            .entry(entry.principal.clone())
            .or_default()
            .push(identity);
    }

    let mut roles = Vec::new();
    let mut users = Vec::new();
    let mut refusals = Vec::new();
    for mapping in mappings {
        let Some(arn) = &mapping.arn else {
            continue;
        };
        let identities = mapped.entry(PrincipalKey::of(arn)).or_default();
        if identities.contains(&mapping.identity()) {
            continue;
        }
        if mapping.no_duplicate_arns == Some(true) && !identities.is_empty() {
            refusals.push(not_applied(
                Some(arn),
                "is mapped already, so with noDuplicateARNs eksctl fails on this mapping.",
                "Remove the old mapping first, with eksctl delete iamidentitymapping.",
            ));
            continue;
        }
        identities.push(mapping.identity());
        // A placeholder for a whole ARN nearly always stands for a role.
        let list = if IamArn::new(arn).is_role() || !arn.starts_with("arn:") {
            &mut roles
        } else {
            &mut users
        };
        list.push(NewEntry {
            arn: arn.clone(),
            username: mapping.username.clone().unwrap_or_default(),
            groups: mapping.groups.clone().unwrap_or_default(),
        });
    }

    let mut map = old.clone();
    append_entries(&mut map, Key::Roles, &roles)?;
    append_entries(&mut map, Key::Users, &users)?;
    let mut accounts = present.accounts.clone();
    accounts.extend(mappings.iter().filter_map(Mapping::account));
    if accounts != present.accounts {
        let text = with_accounts(old.text(Key::Accounts).unwrap_or_default(), &accounts);
        map.data.insert(Key::Accounts.name().to_owned(), text);
    }
    Ok(Appended { map, refusals })
}

fn append_entries(map: &mut Document, key: Key, entries: &[NewEntry]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let text = appended(key, map.text(key).unwrap_or_default(), entries).with_context(|| {
        format!("its mappings cannot be added, since the old {key} is not a readable list")
    })?;
    map.data.insert(key.name().to_owned(), text);
    Ok(())
}

/// Lists the mappings that leave the file, and that `map` still holds afterwards.
pub fn left_behind(old: &[Mapping], new: &[Mapping], map: &AuthMap) -> Vec<(String, Circumstance)> {
    const STAYS: &str = "leaves the file, but stays in aws-auth, since eksctl only adds mappings.";
    const ADVICE: &str = "Remove it with eksctl delete iamidentitymapping.";
    let kept_keys: BTreeSet<PrincipalKey> = new.iter().filter_map(Mapping::key).collect();
    let kept_accounts: BTreeSet<String> = new.iter().filter_map(Mapping::account).collect();
    let mut found = Vec::new();
    for mapping in old {
        if let Some(key) = mapping.key()
            && !kept_keys.contains(&key)
            && map.get(&key).is_some()
        {
            found.push(not_applied(mapping.arn.as_ref(), STAYS, ADVICE));
        }
        if let Some(account) = mapping.account()
            && !kept_accounts.contains(&account)
            && map.accounts.contains(&account)
        {
            let what = format!("The account {} {STAYS}", shown(&account));
            found.push(not_applied(None, &what, ADVICE));
        }
    }
    found
}

/// Lists the new mappings of a cluster that no longer reads aws-auth.
pub fn idle_in_api_mode(old: &[Mapping], new: &[Mapping]) -> Vec<(String, Circumstance)> {
    const IDLE: &str =
        "gains nothing by this mapping, since a cluster in API mode ignores aws-auth.";
    const ADVICE: &str = "Add an entry under accessConfig.accessEntries instead.";
    let mut found = Vec::new();
    for mapping in new.iter().filter(|mapping| !old.contains(mapping)) {
        found.push(match mapping.account() {
            Some(account) => not_applied(
                None,
                &format!("The account {} {IDLE}", shown(&account)),
                ADVICE,
            ),
            None => not_applied(mapping.arn.as_ref(), IDLE, ADVICE),
        });
    }
    found
}

/// Where there is an ARN, it is the subject of the sentence that `what` finishes.
fn not_applied(arn: Option<&String>, what: &str, advice: &str) -> (String, Circumstance) {
    let principal = arn.map(IamArn::new);
    let circumstance = Circumstance::NotApplied {
        what: match &principal {
            Some(arn) => format!("{arn} {what}"),
            None => what.to_owned(),
        },
        principal,
        advice: advice.to_owned(),
    };
    (ORIGIN.to_owned(), circumstance)
}
