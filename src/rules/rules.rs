//! Every rule that a write breaks, before overrides.

use std::iter::once;

use super::cause::Causes;
use super::protection::Protection;
use super::settings::BindingsMode;
use super::violation::{Reason, Violation};
use super::{Comparison, creator, mass_removal};
use crate::aws_auth::{Entry, Key, Unreadable};
use crate::text::shown;

/// Each is compared with every twin, and nobody spells one ARN in more ways than this by accident.
const MAX_TWINS_AS_BASELINE: usize = 3;

pub fn violations(comparison: &Comparison) -> Vec<Violation> {
    let mut violations = unreadable_keys(comparison);
    violations.extend(made_immutable(comparison));
    violations.extend(lost_access(comparison));
    violations.extend(creator::demotions(comparison));
    violations.extend(mass_removal::violations(comparison));
    violations
}

/// One bad character costs every entry in the key, protected or not.
fn unreadable_keys(Comparison { write, before, after, was, will_be, .. }: &Comparison) -> Vec<Violation> {
    let grants_a_way_in = |state: &Protection| {
        state.facts.mapped().principals().any(|(_, entry)| entry.is_node() || state.is_admin(entry))
    };
    let broken = [Key::Roles, Key::Users].into_iter().filter_map(|key| {
        let why = after.unreadable(key)?;
        // The authenticator may read text that is past the guard's limits, so none may come in unjudged.
        let is_unjudged = matches!(why, Unreadable::PastLimit(_))
            && write.old_map().and_then(|old| old.text(key)) != write.new_map().and_then(|new| new.text(key));
        let is_half_a_recovery = !grants_a_way_in(was) && grants_a_way_in(will_be);
        ((before.unreadable(key).is_none() || is_unjudged) && !is_half_a_recovery)
            .then(|| Violation::new(Reason::Unreadable, None, format!("{key} becomes unreadable"), why.to_string()))
    });
    broken.collect()
}

fn made_immutable(Comparison { write, .. }: &Comparison) -> Option<Violation> {
    (write.new_map()?.immutable && !write.old_map().is_some_and(|old| old.immutable)).then(|| {
        let cause = "immutable: true would block every later repair".to_owned();
        Violation::new(Reason::Immutable, None, "the map becomes immutable".to_owned(), cause)
    })
}

pub fn lost_access(comparison: &Comparison) -> Vec<Violation> {
    let Comparison { policy, write, before, after, was, .. } = comparison;
    let causes = Causes::new(comparison);
    let mut violations = Vec::new();
    for (key, winner) in before.principals() {
        for Loss { reason, what, old, new } in losses(comparison, winner, after.get(key)) {
            // The entry would have stayed an admin under the old bindings.
            let binding = was.binding_of(old).filter(|_| was.losses(old, new, *was).all(|(own, _)| own != reason));
            let cause = match binding {
                Some(_) if policy.bindings_mode == BindingsMode::Off => continue,
                Some(name) => format!("ClusterRoleBinding {} no longer makes it one", shown(name)),
                None => match write.before.nodes.seen().filter(|_| reason == Reason::NodeAccessLost) {
                    Some(nodes) => format!("{}; {}", causes.of(old, new), nodes.describe_use(key)),
                    None => causes.of(old, new),
                },
            };
            violations
                .push(Violation { binding: binding.cloned(), ..Violation::new(reason, Some(&old.arn), what, cause) });
        }
    }
    violations
}

struct Loss<'a> {
    reason: Reason,
    what: String,
    old: &'a Entry,
    new: Option<&'a Entry>,
}

/// The authenticator picks among twins at random. So access that was certain is lost to one weak
/// twin, and access that was a matter of luck is lost with the last strong one.
fn losses<'a>(comparison: &Comparison<'a>, winner: &'a Entry, new_winner: Option<&'a Entry>) -> Vec<Loss<'a>> {
    let Comparison { before, after, was, will_be, .. } = comparison;
    let olds = || once(winner).chain(before.twins(&winner.principal));
    let news = || once(new_winner).chain(after.twins(&winner.principal).iter().map(Some));
    let mut losses: Vec<Loss> = Vec::new();
    for old in olds().take(1 + MAX_TWINS_AS_BASELINE) {
        for new in news() {
            for (reason, what) in was.losses(old, new, *will_be) {
                if losses.iter().all(|loss| loss.reason != reason || !std::ptr::eq(loss.old, old)) {
                    losses.push(Loss { reason, what, old, new });
                }
            }
        }
    }
    let mut reasons = Vec::new();
    losses.retain(|Loss { reason, old, .. }| {
        let lacks = |entry, state: &Protection| was.losses(old, entry, *state).any(|(own, _)| own == *reason);
        let was_certain = !olds().any(|twin| lacks(Some(twin), was));
        let is_lost = !reasons.contains(reason) && (was_certain || news().all(|new| lacks(new, will_be)));
        reasons.extend(is_lost.then_some(*reason));
        is_lost
    });
    losses
}
