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
            "The access entry of {arn} is deleted and made again, and {} goes with it. Terraform still has that association \
             in its state, so it makes it again only in the next apply. Replace both together, with replace_triggered_by. \
             If the entry only moves to another address, use a moved block.",
            shown(&policy.described().unwrap_or_default())
        );
        Some(Finding::new(Rule::AccessPoliciesDropped, message).about(arn.as_str()).at(&entry.origin).at(&policy.origin))
    });
    dropped.collect()
}
