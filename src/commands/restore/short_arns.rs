//! Turns an ARN as `audit` prints it, such as `role/nodes`, into the whole ARN.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail};

use super::report::left_alone;
use crate::access::IamArn;
use crate::aws_auth::AuthMap;
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::Assessed;
use crate::rules::ClusterState;
use crate::text::{listed, shown};

/// Gives the whole ARN for each short one, and leaves the others as they are.
pub async fn expand(
    connection: &Connection,
    state: &ClusterState,
    given: &[String],
) -> Result<Vec<String>> {
    if !given.iter().any(|arn| is_short(arn)) {
        return Ok(given.to_vec());
    }
    let assessed = Assessed::read(connection, state).await?;
    given.iter().map(|arn| expand_one(arn, &assessed)).collect()
}

fn is_short(arn: &str) -> bool {
    let arn = arn.to_ascii_lowercase();
    arn.starts_with("role/") || arn.starts_with("user/") || arn == "root"
}

/// Several accounts may have a role of one name. One whose loss is open is the one that is meant.
fn expand_one(short: &str, assessed: &Assessed) -> Result<String> {
    if !is_short(short) {
        return Ok(short.to_owned());
    }
    let open_losses = left_alone(&assessed.ledger, &HashSet::new());
    let mut found = matching(short, open_losses.into_iter().map(|loss| loss.arn));
    if found.is_empty() {
        found = matching_in_history(short, assessed);
    }
    match Vec::from_iter(found).as_slice() {
        [whole] => Ok(whole.clone()),
        [] => bail!(
            "the history has no principal {}; check the name, or give the whole ARN",
            shown(short)
        ),
        several => bail!(
            "{} could be any of {}; give the whole ARN",
            shown(short),
            listed(several, 10)
        ),
    }
}

/// Looks in every saved version of the map, and among the access entries of now and of earlier.
fn matching_in_history(short: &str, assessed: &Assessed) -> BTreeSet<String> {
    let mut known = BTreeSet::new();
    for version in assessed.saved.versions.values() {
        let map = AuthMap::of(version.document().ok().flatten().as_ref());
        known.extend(map.principals().map(|(_, entry)| entry.arn.clone()));
    }
    let named = assessed.state.facts.named_principals();
    known.extend(named.map(|arn| arn.as_str().to_owned()));

    // A deleted access entry can be looked up only by its whole ARN, so each known account is tried.
    let guesses: BTreeSet<String> = known
        .iter()
        .filter_map(|arn| in_account_of(arn, short))
        .collect();
    for guess in guesses {
        let key = IamArn::new(&guess).key();
        if assessed.ledger.earlier_entry(&key).is_some() {
            known.insert(guess);
        }
    }
    matching(short, known)
}

/// Gives one ARN for each principal that `short` names, however many ways it is spelt.
fn matching(short: &str, known: impl IntoIterator<Item = String>) -> BTreeSet<String> {
    let mut seen = HashSet::new();
    let mut found = BTreeSet::new();
    for arn in known {
        let key = IamArn::new(&arn).key();
        let guess = in_account_of(&arn, short).map(|guess| IamArn::new(guess).key());
        if guess.as_ref() == Some(&key) && seen.insert(key) {
            found.insert(arn);
        }
    }
    found
}

fn in_account_of(arn: &str, short: &str) -> Option<String> {
    let resource = arn.splitn(6, ':').nth(5)?;
    Some(format!("{}{short}", arn.strip_suffix(resource)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_arn_names_a_whole_name_with_or_without_a_roles_path() {
        let known = [
            "arn:aws:iam::1:role/eks/Nodes",
            "arn:aws:iam::1:role/nodes",
            "arn:aws:iam::1:role/spot-nodes",
            "arn:aws:iam::1:user/nodes",
            "arn:aws-cn:iam::2:role/nodes",
            "account 3",
        ];
        for short in ["role/nodes", "role/eks/NODES"] {
            assert_eq!(
                Vec::from_iter(matching(short, known.map(String::from))),
                [
                    "arn:aws-cn:iam::2:role/nodes",
                    "arn:aws:iam::1:role/eks/Nodes"
                ]
            );
        }
    }
}
