//! With no admin nobody can repair the cluster from inside, and with one it is a slip away from that.

use super::ways_in::WaysIn;
use super::{Kind, Problem, Severity};
use crate::access::AuthMode;
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn problem(Protection { policy, facts }: Protection, ways_in: &WaysIn) -> Option<Problem> {
    let candidates: Vec<_> = ways_in.values().filter(|way| way.works != Some(false)).collect();
    let admins: Vec<_> = candidates.iter().filter(|way| way.admin).collect();
    let may_be_others = candidates.iter().any(|way| way.may_be_admin)
        || facts.may_have_unseen_entries()
        || (facts.map_may_count() && !facts.map.is_whole());
    let may_have_creator = facts.mode() == Some(AuthMode::ConfigMap)
        && policy.creators.is_empty()
        && facts.cluster()?.creator_is_admin != Some(false);
    let creator = if may_have_creator {
        " The cluster's creator is one too if it still exists, and nothing shows who that is: name it with --creator-arn."
    } else {
        ""
    };
    Some(match admins.as_slice() {
        [] if may_be_others => {
            let message = "No admin was seen, and what was not checked may hold one. If nobody gets in, run aws-auth-guard rescue.";
            Problem::new(Severity::Warning, Kind::AdminNotConfirmed, None, message)
        }
        [] => {
            let message =
                format!("No admin is left.{creator} To get in with your AWS rights, run aws-auth-guard rescue.");
            Problem::new(Severity::Error, Kind::NoAdmin, None, message)
        }
        [only] => {
            let message = format!(
                "{} is the only admin that was seen.{creator} Make a second role an admin, so that one slip cannot lock \
                 everyone out.",
                shown(&only.arn)
            );
            Problem::new(Severity::Warning, Kind::SingleAdmin, Some(&only.arn), message)
        }
        _ if admins.iter().all(|way| way.works.is_none()) => {
            let message =
                "No admin could be confirmed, since each rests on something that was not checked. Log in as one.";
            Problem::new(Severity::Warning, Kind::AdminNotConfirmed, None, message)
        }
        _ => return None,
    })
}
