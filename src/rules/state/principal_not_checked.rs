//! IAM cannot see into another account.

use crate::access::{Principal, Topic};
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    let own_account = state.facts.cluster()?.account.as_deref()?;
    (principal.key.account() != Some(own_account) && principal.unseen.contains(&Topic::Iam)).then(
        || {
            let message = format!(
                "{} is in another account, so it was not checked. ",
                shown(principal.arn())
            );
            Finding::new(Rule::PrincipalNotChecked, message)
                .remedied("Look it up in that account's IAM.")
                .about(principal.arn())
        },
    )
}
