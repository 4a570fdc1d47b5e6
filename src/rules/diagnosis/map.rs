//! The map's own defects while it counts, and whom it still lists once it does not.

use super::ways_in::WaysIn;
use super::{Kind, Problem, Severity};
use crate::access::IamArn;
use crate::aws_auth::{Defect, DefectKind, Key};
use crate::rules::protection::Protection;
use crate::text::shown;

pub fn problems(state: Protection, ways_in: &WaysIn) -> Vec<Problem> {
    if state.facts.map_may_count() {
        let hidden_creators = state.policy.hidden_creators(state.facts.mapped());
        state.facts.mapped().defects.iter().chain(&hidden_creators).map(|own| defect(state, ways_in, own)).collect()
    } else {
        left_behind(state)
    }
}

fn defect(state: Protection, ways_in: &WaysIn, defect: &Defect) -> Problem {
    // Listing a role both with and without its path is a common habit, and harmless.
    let way = defect.arn.as_deref().and_then(|arn| ways_in.get(&IamArn::new(arn).key()));
    let working = way.filter(|way| way.works != Some(false));
    let is_lost = |node: bool, admin: bool| {
        (node && !working.is_some_and(|way| way.node)) || (admin && !working.is_some_and(|way| way.admin))
    };
    let matters = match defect.kind {
        DefectKind::Unreadable(_) => defect.key != Key::Accounts,
        DefectKind::BrokenNode(_) => is_lost(true, false),
        DefectKind::NeverMatches(_) => state.facts.mapped().never_matching.iter().any(|entry| {
            (entry.key, Some(entry.line)) == (defect.key, defect.line)
                && is_lost(entry.is_node(), state.is_admin(entry))
        }),
        _ => false,
    };
    let severity = Severity::error_if(matters && !state.facts.may_have_unseen_entries());
    let message = format!("{defect}. Mend it where the map comes from, or with kubectl edit.");
    Problem::new(severity, Kind::MapDefect, defect.arn.as_deref(), message)
}

fn left_behind(state: Protection) -> Vec<Problem> {
    let (facts, mut problems) = (state.facts, Vec::new());
    for (key, mapped) in facts.mapped().principals() {
        if facts.access_entry(key).is_none() && !facts.may_have_unseen_entries() && facts.iam.has(key) != Some(false) {
            let message = format!(
                "{} is only in aws-auth, which no longer counts, so it has no way in. aws-auth-guard migrate --emit aws-cli \
                 prints its access entry. If it is meant to be out, remove it from the map.",
                shown(&mapped.arn)
            );
            problems.push(Problem::new(
                Severity::error_if(state.protects(mapped)),
                Kind::OnlyInMap,
                Some(&mapped.arn),
                message,
            ));
        }
    }
    if facts.mapped().principals().next().is_some() || !facts.mapped().accounts.is_empty() {
        let message = "The authentication mode is API, so aws-auth no longer counts, and a write to it changes nothing. Stop \
                       the tools that write it, retire the guard, and delete the map.";
        problems.push(Problem::new(Severity::Warning, Kind::MapNotCounted, None, message));
    }
    problems
}
