//! One bad character costs every entry in the key, protected or not.

use crate::aws_auth::{Key, Unreadable};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::protection::Protection;

pub fn findings(
    Comparison {
        write,
        before,
        after,
        was,
        will_be,
        ..
    }: &Comparison,
) -> Vec<Finding> {
    let grants_a_way_in = |state: &Protection| {
        state
            .everyone()
            .any(|own| own.mapped.is_some() && (own.node.is_granted() || own.admin.is_granted()))
    };
    let broken = [Key::Roles, Key::Users].into_iter().filter_map(|key| {
        let why = after.unreadable(key)?;
        // The authenticator may read text that is past the guard's limits, so none may come in unjudged.
        let is_unjudged = matches!(why, Unreadable::PastLimit(_))
            && write.old_map().and_then(|old| old.text(key))
                != write.new_map().and_then(|new| new.text(key));
        let is_half_a_recovery = !grants_a_way_in(was) && grants_a_way_in(will_be);
        ((before.unreadable(key).is_none() || is_unjudged) && !is_half_a_recovery).then(|| {
            Finding::new(Rule::Unreadable, format!("{key} becomes unreadable"))
                .because(why.to_string())
        })
    });
    broken.collect()
}
