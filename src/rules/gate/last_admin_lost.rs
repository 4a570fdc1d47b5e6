//! With no admin left, nobody can undo the change from inside. So no approval lifts this.

use std::collections::BTreeSet;

use crate::access::{AuthSource, Principal, Topic};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::settings::BindingsMode;
use crate::text::listed;

pub fn finding(
    Comparison {
        policy,
        write,
        was,
        will_be,
        ..
    }: &Comparison,
    so_far: &[Finding],
) -> Option<Finding> {
    let mut doubts = BTreeSet::new();
    for candidate in will_be.possible_admins() {
        // A matcher may be switched off, and then it makes no admin.
        if candidate.is_admin() && !matches!(candidate.way, AuthSource::Matcher(_)) {
            return None;
        }
        doubts.extend(
            candidate
                .unseen
                .into_iter()
                .chain(candidate.admin.is_granted().then_some(Topic::Map)),
        );
    }
    let last: Vec<Principal> = was
        .possible_admins()
        .filter(|own| own.is_admin() && !will_be.resolve(&own.key).is_admin())
        .collect();
    last.first()?;
    let is_certain =
        doubts.is_empty() && !will_be.may_hide_an_admin() && !will_be.may_have_unnamed_creator();
    // A doubt adds nothing to a change that is blocked over the same admins, or to bindings that are not to be judged.
    let is_settled = |admin: &Principal| {
        (admin.binding().is_some() && policy.bindings_mode == BindingsMode::Off)
            || so_far
                .iter()
                .any(|finding| finding.severity == Severity::Error && finding.is_about(&admin.key))
    };
    if !is_certain && last.iter().all(is_settled) {
        return None;
    }
    let arns = listed(last.iter().map(Principal::arn), 10);
    let (message, remedy) = if is_certain {
        let message = format!(
            "No admin is left after this change, which takes admin access from {arns}. No approval lifts this."
        );
        (
            message,
            "Make another role an admin in an earlier change.".to_owned(),
        )
    } else {
        let unseen = write.after.not_checked();
        let hints = [
            (
                unseen.contains(&Topic::Map) || unseen.contains(&Topic::Rbac),
                "read the live cluster (plan --live)",
            ),
            (unseen.contains(&Topic::AccessEntries), "pass --aws"),
            (
                will_be.may_have_unnamed_creator(),
                "name the cluster's creator with --creator-arn",
            ),
        ];
        let hints: Vec<&str> = hints
            .into_iter()
            .filter_map(|(helps, hint)| helps.then_some(hint))
            .collect();
        let advice = if hints.is_empty() {
            "log in as another admin first".to_owned()
        } else {
            hints.join(", and ")
        };
        (
            format!("This change takes admin access from {arns}, and no other admin was seen."),
            format!("To be sure, {advice}."),
        )
    };
    Some(
        Finding::new(Rule::LastAdminLost, message)
            .remedied(remedy)
            .rated(Severity::error_if(is_certain)),
    )
}
