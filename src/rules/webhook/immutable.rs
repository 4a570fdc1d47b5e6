//! An immutable map can only be deleted.

use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;

pub fn findings(Comparison { write, .. }: &Comparison) -> Vec<Finding> {
    let [was_immutable, is_immutable] =
        [write.old_map(), write.new_map()].map(|map| map.is_some_and(|map| map.immutable));
    Vec::from_iter((is_immutable && !was_immutable).then(|| {
        Finding::new(Rule::Immutable, "the map becomes immutable")
            .because("immutable: true would block every later repair")
    }))
}
