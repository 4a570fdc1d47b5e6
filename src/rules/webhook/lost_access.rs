//! A node, an admin or a pinned principal loses what the map gave it.

use std::iter::once;

use super::cause::Causes;
use crate::access::Principal;
use crate::aws_auth::Entry;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::settings::BindingsMode;
use crate::text::shown;

/// Each is compared with every twin, and nobody spells one ARN in more ways than this by accident.
const MAX_TWINS_AS_BASELINE: usize = 3;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Comparison {
        policy,
        write,
        was,
        shifts,
        ..
    } = comparison;
    let causes = Causes::new(comparison);
    let mut violations = Vec::new();
    for winner in shifts.iter().filter_map(|shift| shift.before.map_entry()) {
        for EntryLoss {
            rule,
            what,
            old,
            new,
        } in losses(comparison, winner)
        {
            // The entry would have stayed an admin under the old bindings.
            let had = was.supposing(old);
            let is_kept = |new| {
                policy
                    .protected_losses(&had, &was.supposing(new))
                    .iter()
                    .all(|(own, _)| *own != rule)
            };
            let binding = had.binding().filter(|_| new.is_some_and(is_kept));
            let cause = match binding {
                Some(_) if policy.bindings_mode == BindingsMode::Off => continue,
                Some(name) => format!("ClusterRoleBinding {} no longer makes it one", shown(name)),
                None => match write
                    .before
                    .nodes
                    .seen()
                    .filter(|_| rule == Rule::NodeAccessLost)
                {
                    Some(nodes) => format!(
                        "{}; {}",
                        causes.of(old, new),
                        nodes.describe_use(&old.principal)
                    ),
                    None => causes.of(old, new),
                },
            };
            violations.push(Finding {
                binding: binding.cloned(),
                ..Finding::new(rule, what).about(&old.arn).because(cause)
            });
        }
    }
    violations
}

struct EntryLoss<'a> {
    rule: Rule,
    what: String,
    old: &'a Entry,
    new: Option<&'a Entry>,
}

/// The authenticator picks among twins at random. So access that was certain is lost to one weak
/// twin, and access that was a matter of luck is lost with the last strong one.
fn losses<'a>(
    Comparison {
        policy,
        before,
        after,
        was,
        will_be,
        ..
    }: &Comparison<'a>,
    winner: &'a Entry,
) -> Vec<EntryLoss<'a>> {
    let key = &winner.principal;
    let entries = || once(winner).chain(before.twins(key));
    let olds: Vec<Principal> = entries().map(|entry| was.supposing(entry)).collect();
    let news: Vec<Principal> = once(will_be.by_map_alone(key))
        .chain(after.twins(key).iter().map(|twin| will_be.supposing(twin)))
        .collect();
    let mut losses: Vec<EntryLoss> = Vec::new();
    for (entry, old) in entries().zip(&olds).take(1 + MAX_TWINS_AS_BASELINE) {
        let mut judged = Vec::new();
        for (new, (rule, what)) in news.iter().flat_map(|new| {
            policy
                .protected_losses(old, new)
                .into_iter()
                .map(move |loss| (new, loss))
        }) {
            if judged.contains(&rule) || losses.iter().any(|loss| loss.rule == rule) {
                continue;
            }
            judged.push(rule);
            let lacks = |other: &Principal| {
                policy
                    .protected_losses(old, other)
                    .iter()
                    .any(|(own, _)| *own == rule)
            };
            if olds.len() == 1 || !olds.iter().any(lacks) || news.iter().all(lacks) {
                losses.push(EntryLoss {
                    rule,
                    what,
                    old: entry,
                    new: new.map_entry(),
                });
            }
        }
    }
    losses
}
