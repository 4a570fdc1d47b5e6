//! With no admin nobody can repair the cluster from inside, and with one it is a slip away from that.

use crate::access::Principal;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn findings(state: Protection) -> Vec<Finding> {
    let (admins, doubtful): (Vec<_>, Vec<_>) =
        state.possible_admins().partition(Principal::is_admin);
    let creator = if state.may_have_unnamed_creator() {
        " The cluster's creator may be one: name it with --creator-arn."
    } else {
        ""
    };
    vec![match admins.as_slice() {
        [] if !doubtful.is_empty() || state.may_hide_an_admin() => Finding::new(
            Rule::AdminNotConfirmed,
            "No admin was seen, and what was not checked may hold one.",
        )
        .remedied("If nobody gets in, run aws-auth-guard rescue."),
        [] => Finding::new(Rule::NoAdmin, format!("No admin is left.{creator}"))
            .remedied("To get in with your AWS rights, run aws-auth-guard rescue."),
        [only] => Finding::new(
            Rule::SingleAdmin,
            format!(
                "{} is the only admin that was seen.{creator}",
                shown(only.arn())
            ),
        )
        .remedied("Make a second role an admin.")
        .about(only.arn()),
        _ if admins.iter().all(|admin| admin.gets_in.is_none()) => Finding::new(
            Rule::AdminNotConfirmed,
            "No admin could be confirmed, since each rests on something that was not checked.",
        )
        .remedied("Log in as one."),
        _ => return Vec::new(),
    }]
}
