//! Deleting an entry deletes its policies. An association that stays in the state is not made again until the next apply.

use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::text::shown;

pub fn findings(Comparison { write, will_be, .. }: &Comparison) -> Vec<Finding> {
    let dropped = write.after.eks.seen().into_iter().flat_map(|eks| &eks.dropped).filter_map(|policy| {
        let arn = policy.principal.as_ref()?;
        let entry = will_be.resolve(&arn.key()).entry()?;
        let message = format!(
            "The access entry of {arn} is deleted and made again, and {} goes with it until the next apply.",
            shown(&policy.described().unwrap_or_default())
        );
        let remedy = "Replace both together, with replace_triggered_by. If the entry only moves, use a moved block.";
        Some(
            Finding::new(Rule::AccessPoliciesDropped, message)
                .remedied(remedy)
                .about(arn.as_str())
                .at(&entry.origin)
                .at(&policy.origin),
        )
    });
    dropped.collect()
}
