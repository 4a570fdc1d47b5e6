//! With no admin nobody can repair the cluster from inside, and with one it is a slip away from that.

use crate::access::Principal;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn findings(state: Protection) -> Vec<Finding> {
    let (admins, doubtful): (Vec<_>, Vec<_>) = state.possible_admins().partition(Principal::is_admin);
    let creator = if state.may_have_unnamed_creator() {
        " The cluster's creator is one too if it still exists, and nothing shows who that is: name it with --creator-arn."
    } else {
        ""
    };
    vec![match admins.as_slice() {
        [] if !doubtful.is_empty() || state.may_hide_an_admin() => Finding::new(
            Rule::AdminNotConfirmed,
            "No admin was seen, and what was not checked may hold one. If nobody gets in, run aws-auth-guard rescue.",
        ),
        [] => Finding::new(
            Rule::NoAdmin,
            format!("No admin is left.{creator} To get in with your AWS rights, run aws-auth-guard rescue."),
        ),
        [only] => {
            let message = format!(
                "{} is the only admin that was seen.{creator} Make a second role an admin, so that one slip cannot lock \
                 everyone out.",
                shown(only.arn())
            );
            Finding::new(Rule::SingleAdmin, message).about(only.arn())
        }
        _ if admins.iter().all(|admin| admin.gets_in.is_none()) => Finding::new(
            Rule::AdminNotConfirmed,
            "No admin could be confirmed, since each rests on something that was not checked. Log in as one.",
        ),
        _ => return Vec::new(),
    }]
}
