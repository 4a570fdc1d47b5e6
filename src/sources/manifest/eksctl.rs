//! The `iamIdentityMappings` of an eksctl `ClusterConfig`, which eksctl appends to the map.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::access::IamArn;
use crate::aws_auth::edit::{NewEntry, appended, with_accounts};
use crate::aws_auth::{AuthMap, Document, Key, PrincipalKey};

#[derive(Deserialize)]
struct Mapping {
    arn: Option<String>,
    account: Option<Value>,
    username: Option<String>,
    groups: Option<Vec<String>>,
    #[serde(rename = "noDuplicateARNs")]
    no_duplicates: Option<bool>,
}

pub fn applied(
    old: &Document,
    config: &Value,
    respell: impl Fn(&str) -> Option<String>,
) -> Result<Document> {
    let mappings = Option::<Vec<Mapping>>::deserialize(
        config.get("iamIdentityMappings").unwrap_or(&Value::Null),
    );
    let mappings = mappings
        .context("iamIdentityMappings is not as eksctl expects it")?
        .unwrap_or_default();
    let (mut new, present) = (old.clone(), AuthMap::of(Some(old)));
    let (mut roles, mut users, mut accounts) = (Vec::new(), Vec::new(), present.accounts.clone());
    for Mapping {
        arn,
        account,
        username,
        groups,
        no_duplicates,
    } in mappings
    {
        accounts.extend(account.map(|account| {
            account
                .as_str()
                .map_or_else(|| account.to_string(), str::to_owned)
        }));
        let is_refused = |arn: &String| {
            no_duplicates == Some(true) && present.get(&PrincipalKey::of(arn)).is_some()
        };
        if let Some(arn) = arn
            .map(|arn| respell(&arn).unwrap_or(arn))
            .filter(|arn| !is_refused(arn))
        {
            let list = if IamArn::new(&arn).is_role() || !arn.starts_with("arn:") {
                &mut roles
            } else {
                &mut users
            };
            list.push(NewEntry {
                arn,
                username: username.unwrap_or_default(),
                groups: groups.unwrap_or_default(),
            });
        }
    }
    for (key, added) in [(Key::Roles, roles), (Key::Users, users)]
        .into_iter()
        .filter(|(_, added)| !added.is_empty())
    {
        let text = appended(key, old.text(key).unwrap_or_default(), &added).with_context(|| {
            format!("its mappings cannot be added, since the old {key} is not a readable list")
        })?;
        new.data.insert(key.name().to_owned(), text);
    }
    if accounts != present.accounts {
        new.data.insert(
            Key::Accounts.name().to_owned(),
            with_accounts(old.text(Key::Accounts).unwrap_or_default(), &accounts),
        );
    }
    Ok(new)
}

pub fn arns(config: &Value) -> impl Iterator<Item = &str> {
    config
        .get("iamIdentityMappings")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(|mapping| mapping.get("arn")?.as_str())
}
